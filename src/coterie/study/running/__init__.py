"""How a stage runs: its files, its folder and its workers."""
