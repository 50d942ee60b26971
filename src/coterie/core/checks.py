"""The limit on a pool's size, and the checks of arguments that many functions share.

Each message says what would be right. The limit on classes is in `labels`.
"""

from collections.abc import Collection
from numbers import Integral
from typing import Any

MAX_MEMBERS = 5_000


def require(condition: Any, fault: str) -> None:
    """Raise a `ValueError` that describes the fault, unless the condition holds."""
    if not condition:
        raise ValueError(fault)


def require_choice(name: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise ValueError(f"unknown {name} {value!r}; choose from {', '.join(choices)}")


def require_count(name: str, value: Any, least: int, most: int | None = None) -> None:
    if (
        not isinstance(value, Integral)
        or int(value) < least
        or (most is not None and int(value) > most)
    ):
        bounds = f"of at least {least}" if most is None else f"from {least} to {most}"
        raise ValueError(f"{name} must be a whole number {bounds}, not {value!r}")


def require_pool_size(size: int) -> None:
    if size > MAX_MEMBERS:
        raise ValueError(f"found {size:,} members; the limit is {MAX_MEMBERS:,}")
