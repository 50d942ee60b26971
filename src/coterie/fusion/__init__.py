"""Fusion combines all members of a pool by a rule, where selection keeps only a few.

`FusionClassifier` is the estimator, and `rules` lists the rules by name. Each other module holds
one family of them.
"""
