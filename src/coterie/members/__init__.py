"""Any classifier as a member of a pool: listing, training, asking and timing it."""
