"""What "auto" means: choices that suit the kind and size of the data."""

from coterie.data.sources import holds_images
from coterie.study.settings import Settings

MIN_ROWS, MAX_ROWS = 20, 2_000_000
MAX_CELLS = 2**28  # of a table, or of the members' probabilities on it
CROSS_FIT_ROWS = 5_000  # a smaller table can't spare rows for training alone
FOLDS = 5


def pool_kind(settings: Settings) -> str:
    if settings.pool.kind != "auto":
        return settings.pool.kind
    return "subspaces" if holds_images(settings.data.source) else "models"


def table_shares(rows: int) -> list[float]:
    """Of training, optimization, validation and test. No training share means cross-fitting."""
    return [0, 0.5, 0.3, 0.2] if rows <= CROSS_FIT_ROWS else [0.6, 0.15, 0.1, 0.15]


def variants(rows: int, width: int) -> int:
    """Of each model in a pool."""
    cells = rows * max(width, 30)
    return 5 if cells <= 100_000 else 3 if cells <= 1_000_000 else 1


def affordable(models: list[str], rows: int, width: int) -> list[str]:
    """Without those whose cost grows with the square of too many rows or columns."""
    costly = {"svm": rows > 20_000, "knn": rows > 200_000, "lda": width > 2_000, "qda": width > 500}
    return [name for name in models if not costly.get(name)]
