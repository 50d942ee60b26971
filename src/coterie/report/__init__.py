"""Results for people to read: in the terminal, on a page, and as a verdict on two models."""
