"""The tables on which fusion rules are compared."""

from coterie.data.sources import SCIKIT_LEARN_TABLES, holds_images, short_name
from coterie.study.settings import Settings, Task

MAIN = "data"  # as a task's source: the run's own table


def fusion_tasks(settings: Settings) -> dict[str, Task]:
    """By name. By default the run's own table, or scikit-learn's if the run is on images."""
    tasks, data = settings.members.tasks, settings.data
    if tasks == "auto":
        sources = SCIKIT_LEARN_TABLES if holds_images(data.source) else [MAIN]
        tasks = [Task(source=source) for source in sources]
    own = {"source": data.source, "target": data.target}
    tasks = [task.model_copy(update=own) if task.source == MAIN else task for task in tasks]
    named = {task.name or short_name(task.source): task for task in tasks}
    if len(named) < len(tasks):
        raise ValueError("members.tasks need different names")
    return named


def task_header(settings: Settings, task: Task) -> bool | None:
    return settings.data.header if task.source == settings.data.source else None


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
