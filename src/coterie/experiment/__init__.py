"""The studies' work: their settings, their result files, and a module per stage.

A stage's module has a function of the same name. `coterie.stages` says what it reads and writes.
"""
