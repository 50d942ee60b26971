"""Sources, splits and digit features."""
