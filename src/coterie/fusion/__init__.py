"""One module per family of fusion rules, and the classifier that applies them."""
