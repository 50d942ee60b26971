"""The two papers' own experiments, which the full study adds to the short one."""
