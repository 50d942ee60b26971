"""Choosing a small ensemble from its members' predictions.

`select` is the public function: it reads predictions in any of their forms. `choose` does the work
on answers that are already read, for `select`, the selector, the study and the command line alike.
"""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from coterie.core import Array
from coterie.core.answers import MemberAnswers, checked_weights
from coterie.core.repeats import copies_in_answers
from coterie.core.splits import N_FOLDS, Fold, Splitter, checked_cv, checked_groups
from coterie.selection.blended import Blended
from coterie.selection.layout import Layout, layout_of
from coterie.selection.result import Selection
from coterie.selection.searches import METHODS, default_method
from coterie.selection.task import Options, Task, budget_of, checked_costs

MAX_HISTORY = 2**31  # ensembles x members


def select(
    predictions: Any,
    y: ArrayLike,
    *,
    method: str = "auto",
    objective: str = "cardinality",
    metric: Any = "accuracy",
    positive: Any = None,
    decision: Mapping[str, float] | None = None,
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
    y : array of shape (samples,)
        The true labels.
    method : str
        How to find the ensemble. "auto" is "blend" if any member gives real probabilities, and
        else "margin". The others are "greedy", "ranked", "stochastic", "ga", "nsga", "nsga2" and
        "optuna". All but the blend combine labels by vote, and probabilities by their mean.
    objective : str
        The second goal of "nsga", "nsga2" and "optuna": "cardinality", "cost", "max_ambiguity",
        "min_ambiguity", or the name of a measure of `diversity`.
    metric : str or scikit-learn scorer
        What the ensemble should be good at: "accuracy", "balanced_accuracy", "log_loss",
        "roc_auc", "average_precision", "f1", "mcc" or "brier". A blend's probabilities are
        calibrated under every metric. If the metric needs a threshold, `predict` applies it.
    positive : label, optional
        Which of two classes F1, average precision and the `decision` are about. By default it is
        the larger of two numbers, or true or yes. Of other names it is the one with under 40% of
        the rows, or else the second in sorted order.
    decision : dict, optional
        For two classes, the threshold that `predict` applies in place of the metric's. One of
        `{"miss_cost": 10}`, where a missed positive costs as much as ten false alarms,
        `{"min_precision": 0.8}` and `{"min_recall": 0.9}`.
    sample_weight : array of shape (samples,), optional
        How much each row counts. Only the ratios matter.
    groups : array of shape (samples,), optional
        A label for each row, such as its customer. Rows of one group stay on one side of every
        internal split.
    cv : int, scikit-learn splitter, or list of (train, test) indices, optional
        The folds of the blend's `validation_loss`; five by default. A search chooses on the test
        rows of the last split, or else on a stratified third of the rows.
    validation : (predictions, y) or (predictions, y, sample_weight), optional
        Rows to use instead of those splits. A search chooses on them; the blend only reports.
    max_members : int, optional
        The most members to keep.
    costs : array of shape (members,), or a mapping from names to numbers, optional
        What each member costs to run, in any unit. A costly member must add more than a cheap one
        to be kept. By default each costs 1.
    max_cost : float, optional
        The most that the members may cost together.
    early_exit : float, optional
        Ask later members only about the rows still in doubt. The number, such as 0.002, is the
        share of the labels that this may change, and about the most that it may cost the metric.
    population_size : int
        The number of ensembles in each generation of a random search.
    generations : int
        The number of generations of a random search.
    rounds : int
        The number of votes that "greedy" hands out.
    global_validation : bool
        Validate every ensemble that a search evaluates, not only its final ones, and choose from
        the best on validation.
    classes : array, optional
        The labels of the probabilities' columns. By default, y's classes in sorted order.
    random_state : int, optional
        Seeds the splits and the random searches.

    Returns
    -------
    Selection
        The chosen ensemble, which predicts from its members' predictions for new rows.

    Examples
    --------
    >>> import pandas as pd
    >>> y = np.tile([0, 1], 30)
    >>> table = pd.DataFrame({"unsure": 0.5, "right": 0.2 + 0.6 * y, "wrong": 0.8 - 0.6 * y})
    >>> result = select(table, y, metric="log_loss")
    >>> result.names, result.predict(table[:4])
    (['right'], array([0, 1, 0, 1]))
    """
    options = Options(
        method=method,
        objective=objective,
        metric=metric,
        positive=positive,
        decision=decision,
        max_members=max_members,
        max_cost=max_cost,
        early_exit=early_exit,
        population_size=population_size,
        generations=generations,
        rounds=rounds,
        global_validation=global_validation,
    )
    if validation is not None and len(validation) not in (2, 3):
        raise ValueError("validation must be (predictions, y) or (predictions, y, sample_weight)")
    sets = [(predictions, y)] if validation is None else [(predictions, y), validation[:2]]
    layout = layout_of(sets, classes)
    rows = read_answers(layout, "predictions", predictions, y, sample_weight, groups)
    folds = checked_cv(cv, rows.truth[:, None], rows.truth, groups)
    return choose(
        rows,
        layout,
        splitter_of(rows, np.random.default_rng(random_state), folds),
        options.for_classes(layout.classes, rows.class_counts),
        costs=None if costs is None else checked_costs(costs, layout.names),
        validation=None if validation is None else read_answers(layout, "validation", *validation),
    )


def choose(
    rows: MemberAnswers,
    layout: Layout,
    splitter: Splitter,
    options: Options,
    *,
    costs: Array | None = None,
    validation: MemberAnswers | None = None,
) -> Selection:
    """Run the options' method. They must come from `Options.for_classes`.

    The `splitter` is for the same rows, and its generator also drives the random searches.
    """
    method, objective = options.method, options.objective
    if method == "auto" and (method := default_method(rows.answers, options.metric)) == "margin":
        rows, validation = rows.as_votes(), validation and validation.as_votes()
    if len(splitter.used) < len(rows):
        splitter = splitter.subset(splitter.used)
    task = Task(
        layout=layout,
        rows=rows.with_unit_weights(),
        validation=validation and validation.with_unit_weights(),
        splitter=splitter,
        metric=options.metric,
        budget=budget_of(layout.names, costs, options),
        has_costs=costs is not None,
        early_exit=options.early_exit,
        decision=options.decision,
    )
    if objective != "cardinality" and not METHODS[method].two_goals:
        warnings.warn(f"{method} has one goal, so objective={objective!r} is ignored", stacklevel=3)
        objective = "cardinality"
    if method == "blend":
        return Blended(task)
    n_evaluations = options.population_size * options.generations
    if METHODS[method].random and n_evaluations * rows.n_members > MAX_HISTORY:
        raise ValueError(f"population_size x generations x members is over {MAX_HISTORY:,}")
    from coterie.selection.searched import Searched  # its kernels are slow to load

    return Searched(
        method,
        task,
        options.global_validation,
        objective=objective,
        population_size=options.population_size,
        generations=options.generations,
        rounds=options.rounds,
        rng=splitter.rng,
    )


def read_answers(
    layout: Layout,
    what: str,
    predictions: Any,
    y: Any,
    sample_weight: Any = None,
    groups: Any = None,
) -> MemberAnswers:
    """A user's predictions and labels, checked. `what` names them in an error."""
    answers, truth = layout.answers(predictions, what=what), layout.codes(y, "y")
    if truth.shape != answers.shape[:1] or not len(truth):
        raise ValueError(f"{what} have {len(answers)} rows, but y has shape {truth.shape}")
    return MemberAnswers(
        answers,
        truth.astype(np.intp),
        len(layout.classes),
        checked_weights(sample_weight, len(truth)),
        checked_groups(groups, len(truth)),
    )


def splitter_of(
    rows: MemberAnswers, rng: np.random.Generator, cv: int | list[Fold] = N_FOLDS
) -> Splitter:
    """The splitter for rows that are known only by their answers."""
    splitter = Splitter(rows.truth, rng, cv, rows.groups, weights=rows.weights)
    if rows.groups is not None or isinstance(cv, list):  # the user has said what belongs together
        return splitter
    return replace(splitter, find_copies=partial(copies_in_answers, rows))
