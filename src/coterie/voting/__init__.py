"""Scores of ensembles: the vote matrix, its kernel, and diversity measures."""
