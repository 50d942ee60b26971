"""What "auto" stands for in the settings: choices that suit the kind and size of the data."""

from coterie.core.sources import SCIKIT_LEARN_TABLES, holds_images, short_name
from coterie.core.splits import N_FOLDS
from coterie.study.settings import FusionTask, Settings

CROSS_FIT_ROWS = 5_000  # a smaller table can't spare rows for training alone
FEWEST_FOLDS = 3
OWN_TABLE = "data"  # as a fusion task's source


def pool_kind(settings: Settings) -> str:
    """Whether the pool is a "sweep", nearest neighbours in "subspaces", or unlike "models"."""
    if settings.pool.from_mlflow:
        return "sweep"
    if settings.pool.kind != "auto":
        return settings.pool.kind
    return "subspaces" if holds_images(settings.data.source) else "models"


def affordable_folds(n_rows: int, n_columns: int, n_classes: int) -> int:
    """How many folds a table's members are trained in; 1 is a single held-out set.

    The work is counted in rows of 20 columns and two classes. Past two, each class adds trees.
    """
    work = n_rows * max(n_columns / 20, 1) * (n_classes if n_classes > 2 else 1)
    if work <= 60_000:
        return N_FOLDS
    return FEWEST_FOLDS if n_rows <= CROSS_FIT_ROWS or (work <= 200_000 and n_rows <= 80_000) else 1


def table_shares(settings: Settings, n_rows: int, n_folds: int) -> dict[str, float]:
    """Each set's share of the rows.

    Without a training set, the members are trained in folds of the other sets, or were trained
    elsewhere. The full study has so many members that it affords folds only on small tables.
    """
    has_folds = n_folds > 1 if settings.study == "short" else n_rows <= CROSS_FIT_ROWS
    if (has_folds and settings.data.time is None) or pool_kind(settings) == "sweep":
        shares = {"optimization": 0.5, "validation": 0.3, "test": 0.2}
    else:
        shares = {"training": 0.6, "optimization": 0.15, "validation": 0.1, "test": 0.15}
    if settings.study == "short":  # its one search needs no rows for a choice
        shares["optimization"] += shares.pop("validation")
    return shares


def variants(rows: int, width: int) -> int:
    """How many variants of each named model a pool gets."""
    cells = rows * max(width, 30)
    return 5 if cells <= 100_000 else 3 if cells <= 1_000_000 else 1


def affordable(models: list[str], rows: int, width: int) -> list[str]:
    """The models, without those whose cost grows with the square of too many rows or columns."""
    costly = {"svm": rows > 20_000, "knn": rows > 200_000, "lda": width > 2_000, "qda": width > 500}
    return [name for name in models if not costly.get(name)]


def fusion_tasks(settings: Settings) -> dict[str, FusionTask]:
    """The fusion study's tables by name: by default the run's, or scikit-learn's for images."""
    data = settings.data
    tasks = settings.members.tasks if settings.study == "full" else []
    if tasks == "auto":
        sources = SCIKIT_LEARN_TABLES if holds_images(data.source) else [OWN_TABLE]
        tasks = [FusionTask(source=source) for source in sources]
    run_table = {"source": data.source, "target": data.target}
    tasks = [
        task.model_copy(update=run_table) if task.source == OWN_TABLE else task for task in tasks
    ]
    named = {task.name or short_name(task.source): task for task in tasks}
    if len(named) < len(tasks):
        raise ValueError("members.tasks need different names")
    return named


def task_sizes(name: str, task: FusionTask, rows: int) -> list[float]:
    """Training, validation and test rows. By default thirds, at most 3,000, 3,000 and 20,000."""
    third = min(rows / 3, 3_000)
    training = third if task.training == "auto" else task.training
    validation = third if task.validation == "auto" else task.validation
    validation = 0 if validation == "training" else validation
    if training + validation >= rows:
        raise ValueError(
            f"task {name}: the split asks for {training + validation:,.0f} rows and a test set, "
            f"but the table has {rows:,}"
        )
    return [training, validation, min(rows - training - validation, 20_000)]
