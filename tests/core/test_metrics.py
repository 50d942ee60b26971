from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from coterie.core.metrics import METRICS, metric_of


def references(shares):
    """By name: scikit-learn's function, and the answers in the form that it takes."""
    two, labels = shares.shape[1] == 2, shares.argmax(axis=1)
    scores = shares[:, 1] if two else shares
    return {
        "accuracy": (metrics.accuracy_score, labels),
        "balanced_accuracy": (metrics.balanced_accuracy_score, labels),
        "log_loss": (metrics.log_loss, shares),
        "roc_auc": (partial(metrics.roc_auc_score, multi_class="ovr"), scores),
        "average_precision": (metrics.average_precision_score, scores),
        "f1": (partial(metrics.f1_score, average="binary" if two else "macro"), labels),
        "mcc": (metrics.matthews_corrcoef, labels),
        "brier": (metrics.brier_score_loss, shares),
    }


def case(seed, n_classes, rows=60):
    """Probabilities with many ties, as trees give."""
    rng = np.random.default_rng(seed)
    y = np.r_[np.arange(n_classes), rng.integers(n_classes, size=rows - n_classes)]
    counts = rng.integers(1, 4, (rows, n_classes)) + np.eye(n_classes)[y]
    return y, counts / counts.sum(axis=1, keepdims=True), rng.uniform(0.1, 5, rows)


@pytest.mark.parametrize("name", references(np.eye(2)))
@given(st.integers(0, 999), st.sampled_from([2, 3, 7]), st.booleans())
def test_equals_scikit_learns(name, seed, n_classes, weighted):
    y, shares, weights = case(seed, n_classes)
    metric, weights = METRICS[name], weights if weighted else None
    measure, answers = references(shares)[name]
    expected = measure(y, answers, sample_weight=weights)
    assert metric.score(y, shares, weights) == pytest.approx(expected)
    assert metric.score_of(metric.loss(y, shares, weights)) == pytest.approx(expected)
    if metric.per_row:
        assert np.average(metric.per_row(y, shares), weights=weights) == pytest.approx(expected)


@pytest.mark.parametrize("name", [*METRICS, "f1_weighted"])
def test_rows_of_no_weight_are_absent(name):
    y, shares, weights = case(0, 4)
    metric, kept = metric_of(name), y != 2
    assert metric.score(y, shares, weights * kept) == metric.score(
        y[kept], shares[kept], weights[kept]
    )


@pytest.mark.parametrize("metric", METRICS.values(), ids=METRICS)
def test_the_truth_has_no_loss(metric):
    y, _, _ = case(0, 3)
    assert metric.loss(y, np.eye(3)[y]) == pytest.approx(0)
    assert metric.loss(y, (1 - np.eye(3)[y]) / 2) > 0


def test_a_scorer_sees_the_users_labels_in_any_order():
    y, shares, weights = case(0, 2)
    classes = np.array(["yes", "no"])
    recall = metric_of(metrics.make_scorer(metrics.recall_score, pos_label="yes"), classes)
    expected = metrics.recall_score(y, shares.argmax(axis=1), pos_label=0, sample_weight=weights)
    assert recall.score(y, shares, weights) == pytest.approx(expected)
    loss = metric_of("neg_log_loss", classes).loss(y, shares)
    assert loss == pytest.approx(metrics.log_loss(y, shares))


@pytest.mark.parametrize("positive", [0, 1])
@pytest.mark.parametrize("name", ["f1", "precision", "recall"])
def test_the_positive_class_and_decided_labels_count(name, positive):
    y, probabilities, weights = case(0, 2)
    predicted = (probabilities[:, 1] > 0.35).astype(int)
    metric = metric_of(name, ["churn", "stay"]).for_positive(positive)
    reference = getattr(metrics, f"{name}_score")
    expected = reference(y, predicted, pos_label=positive, sample_weight=weights)
    assert metric.score(y, probabilities, weights, predicted) == pytest.approx(expected)


def test_a_scorer_of_probabilities_sees_them_beside_decided_labels():
    y, probabilities, _ = case(0, 3)

    def scorer(estimator, X, y):
        return -metrics.log_loss(y, estimator.predict_proba(X))

    for metric in map(metric_of, [scorer, "neg_log_loss"]):
        loss = metric.loss(y, probabilities, predicted=y)
        assert loss == pytest.approx(metrics.log_loss(y, probabilities))


def test_formats():
    assert METRICS["accuracy"].format(0.97351) == "97.35%"
    assert METRICS["log_loss"].format(0.31212) == "0.3121"


@pytest.mark.parametrize(
    ("metric", "message"),
    [
        ("auc", "choose from accuracy"),
        (metrics.f1_score, "make_scorer"),
        (partial(metrics.fbeta_score, beta=2), "make_scorer"),
        (lambda actual, guessed: 0.0, "make_scorer"),
        (lambda y_true, y_pred, sample_weight=None: 0.0, "make_scorer"),
    ],
)
def test_bad_metrics(metric, message):
    with pytest.raises(ValueError, match=message):
        metric_of(metric)
