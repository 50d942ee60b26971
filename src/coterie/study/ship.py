"""The `ship` stage: the run's answer as a saved model, with its score on the test rows."""

import warnings
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from coterie.core import Array
from coterie.core.metrics import METRICS
from coterie.core.parallel import Parallel
from coterie.fusion.classifier import FusionClassifier
from coterie.fusion.rules import RULES
from coterie.selection.combiners import combiner_from
from coterie.selection.searches import default_method
from coterie.selection.selector import EnsembleSelector
from coterie.storage.model_file import model_bytes, types_to_trust
from coterie.study.artifacts.catalogue import Dataset, SavedPool, ScoredSets
from coterie.study.artifacts.methods import MethodResult, choice_order
from coterie.study.defaults import pool_kind
from coterie.study.encoded import Encoded
from coterie.study.pool import trained, trained_members, untrained_models
from coterie.study.settings import Settings


def ship(
    settings: Settings,
    data: Dataset,
    predictions: ScoredSets,
    pool: SavedPool,
    methods: dict[str, MethodResult],
    workers: Parallel,
    identity: str,
    sweep: SavedPool | None = None,
) -> tuple[bytes, dict[str, Any], dict[str, Array]]:
    outcome, encoded, test = (
        _choice(settings, predictions, methods),
        Encoded(data),
        predictions.sets["test"],
    )
    combiner, names = combiner_from(outcome.pop("combiner")), [*outcome["members"]]
    refitted = (
        settings.study == "short"
        and pool_kind(settings) == "models"
        and settings.model.rule == "auto"
    )
    if refitted:
        members = _refitted(settings, encoded, names, workers)
    else:
        members = trained_members(settings, encoded, sweep or pool, names)
    if settings.model.rule == "auto":
        model = EnsembleSelector.of(members, combiner, encoded.classes, coded=not sweep)
        tested = combiner.apply(test.answers)
    else:
        model = _fused(settings, encoded, predictions, members, outcome["members"])
        tested = model.predict_proba(encoded.take(data.splits["test"]))
    model = Pipeline([*encoded.steps, ("fuse", model)])
    metrics = METRICS["accuracy"], METRICS[settings.search.metric]
    about = {
        "identity": identity,
        "rule": settings.model.rule,
        "metric": settings.search.metric,
        **{f"test_{own.name}": own.score(test.truth, tested, test.weights) for own in metrics},
        "refitted": refitted,
        "pool_size": len(predictions.names),
        "ensemble": outcome,
    }
    if sweep:
        about["trusted"] = types_to_trust(model)
        about["member_runs"] = {
            name: run for name in names if (run := sweep.entries[name]["run_id"])
        }
    rows = {
        "truth": test.truth,
        "probabilities": tested,
        "weights": test.weights,
        "groups": test.groups,
    }
    with warnings.catch_warnings(action="ignore"):  # of types to trust, which the answer names
        return (
            model_bytes(model),
            about,
            {name: own for name, own in rows.items() if own is not None},
        )


def _choice(
    settings: Settings, predictions: ScoredSets, methods: dict[str, MethodResult]
) -> dict[str, Any]:
    """The default method's, if it ran: the best of many searches is mostly the luckiest."""
    default = default_method(predictions.choosing.answers)
    outcomes = [
        outcome | {"method": name, "replication": number}
        for name in ([default] if default in settings.methods else settings.methods)
        for number, outcome in enumerate(methods[name].outcomes)
    ]
    return min(outcomes, key=choice_order)


def _refitted(
    settings: Settings, encoded: Encoded, names: list[str], workers: Parallel
) -> dict[str, Any]:
    models = untrained_models(settings, encoded)
    fitted = workers.map(
        _on_all_rows, encoded, [models[name] for name in names], "refit", light=True
    )
    return dict(zip(names, fitted, strict=True))


def _on_all_rows(encoded: Encoded, model: Any) -> Any:
    return trained(model, encoded, np.arange(len(encoded.X)))


def _fused(
    settings: Settings,
    encoded: Encoded,
    predictions: ScoredSets,
    members: dict[str, Any],
    votes: dict[str, Any],
) -> FusionClassifier:
    """The rule learns from the members' held-out answers on all but the test rows."""
    voters = {name: name for name in members}
    if not RULES[settings.model.rule].trained:  # a rule that learns no weights keeps greedy's
        voters |= {
            f"{name} ({at + 1})": name for name in votes for at in range(1, int(votes[name]))
        }
    held = [name for name in predictions.sets if name != "test"]
    rows = np.concatenate([encoded.data.splits[name] for name in held])
    columns = [predictions.names.index(name) for name in voters.values()]
    return FusionClassifier(None, settings.model.rule, random_state=settings.seed).fit_answers(
        {voter: members[name] for voter, name in voters.items()},
        encoded.classes,
        encoded.take(rows),
        encoded.data.truth[rows],
        np.concatenate([predictions.sets[name].answers[:, columns] for name in held]),
        coded=pool_kind(settings) != "sweep",
        sample_weight=encoded.data.column("weights", rows),
    )
