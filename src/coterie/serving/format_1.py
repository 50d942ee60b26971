"""From the objects that coterie 0.1 saved to today's, which predict the same."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.metrics import euclidean_distances
from sklearn.utils import gen_batches

from coterie.arrays import Array
from coterie.data.reader.columns import category_column, number_column
from coterie.fusion.base import WeightingRule, normalised
from coterie.serving.names import name_of
from coterie.serving.states import Parts, build
from coterie.voting.combiners import mean, vote

State = dict[str, Any]
UNCHECKED = {"xgboost.core:Booster"}  # stored as a blob, so it needs `trusted=` as it did then
_FLOOR = 0.05  # of the blend's probability, which a correction can't take away


def revive(kind: Any, state: Any) -> Any:
    if name_of(kind) in UNCHECKED:
        (thing := kind.__new__(kind)).__setstate__(state)
        return thing
    upgrade = _UPGRADES.get(name_of(kind))
    return build(Parts(False, kind, state=upgrade(state) if upgrade else state))


def _schema(old: State) -> State:
    known = old["spellings_"]
    features = [
        category_column(name, known[name]) if name in known else number_column(name)
        for name in old["features_"]
    ]
    return {
        "columns": old["columns"],
        "target": old["target"],
        "features": features,
        "header": True,
    }


def _encoder(old: State) -> State:
    """Its `categories_` was a OneHotEncoder, in which rare values shared a last column."""
    hot, start, categories = old.get("categories_"), len(old["medians_"]), []
    columns = zip(hot.categories_, hot.infrequent_categories_, strict=True) if hot else ()
    for values, infrequent in columns:
        rare = set() if infrequent is None else set(infrequent)
        common = [value for value in values if value not in rare]
        places = {value: start + at for at, value in enumerate(common)}
        places |= dict.fromkeys(sorted(rare), start + len(common))
        start += len(common) + bool(rare)
        categories.append({value.removesuffix(".0"): at for value, at in places.items()} | places)
    return old | {"categories_": categories, "names_": None}


def _selector(old: State) -> State:
    state: State = old | dict.fromkeys(
        ["costs", "max_cost", "max_latency_ms", "early_exit", "costs_"]
    )
    if "members_" in state:
        votes, n_classes = state.pop("_votes"), len(old["classes_"])
        is_soft = old["voting"] == "soft" or old["metric"] == "log_loss"
        state["combiner_"] = mean(old["weights_"], n_classes) if is_soft else vote(votes, n_classes)
    return state


def _fusion(old: State) -> State:
    """Every rule read the members' probabilities, and measured distances in all columns."""
    return old | {"reads_": "probabilities", "columns_": None} if "members_" in old else old


class CorrectedBlend(WeightingRule):
    """Format 1's `auto` rule: a blend, plus a kernel regression on its errors. It only predicts."""

    shares: Array
    landmarks: Array
    corrections: list[tuple[float, Array]]  # a Cauchy kernel's scale, and its coefficients

    def weights(self, points: Array) -> Array:
        return np.tile(self.shares, (len(points), 1))

    def fuse(self, ask: Callable[[int, Any], Array], n_members: int, points: Any) -> Array:
        blended = super().fuse(ask, n_members, points)
        corrected = blended.copy()
        for rows in gen_batches(len(points), 256) if self.corrections else ():
            distances = euclidean_distances(points[rows], self.landmarks, squared=True)
            for scale, coefficients in self.corrections:
                corrected[rows] += 1 / (1 + scale * distances) @ coefficients
        return normalised(np.maximum(corrected, _FLOOR * blended))


_UPGRADES: dict[str, Callable[[State], State]] = {
    "coterie:EnsembleSelector": _selector,
    "coterie:FusionClassifier": _fusion,
    "coterie:TableEncoder": _encoder,
    "coterie:TableSchema": _schema,
}
