"""coterie beside its rivals. docs/speed.md and the results pages say how to run each."""

from coterie.tracking import quiet_mlflow

quiet_mlflow()  # which also turns usage data off
