"""Choose a small ensemble from its members' predictions."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from coterie.core.checks import require_count
from coterie.core.labels import positive_class
from coterie.core.metrics import Metric, metric_of
from coterie.selection.blended import Blended
from coterie.selection.decision import decision_of
from coterie.selection.layout import layout_of
from coterie.selection.result import Selection
from coterie.selection.searches import METHODS, default_method
from coterie.selection.splitting import Splitter
from coterie.selection.task import Task, budget_of, check_options, rows_of

__all__ = ["MAX_HISTORY", "Selection", "check_options", "select"]

MAX_HISTORY = 2**31  # ensembles x members


def select(
    predictions: Any,
    y: ArrayLike,
    *,
    method: str = "auto",
    objective: str = "cardinality",
    metric: Any = "accuracy",
    positive: Any = None,
    decision: Any = None,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    cv: Any = None,
    validation: tuple[Any, ...] | None = None,
    max_members: int | None = None,
    costs: Any = None,
    max_cost: float | None = None,
    early_exit: float | None = None,
    population_size: int = 128,
    generations: int = 1000,
    rounds: int = 25,
    global_validation: bool = False,
    classes: ArrayLike | None = None,
    random_state: Any = None,
) -> Selection:
    """Choose a small, accurate ensemble from its members' predictions.

    Parameters
    ----------
    predictions : array, DataFrame or mapping
        The members' predictions for rows that they were not trained on: (samples, members)
        labels or probabilities of the second class, (samples, members, classes) probabilities,
        or a mapping from each member's name to its labels or probabilities.
    y : (samples,) true labels
    method : str
        "auto" is "blend" if any member gives real probabilities, and else "margin". The others
        are "greedy", "ranked", "stochastic", "ga", "nsga", "nsga2" and "optuna". All but the
        blend combine labels by vote, and probabilities by their mean.
    objective : str
        The second goal of `nsga`, `nsga2` and `optuna`: "cardinality", "cost", "max_ambiguity",
        "min_ambiguity", or a measure of `diversity`.
    metric : str or scikit-learn scorer
        "accuracy", "balanced_accuracy", "log_loss", "roc_auc", "average_precision", "f1", "mcc"
        or "brier". Of two classes, F1 and average precision are the positive one's. For a metric
        that needs a threshold, `predict` applies one, and the probabilities stay calibrated.
    positive : label, optional
        The positive one of two classes. By default it is the larger of two numbers, or "true",
        "yes" or "y" beside its opposite, or a class with under 40% of the rows, or the second.
    decision : dict, optional
        Sets the threshold of two classes, whatever the metric. `{"miss_cost": 10}` says that a
        missed positive costs as much as ten false alarms. `{"min_precision": 0.8}` and
        `{"min_recall": 0.9}` say what the labels must reach.
    sample_weight : (samples,) numbers, optional
        Only their ratios matter.
    groups : (samples,) labels, optional
        Rows of one group stay on one side of every internal split.
    cv : int, scikit-learn splitter, or list of (train, test) rows, optional
        The folds of the blend's `validation_loss`; five by default. A search chooses on the test
        rows of the last split, or else on a stratified third of the rows.
    validation : (predictions, y) or (predictions, y, sample_weight), optional
        Rows to use instead of those splits. A search chooses on them; the blend only reports.
    max_members : int, optional
    costs : (members,) numbers, or a mapping from names to them, optional
        In any unit. A dear member must gain more than a cheap one. By default each costs 1.
    max_cost : float, optional
        The most that the members may cost together.
    early_exit : float, optional
        Ask later members only about the rows still in doubt. This is the share of rows whose
        label may then differ from the whole ensemble's, such as 0.002.
    population_size, generations : int
        Their product is the budget of the random searches.
    rounds : int
        The votes that `greedy` hands out.
    global_validation : bool
        Validate every ensemble that a search evaluates, and choose from the validation front.
    classes : array, optional
        The labels of the probabilities' columns. By default, y's classes in sorted order.
    random_state : int, optional

    Examples
    --------
    >>> import pandas as pd
    >>> y = np.tile([0, 1], 30)
    >>> table = pd.DataFrame({"unsure": 0.5, "right": 0.2 + 0.6 * y, "wrong": 0.8 - 0.6 * y})
    >>> result = select(table, y, metric="log_loss")
    >>> result.names, result.predict(table[:4])
    (['right'], array([0, 1, 0, 1]))
    """
    check_options(
        method, objective, max_members, metric, population_size, generations, max_cost, early_exit
    )
    require_count("rounds", rounds, 1, 255)
    if validation is not None and len(validation) not in (2, 3):
        raise ValueError("validation must be (predictions, y) or (predictions, y, sample_weight)")
    sets = [(predictions, y)] if validation is None else [(predictions, y), validation[:2]]
    layout, rng = layout_of(sets, classes), np.random.default_rng(random_state)
    rows = rows_of(layout, "predictions", predictions, y, sample_weight, groups)
    held = None if validation is None else rows_of(layout, "validation", *validation)
    if method == "auto" and (method := default_method(rows.answers, metric)) == "margin":
        rows, held = rows.as_votes(), held and held.as_votes()
    scoring = metric_of(metric, layout.classes)
    if positive is not None or not isinstance(metric, Metric):  # a Metric knows its own
        counts = np.bincount(rows.truth, minlength=rows.n_classes)
        scoring = scoring.for_positive(positive_class(layout.classes, counts, positive))
    task = Task(
        layout,
        rows.with_unit_weights(),
        held and held.with_unit_weights(),
        Splitter(5 if cv is None else cv, rows, groups, rng),
        scoring,
        budget_of(layout.names, costs, max_members, max_cost),
        costs is not None,
        early_exit,
        decision_of(decision, rows.n_classes),
    )
    if objective != "cardinality" and not METHODS[method].two_goals:
        warnings.warn(f"{method} has one goal, so objective={objective!r} is ignored", stacklevel=2)
        objective = "cardinality"
    if method == "blend":
        return Blended(task)
    if METHODS[method].random and population_size * generations * rows.n_members > MAX_HISTORY:
        raise ValueError(f"population_size x generations x members is over {MAX_HISTORY:,}")
    from coterie.selection.searched import Searched  # its kernels are slow to load

    return Searched(
        method,
        task,
        global_validation,
        objective=objective,
        population_size=population_size,
        generations=generations,
        rounds=rounds,
        rng=rng,
    )
