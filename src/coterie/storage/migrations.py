"""Bringing the objects that earlier versions saved up to date, so that they predict the same.

A migration is a function from an object's saved attributes to those of the next format. To rename
or reshape an attribute of a class in `names.OURS`, write one, and list it in `MIGRATIONS` under the
last released format. An attribute that is only added needs none, if its class has a default for it.
"""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.metrics import euclidean_distances
from sklearn.utils import gen_batches

from coterie.core import Array
from coterie.fusion.base import WeightingRule, normalised
from coterie.selection.combiners import Ask, mean, vote
from coterie.storage.names import name_of
from coterie.storage.older_estimators import upgraded_estimator
from coterie.storage.states import Parts
from coterie.tables.columns import category_column, number_column

State = dict[str, Any]
_CODE = re.compile(r"(?i)true|false|-?[\d.]+")
_FLOOR = 0.05  # the share of the blend's probability that a correction can't take away


def upgraded(parts: Parts, version: int) -> Parts:
    """An object's parts in today's format, given those from a file of an earlier `version`."""
    name = name_of(parts.maker)
    for source, migrations in MIGRATIONS.items():
        if source >= version and name in migrations:
            parts = parts._replace(state=migrations[name](parts.state))
    return upgraded_estimator(parts)


def _selector_from_2(old: State) -> State:
    """It gains the parameters for its decision. Its stored combiner still decides as it did."""
    return {"positive": None, "decision": None} | old


def _fusion_from_2(old: State) -> State:
    """Its rule becomes a combiner, which knows its members and how many classes there are."""
    if "rule_" in old:
        rule: State = old["rule_"].__dict__
        rule |= {"members": np.arange(len(old["members_"])), "n_classes": len(old["classes_"])}
        if "own_share" in rule:
            rule["stabilizer_share"] = rule.pop("own_share")
    return old


def _pipeline_from_2(old: State) -> State:
    """A study's schema had the user's first row as its example, which must not reach MLflow.

    A code is replaced by a code, because the example tells a served model which cells may be
    numbers. The schema of a sweep keeps its example, since its members may refuse made-up values.
    """
    steps = [step for _, step in old["steps"]]
    if [type(step).__name__ for step in steps[:2]] == ["TableSchema", "TableEncoder"]:
        for feature in steps[0].features:
            example = str(feature.pop("example", ""))
            if feature["kind"] == "category" and _CODE.fullmatch(example):
                feature["example"] = "0"
    return old


def _schema_from_1(old: State) -> State:
    """It knew only numbers and categories, and listed the spellings of the categories apart."""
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


def _encoder_from_1(old: State) -> State:
    """Its `categories_` was a OneHotEncoder, in which rare values shared a last column."""
    one_hot = old.get("categories_")
    columns = (
        zip(one_hot.categories_, one_hot.infrequent_categories_, strict=True) if one_hot else ()
    )
    start = len(old["medians_"])  # the categories' columns follow those of the numbers
    categories = []
    for values, infrequent in columns:
        rare = set() if infrequent is None else set(infrequent)
        common = [value for value in values if value not in rare]
        places = {value: start + index for index, value in enumerate(common)}
        places |= dict.fromkeys(sorted(rare), start + len(common))
        start += len(common) + bool(rare)
        as_integers = {value.removesuffix(".0"): place for value, place in places.items()}
        categories.append(as_integers | places)
    return old | {"categories_": categories, "names_": None}


def _selector_from_1(old: State) -> State:
    """It had no budgets, and kept its votes and weights itself instead of in a combiner."""
    state: State = old | dict.fromkeys(
        ["costs", "max_cost", "max_latency_ms", "early_exit", "costs_"]
    )
    if "members_" in state:
        votes, n_classes = state.pop("_votes"), len(old["classes_"])
        is_soft = old["voting"] == "soft" or old["metric"] == "log_loss"
        state["combiner_"] = mean(old["weights_"], n_classes) if is_soft else vote(votes, n_classes)
    return state


def _fusion_from_1(old: State) -> State:
    """Every rule read the members' probabilities, and measured distances in all columns."""
    return old | {"reads_": "probabilities", "columns_": None} if "members_" in old else old


class CorrectedBlend(WeightingRule):
    """Format 1's `auto` rule: a blend, plus a kernel regression on its errors. It only predicts."""

    shares: Array
    landmarks: Array
    corrections: list[tuple[float, Array]]  # a Cauchy kernel's scale, and its coefficients

    @property
    def weights(self) -> Array:
        return self.shares

    def fuse(self, ask: Ask, points: Array) -> Array:
        blended = super().fuse(ask, points)
        corrected = blended.copy()
        for batch in gen_batches(len(points), 256) if self.corrections else ():
            distances = euclidean_distances(points[batch], self.landmarks, squared=True)
            for scale, coefficients in self.corrections:
                corrected[batch] += 1 / (1 + scale * distances) @ coefficients
        return normalised(np.maximum(corrected, _FLOOR * blended))


# By the format that they start from, and then by the name of the class.
MIGRATIONS: dict[int, dict[str, Callable[[State], State]]] = {
    1: {
        "coterie:EnsembleSelector": _selector_from_1,
        "coterie:FusionClassifier": _fusion_from_1,
        "coterie:TableEncoder": _encoder_from_1,
        "coterie:TableSchema": _schema_from_1,
    },
    2: {
        "coterie:EnsembleSelector": _selector_from_2,
        "coterie:FusionClassifier": _fusion_from_2,
        "sklearn.pipeline:Pipeline": _pipeline_from_2,
    },
}
