"""The blend: a sparse, weighted and calibrated ensemble, fitted by likelihood."""
