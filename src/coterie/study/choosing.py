"""Selection on a table of predictions, with a score from rows that it never saw."""

from typing import Any

import numpy as np
import pandas as pd

from coterie.arrays import Array
from coterie.data.labels import encode_labels
from coterie.data.splits import stratified_parts
from coterie.search.selection import select
from coterie.voting.votes import Votes

SHARES = {"search": 0.5, "choice": 0.25, "test": 0.25}
MIN_ROWS = 12


def choose_models(predictions: pd.DataFrame, y: Array, seed: int, **options: Any) -> dict[str, Any]:
    """The front, the choice, and the whole pool and best single model to compare them with."""
    if len(y) < MIN_ROWS:
        raise ValueError(f"the table has {len(y)} rows; at least {MIN_ROWS} are needed")
    _, (codes, truth) = encode_labels(predictions, y)
    names, rng = predictions.columns, np.random.default_rng(seed)
    parts = stratified_parts(truth, [share * len(y) for share in SHARES.values()], rng)
    if min(map(len, parts)) == 0:
        raise ValueError("the classes are too rare to split the rows three ways")
    searched, choosing, tested = ((codes[rows], truth[rows]) for rows in parts)
    selection = select(*searched, validation=choosing, random_state=rng, **options)
    choice, test = (Votes(*rows, metric=options["metric"]) for rows in (choosing, tested))

    def describe(votes: Array) -> dict[str, Any]:
        chosen = np.flatnonzero(votes)
        return {
            "members": list(names[chosen]),
            "votes": votes[chosen].tolist(),
            "cardinality": len(chosen),
            "choice_score": 1 - float(choice.score(votes).loss[0]),
            "test_score": 1 - float(test.score(votes).loss[0]),
        }

    singles = np.eye(len(names), dtype=np.uint8)
    front = [describe(votes) for votes in selection.ensembles]
    return {
        "metric": options["metric"],
        "rows": dict(zip(SHARES, map(len, parts), strict=True)),
        "chosen": front[int(selection.candidates["chosen"].argmax())],
        "single": describe(singles[choice.score(singles).loss.argmin()]),
        "all": describe(singles.sum(axis=0, dtype=np.uint8)),
        "front": front,
    }
