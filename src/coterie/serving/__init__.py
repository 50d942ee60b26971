"""The model file and its migration, and applying a model to a user's rows."""
