"""What "auto" means: choices that suit the kind and size of the data."""

from coterie.core.sources import SCIKIT_LEARN_TABLES, holds_images, short_name
from coterie.study.settings import Settings, Task

CROSS_FIT_ROWS = 5_000  # a smaller table can't spare rows for training alone
OWN_TABLE = "data"  # as a fusion task's source


def pool_kind(settings: Settings) -> str:
    if settings.pool.from_mlflow:
        return "sweep"
    if settings.pool.kind != "auto":
        return settings.pool.kind
    return "subspaces" if holds_images(settings.data.source) else "models"


def table_shares(settings: Settings, rows: int) -> dict[str, float]:
    """Of each set. Without a training set, members are cross-fitted or were trained elsewhere."""
    cross_fit = rows <= CROSS_FIT_ROWS and settings.data.time is None
    if cross_fit or pool_kind(settings) == "sweep":
        shares = {"optimization": 0.5, "validation": 0.3, "test": 0.2}
    else:
        shares = {"training": 0.6, "optimization": 0.15, "validation": 0.1, "test": 0.15}
    if settings.study == "short":  # its one search needs no rows for a choice
        shares["optimization"] += shares.pop("validation")
    return shares


def variants(rows: int, width: int) -> int:
    """Of each model in a pool."""
    cells = rows * max(width, 30)
    return 5 if cells <= 100_000 else 3 if cells <= 1_000_000 else 1


def affordable(models: list[str], rows: int, width: int) -> list[str]:
    """Without those whose cost grows with the square of too many rows or columns."""
    costly = {"svm": rows > 20_000, "knn": rows > 200_000, "lda": width > 2_000, "qda": width > 500}
    return [name for name in models if not costly.get(name)]


def fusion_tasks(settings: Settings) -> dict[str, Task]:
    """By name. By default the run's own table, or scikit-learn's if the run is on images."""
    tasks, data = settings.members.tasks if settings.study == "full" else [], settings.data
    if tasks == "auto":
        sources = SCIKIT_LEARN_TABLES if holds_images(data.source) else [OWN_TABLE]
        tasks = [Task(source=source) for source in sources]
    own = {"source": data.source, "target": data.target}
    tasks = [task.model_copy(update=own) if task.source == OWN_TABLE else task for task in tasks]
    named = {task.name or short_name(task.source): task for task in tasks}
    if len(named) < len(tasks):
        raise ValueError("members.tasks need different names")
    return named


def task_sizes(name: str, task: Task, rows: int) -> list[float]:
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
