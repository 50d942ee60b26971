"""What every other package shares: members' answers, splits, metrics and budgets."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
