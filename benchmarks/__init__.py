"""coterie beside its rivals. docs/speed.md and the results pages say how to run each."""
