"""The answer of `coterie select`: a table and a few sentences for people, or JSON for programs."""

import math
from itertools import pairwise
from typing import Any

from coterie.core.splits import N_FOLDS
from coterie.report.text import Table, listed
from coterie.selection.assessment import Assessment, Entry


def as_json(assessment: Assessment) -> dict[str, Any]:
    """Return the answer as plain data. What holds only for two classes is None with more."""
    selection = assessment.selection
    precision, recall = _precision_and_recall(assessment)
    decision = assessment.options.decision
    return {
        "metric": assessment.metric.name,
        "method": selection.method,
        "rows": assessment.sizes,
        "positive": _positive_class(assessment),
        "decision": decision.as_dict() if decision else None,
        "threshold": selection.threshold,
        "precision": precision,
        "recall": recall,
        "members_asked": assessment.members_asked,
        "chosen": vars(assessment.chosen) | {"weights": selection.combiner.weights.tolist()},
        "single": vars(assessment.single),
        "all": vars(assessment.whole),
        "front": [vars(entry) for entry in assessment.front],
    }


def table_of(assessment: Assessment) -> Table:
    """Return a table of a blend's members, or of a search's candidates."""
    if assessment.is_cross_validated:
        rows = [
            [member.name, f"{member.weight:.1%}", f"{member.adds:.4f}"]
            for member in assessment.selection.members.itertuples()
        ]
        return Table("", ["member", "weight", "loss without it rises by"], rows)
    nobody = Entry([], [], 0, 0)
    rows = [
        [
            f"{entry.cardinality} *" if entry is assessment.chosen else str(entry.cardinality),
            assessment.metric.format(entry.choice_score),
            assessment.metric.format(entry.test_score),
            _change(previous, entry),
        ]
        for previous, entry in pairwise([nobody, *assessment.front])
    ]
    headings = ["size", "choice rows", "test rows", "members, or the change from the line above"]
    return Table("", headings, rows, words=1)


def sentences(assessment: Assessment) -> list[str]:
    """Say what was chosen, how well it scores, and how it decides."""
    chosen, single, whole = assessment.chosen, assessment.single, assessment.whole
    metric = assessment.metric
    if assessment.is_cross_validated:
        heading = "Chosen"
        where = f"on rows that the choice never saw, by choosing afresh in each of {N_FOLDS} folds"
    else:
        heading = "Chosen (*)"
        where = f"on {assessment.sizes['test']:,} rows that neither the search nor the choice saw"
    lines = [
        f"{heading}: {_members(chosen)}",
        f"Its {metric.title} is {metric.format(chosen.test_score)} {where}.",
        f"On those rows all {whole.cardinality} models score {metric.format(whole.test_score)}, "
        f"and the best single one, {_members(single)}, {metric.format(single.test_score)}.",
    ]
    if (positive := _positive_class(assessment)) is not None:
        lines += _on_the_positive_class(assessment, positive)
    if assessment.options.early_exit is not None:
        lines.append(
            f"With early exit, a row asks {assessment.members_asked:.1f} models on average."
        )
    return lines


def _on_the_positive_class(assessment: Assessment, positive: object) -> list[str]:
    metric = assessment.metric
    if metric.of_positive_class:
        lines = [f"The {metric.title} is that of class {positive}, the positive one."]
    else:
        lines = [f"The positive class is {positive}."]
    if assessment.options.positive is None:
        lines[0] += " For the other, use --positive."
    if assessment.selection.combiner.class_weights is not None or assessment.options.decision:
        precision, recall = _precision_and_recall(assessment)
        if precision is None:
            outcome = "That flags none of the rows that gave the score."
        else:
            outcome = (
                f"On the rows that gave the score, its precision is {precision:.1%} and its "
                f"recall {recall:.1%}."
            )
        lines.append(
            f"It predicts {positive} where the probability of that is above "
            f"{assessment.selection.threshold:.3g}. {outcome}"
        )
    return lines


def _positive_class(assessment: Assessment) -> object:
    """Return the label of the positive class, or None unless there are two classes."""
    classes = assessment.layout.classes.tolist()
    return classes[assessment.metric.positive] if len(classes) == 2 else None


def _precision_and_recall(assessment: Assessment) -> tuple[float | None, float | None]:
    """Return both, each None where it is not defined."""
    if _positive_class(assessment) is None:
        return None, None
    precision, recall = assessment.precision_and_recall
    return (None if math.isnan(precision) else precision), (None if math.isnan(recall) else recall)


def _change(previous: Entry, entry: Entry) -> str:
    """List a candidate's members, or how they differ from the previous one's if that is shorter."""
    added = [f"+{name}" for name in entry.members if name not in previous.members]
    removed = [f"-{name}" for name in previous.members if name not in entry.members]
    changes = added + removed
    return _members(entry) if entry.cardinality <= max(len(changes), 5) else " ".join(changes)


def _members(entry: Entry) -> str:
    return listed(dict(zip(entry.members, entry.votes, strict=True)))
