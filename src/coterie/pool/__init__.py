"""Members, their predictions, and the nearest-neighbour kernel."""
