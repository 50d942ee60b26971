"""The names of the measures of diversity, apart from the kernels that compute them."""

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
