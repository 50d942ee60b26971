"""What `coterie select` found, as text and as JSON."""

from itertools import pairwise
from typing import Any

from coterie.core.splits import N_FOLDS
from coterie.report.text import Table, listed, scored_class
from coterie.selection.assessment import Assessment, Entry


def as_json(found: Assessment) -> dict[str, Any]:
    return {
        "metric": found.metric.name,
        "method": found.selection.method,
        "rows": found.sizes,
        "chosen": vars(found.chosen) | {"weights": found.selection.combiner.weights.tolist()},
        "single": vars(found.single),
        "all": vars(found.whole),
        "front": [vars(entry) for entry in found.front],
    }


def table_of(found: Assessment) -> Table:
    """A blend's members; or a search's candidates."""
    if found.is_cross_validated:
        rows = [
            [found.layout.names[own.name], f"{own.weight:.1%}", f"{own.adds:.4f}"]
            for own in found.selection.members.itertuples()
        ]
        return Table("", ["member", "weight", "loss without it rises by"], rows)
    rows = [
        [
            f"{entry.cardinality}{' *' * (entry is found.chosen)}",
            *map(found.metric.format, (entry.choice_score, entry.test_score)),
            _change(before, entry),
        ]
        for before, entry in pairwise([Entry([], [], 0, 0), *found.front])
    ]
    headings = ["size", "choice rows", "test rows", "members, or the change from the line above"]
    return Table("", headings, rows, 1)


def sentences(found: Assessment) -> list[str]:
    chosen, single, whole, shown = found.chosen, found.single, found.whole, found.metric.format
    where = f"on {found.sizes['test']:,} rows that neither the search nor the choice saw"
    if found.is_cross_validated:
        where = f"on rows that the choice never saw, by choosing afresh in each of {N_FOLDS} folds"
    return [
        f"Chosen{' (*)' * (not found.is_cross_validated)}: {_listed(chosen)}",
        f"Its {found.metric.title} is {shown(chosen.test_score)} {where}.",
        f"On those rows all {whole.cardinality} models score {shown(whole.test_score)}, and the "
        f"best single one, {_listed(single)}, {shown(single.test_score)}.",
        *scored_class(found.metric, found.layout.classes.tolist()),
    ]


def _change(before: Entry, entry: Entry) -> str:
    old, new = set(before.members), set(entry.members)
    changes = [f"+{name}" for name in entry.members if name not in old]
    changes += [f"-{name}" for name in before.members if name not in new]
    return _listed(entry) if entry.cardinality <= max(len(changes), 5) else " ".join(changes)


def _listed(entry: Entry) -> str:
    return listed(dict(zip(entry.members, entry.votes, strict=True)))
