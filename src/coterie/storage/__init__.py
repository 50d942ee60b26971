"""The model file: how a model becomes plain data, how that is checked, and its older formats."""
