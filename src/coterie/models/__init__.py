"""The models that coterie builds itself: pools for tables, and nearest neighbours in subspaces."""
