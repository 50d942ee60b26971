"""Numbers, members and tables as text, for pages and the terminal alike."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from coterie.core.metrics import Metric


@dataclass
class Table:
    caption: str
    headings: list[str]
    rows: list[list[str]]
    words: int = 0  # the first column and this many at the end hold words; the others, numbers


def signed(gap: float, metric: Metric) -> str:
    """A difference of scores; in points, where they are percentages."""
    return f"{100 * gap:+.2f}" if metric.style.endswith("%") else f"{gap:+{metric.style}}"


def with_interval(gap: Sequence[float], metric: Metric) -> str:
    return "{} ({} to {})".format(*(signed(own, metric) for own in gap[:3]))


def scored_class(metric: Metric, classes: Sequence[object]) -> list[str]:
    """A sentence on whose score it is, where that is one class's."""
    if not metric.of_positive_class or len(classes) != 2:
        return []
    return [
        f"The {metric.title} is that of class {classes[1]}, the second in sorted order. "
        f"For that of {classes[0]}, write it as 1 and {classes[1]} as 0."
    ]


def setting(value: object) -> str:
    """As it could be written in a settings file."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def p_value(p: float) -> str:
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def listed(shares: dict[str, float]) -> str:
    """Members with their votes, which are whole numbers, or their weights."""

    def shown(name: str, share: float) -> str:
        if isinstance(share, int):
            return name if share == 1 else f"{name} ({share} votes)"
        return f"{name} ({f'{share:.0%}' if share else 'early exit only'})"

    return ", ".join(shown(*pair) for pair in sorted(shares.items(), key=lambda pair: -pair[1]))
