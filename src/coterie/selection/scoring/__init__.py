"""Scores many candidate ensembles at once, which is where a search spends its time.

`scorer` says what a search can ask. `votes` answers for members that give labels, with its kernel
in `tally`, and `averages` for members that give probabilities. `diversity` measures how unlike the
members are. Its measures are listed here, so that naming one doesn't load any kernel.
"""

# Each measure's least diverse value. A member alone gets it.
LEAST_DIVERSE = {
    "q": 1.0,
    "correlation": 1.0,
    "disagreement": 0.0,
    "double_fault": 1.0,
    "kohavi_wolpert": 0.0,
    "kappa": 1.0,
    "entropy": 0.0,
    "difficulty": 0.25,
    "generalized": 0.0,
    "coincident_failure": 0.0,
}
