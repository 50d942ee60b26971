"""The figures: of the shipped model, of the searches, and of the fusion rules."""
