"""A study: its settings, its result files, its stages, and running them with or without DVC."""
