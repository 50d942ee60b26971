"""Applying a saved model to a user's rows, from a file or from a request to MLflow's server."""
