"""Images of digits: reading them, and the features that the pools work on."""
