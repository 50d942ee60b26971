"""Early exit asks the cheap members first, and the others only about rows still in doubt.

`blends` and `votes` plan the stages of a combiner. `allowance` finds how far ahead a class must be
for a stage to answer, so that early exit costs no more than the user allows.
"""
