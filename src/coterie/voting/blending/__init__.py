"""The blend: a sparse, weighted and calibrated ensemble, fitted by likelihood."""

from coterie.voting.blending.blender import Blender, fit_blend

__all__ = ["Blender", "fit_blend"]
