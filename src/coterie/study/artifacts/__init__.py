"""Each result file's type, path and format. `catalogue` lists them, `results` reads a whole run."""
