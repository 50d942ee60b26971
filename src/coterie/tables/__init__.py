"""The steps behind `load_table` and `TableSchema`.

`files` parses a file into cells, with `delimited` and `arff`, and `headers` names their columns.
`cells` and `columns` say what they mean, `roles` reads the classes, groups, times and weights, and
`screening` finds the columns that no model should learn from.
"""
