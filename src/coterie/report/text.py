"""Numbers, members and tables as text, for pages and the terminal alike."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from coterie.core.metrics import Metric


@dataclass
class Table:
    """Cells that are already text.

    Attributes
    ----------
    caption : str
        What the table shows.
    headings : list of str
        One for each column.
    rows : list of lists of str
        The cells.
    words : int
        The first column and this many at the end hold words. The others hold numbers.
    marked : int, optional
        The row that a page highlights.
    bars : list of float
        For the first rows, the length of a bar behind the second cell, from 0 to 1.
    """

    caption: str
    headings: list[str]
    rows: list[list[str]]
    words: int = 0
    marked: int | None = None
    bars: list[float] = field(default_factory=list)


def signed(change: float, metric: Metric) -> str:
    """A difference of scores; in points, where they are percentages."""
    return f"{100 * change:+.2f}" if metric.style.endswith("%") else f"{change:+{metric.style}}"


def with_interval(change: Sequence[float], metric: Metric) -> str:
    """A difference of scores, followed by the two ends of its interval."""
    return "{} ({} to {})".format(*(signed(value, metric) for value in change[:3]))


def scored_class(metric: Metric, classes: Sequence[object]) -> list[str]:
    """A sentence that names the positive class, if the metric scores that class alone."""
    if not metric.of_positive_class or len(classes) != 2:
        return []
    return [f"The {metric.title} is that of the positive class, '{classes[metric.positive]}'."]


def direction(metric: Metric) -> str:
    return f"A {'higher' if metric.greater_is_better else 'lower'} {metric.title} is better."


def setting(value: object) -> str:
    """A value as it could be written in a settings file."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def p_value(p: float) -> str:
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def p_equals(p: float) -> str:
    """A p-value as a sentence gives it."""
    return "p < 0.001" if p < 0.001 else f"p = {p_value(p)}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def sentence(note: str) -> str:
    return f"{note[0].upper()}{note[1:]}."


def first_few(names: Iterable[str], most: int = 4) -> str:
    names = list(names)
    if len(names) <= most:
        return ", ".join(names)
    return f"{', '.join(names[: most - 1])} and {len(names) - most + 1:,} more"


def listed(members: dict[str, float]) -> str:
    """Members with their votes, which are whole numbers, or with their weights."""

    def shown(name: str, weight: float) -> str:
        if isinstance(weight, int):
            return name if weight == 1 else f"{name} ({weight} votes)"
        return f"{name} ({f'{weight:.0%}' if weight else 'early exit only'})"

    return ", ".join(shown(*pair) for pair in sorted(members.items(), key=lambda pair: -pair[1]))
