"""What a method achieved, in the form that every method's result files share."""

from pathlib import Path
from typing import Any

import numpy as np

from coterie.arrays import Array
from coterie.search.inputs import scorer_for
from coterie.study.dataset import SCORED_SETS
from coterie.study.running.files import json_bytes, npz_bytes, read_json, read_npz
from coterie.voting.scores import Scorer

MEASURES = [f"{name}_{measure}" for name in SCORED_SETS for measure in ("accuracy", "ambiguity")]


def scorers_of(cache: dict[str, Array], metric: str = "accuracy") -> dict[str, Scorer]:
    return {name: scorer_for(cache[name], cache[f"{name}_truth"], metric) for name in SCORED_SETS}


def measures_of(ensembles: Array, scorers: dict[str, Scorer]) -> dict[str, Array]:
    """Cardinality, and accuracy and ambiguity on each set."""
    measures = {"cardinality": np.count_nonzero(ensembles, axis=1)}
    for name, scorer in scorers.items():
        scores = scorer.score(ensembles)
        measures |= {f"{name}_accuracy": scores.accuracy, f"{name}_ambiguity": scores.ambiguity}
    return measures


def outcome_files(
    votes: Array, names: Any, scorers: dict[str, Scorer], evaluated: int, **more: Any
) -> dict[str, bytes]:
    """The chosen ensemble of one replication, and which test rows it gets right."""
    measures = {name: values[0] for name, values in measures_of(votes[None], scorers).items()}
    chosen = {str(names[member]): int(votes[member]) for member in np.flatnonzero(votes)}
    loss = scorers["validation"].score(votes).loss[0]
    outcome = measures | {"validation_loss": loss, "evaluated": evaluated, "members": chosen}
    right = scorers["test"].decide(votes) == scorers["test"].truth
    return {
        "outcome.json": json_bytes(outcome | more),
        "right.npz": npz_bytes(bits=np.packbits(right)),
    }


def method_files(folder: Path, identity: str, test_size: int) -> dict[str, bytes]:
    """Gather the replications below a method's folder."""
    replications = sorted(path.parent for path in folder.glob("*/outcome.json"))
    outcomes = [read_json(path / "outcome.json") for path in replications]
    bits = np.array([read_npz(path / "right.npz")["bits"] for path in replications])
    right = np.unpackbits(bits, axis=1, count=test_size).sum(axis=0, dtype=np.uint32)
    return {
        "method.json": json_bytes({"identity": identity, "replications": outcomes}),
        "right.npz": npz_bytes(times=right),
    }


def best_outcome(outcomes: list[dict[str, Any]]) -> dict[str, Any]:
    """The best on validation, then the smaller."""
    return min(outcomes, key=lambda outcome: (outcome["validation_loss"], outcome["cardinality"]))


def replication_folder(number: int) -> str:
    return f"{number:03d}"
