"""Reading users' tables and prediction files.

A file becomes a table in two steps. First `files` reads it into named columns of cells, with the
help of `delimited` for CSV and of `headers` to find where the table starts. Then `loading` decides
what each column is, and `schema` remembers that, so that new rows are read in the same way.

The package `predictions` reads the files that `coterie select` takes, and `writing` writes the CSV
that the commands give back.
"""
