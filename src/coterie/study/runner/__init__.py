"""The machinery that runs a study's stages, with or without DVC.

`stage` says what a stage is, and `run` runs a list of them into a `folder`. A stage runs again
when `staleness` finds that its settings, inputs or code `fingerprints` have changed. Its tasks go
to `workers`. For DVC, `project` describes the stages in dvc.yaml, and `resident` lets them share
one process.
"""
