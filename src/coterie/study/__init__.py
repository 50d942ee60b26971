"""Settings, the experiments as plain functions, and their result files."""
