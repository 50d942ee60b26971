"""One module per search, the parts they share, and the selector."""
