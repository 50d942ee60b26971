"""What a stage is, when it is stale, where it runs, and how DVC is told of it."""
