"""What holds for every search."""

import numpy as np
import pandas as pd
import pytest
from helpers import noisy_votes, plain_scores
from scipy.special import softmax

from coterie import Votes, diversity, select
from coterie.selection.searches import METHODS
from coterie.selection.searches.objectives import OBJECTIVES, masks_of

P, Y = noisy_votes(400, 14, 4, error=0.6)
VALIDATION = noisy_votes(300, 14, 4, seed=1, error=0.6)
every_method = pytest.mark.parametrize("method", METHODS)
every_search = pytest.mark.parametrize("method", [name for name in METHODS if name != "blend"])


def run(method, predictions=P, y=Y, **options):
    defaults = {
        "validation": VALIDATION,
        "population_size": 11,
        "generations": 9,
        "random_state": 0,
    }
    return select(predictions, y, method=method, **defaults | options)


@every_search
@pytest.mark.parametrize("most", [None, 1, 4])
def test_history_candidates_and_choice_are_true(method, most):
    result = run(method, max_members=most)
    history, candidates = result.history, result.candidates
    assert history["cardinality"].between(1, most or 14).all()
    assert len(history) == 99 or not METHODS[method].random
    if method != "greedy":  # whose history doesn't show its weights
        expected = [plain_scores(P, Y, mask) for mask in masks_of(history["members"])]
        np.testing.assert_allclose(history[["accuracy", "ambiguity"]], expected)
    validated = [plain_scores(*VALIDATION, votes)[0] for votes in result.ensembles]
    np.testing.assert_allclose(candidates["validation_accuracy"], validated)
    assert set(candidates["members"]) <= set(history["members"])
    if method == "margin":  # which stops where members no longer help
        return
    best = candidates.sort_values(
        ["validation_accuracy", "cardinality"], ascending=[False, True]
    ).iloc[0]
    assert (best["validation_accuracy"], best["cardinality"]) == (
        validated[candidates["chosen"].argmax()],
        result.support.sum(),
    )


@every_method
def test_labels_and_names_change_nothing(method):
    labels, names = np.array(["a", "b", "c", "d"]), [f"model {at}" for at in range(14)]
    validation = (
        pd.DataFrame(labels[VALIDATION[0]], columns=names).iloc[:, ::-1],
        labels[VALIDATION[1]],
    )
    named, plain = (
        run(method, pd.DataFrame(labels[P], columns=names), labels[Y], validation=validation),
        run(method),
    )
    pd.testing.assert_frame_equal(named.history, plain.history)
    assert named.names == [names[at] for at in plain.names]


@every_method
@pytest.mark.parametrize("members", [1, 2, 130])
def test_any_pool_size(method, members):
    assert run(method, *noisy_votes(60, members, 3), validation=None).support.shape == (members,)


@every_method
@pytest.mark.parametrize("metric", ["accuracy", "balanced_accuracy", "log_loss"])
def test_probabilities(method, metric):
    noise = np.random.default_rng(0).normal(size=(400, 6, 4))
    probabilities = softmax(
        noise + np.eye(4)[Y, None] * np.array([0, 0, 9, 0, 0, 0])[:, None], axis=2
    )
    assert run(method, probabilities, Y + 1, validation=None, metric=metric).support[2]


@every_search
def test_global_validation_finds_the_best_of_all_evaluated(method):
    result = run(method, global_validation=True, rounds=1)
    everything = Votes(*VALIDATION).score(masks_of(result.history["members"]))
    assert result.candidates["validation_accuracy"].max() == everything.accuracy.max()


@pytest.mark.parametrize("method", ["nsga", "nsga2", "optuna"])
@pytest.mark.parametrize("objective", OBJECTIVES)
def test_the_front_reaches_the_best_value_of_the_second_goal(method, objective):
    result, column = (
        run(method, objective=objective),
        objective.removeprefix("max_").removeprefix("min_"),
    )
    lower = {
        "cardinality",
        "cost",
        "min_ambiguity",
        "q",
        "correlation",
        "double_fault",
        "kappa",
        "difficulty",
    }
    best = min if objective in lower else max
    values = result.candidates.get(column)
    if values is None:
        values = [diversity(P[:, votes > 0], Y)[column] for votes in result.ensembles]
    assert best(values) == pytest.approx(best(result.history[column]))


def test_without_validation_the_search_never_sees_the_choice_rows():
    chosen = run("ranked", validation=None).candidates.iloc[-1]
    whole = plain_scores(P, Y, np.ones(14))[0]
    assert 267 * chosen["accuracy"] + 133 * chosen["validation_accuracy"] == pytest.approx(
        400 * whole
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "tabu"}, "unknown method"),
        ({"objective": "size"}, "unknown objective"),
        ({"max_members": 0}, "max_members"),
        ({"metric": "log_loss"}, "needs probabilities"),
        ({"validation": (P[:, :3], Y)}, "validation has shape"),
        ({"y": Y + 10}, "no label in common"),
        ({"predictions": np.full((400, 2, 9), 0.1), "y": Y + 1, "validation": None}, "classes="),
        ({"method": "ga", "generations": 10**9}, "over"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(ValueError, match=message):
        run(**{"method": "margin"} | options)
