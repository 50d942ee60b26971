"""Options that several commands share, among them one for each of the common settings."""

from collections.abc import Callable
from functools import wraps
from inspect import Parameter, signature
from typing import Annotated, Any

from typer import Argument, Option

TARGET_HELP = "The class column: its name, first, last, or a position counted from 0."
RUN_HELP = "A branch, tag, DVC experiment, 'workspace', or the folder of a run."
METRIC_HELP = "accuracy, balanced_accuracy, log_loss, roc_auc, average_precision, f1, mcc or brier."
GROUP_HELP = "A column such as the customer: rows that share it stay on one side of every split."
WEIGHT_HELP = "A column with each row's weight."
POSITIVE_HELP = "Of two classes, the one that F1 and a threshold are about."
MISS_COST_HELP = "Set the threshold: a miss costs this many false alarms."
MIN_PRECISION_HELP = "Set the threshold so that this share of flags is right."
MIN_RECALL_HELP = "Set the threshold so that this share of positives is found."
_HEADER_HELP = "Whether the table has a header, if it can't be told."
_SHEET_HELP = "The sheet of a workbook that holds the table."

Header = Annotated[bool | None, Option(help=_HEADER_HELP)]
AsJson = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Sheet = Annotated[str | None, Option(help=_SHEET_HELP)]
Trust = Annotated[
    list[str] | None, Option(help="A type of your own that the model may hold; it may run.")
]
Target = Annotated[
    str | None, Option(help="The class column, if it is not named as it was in training.")
]
SettingsFile = Annotated[
    str | None, Argument(help="A YAML file, or a ready-made one such as sd19.")
]
Data = Annotated[str | None, Option(help="A table, images (.npz), or SD19's archive.")]
WorkerCount = Annotated[
    int | None, Option(min=1, envvar="COTERIE_WORKERS", help="By default, one per core.")
]
Scheduler = Annotated[
    str | None, Option(envvar="COTERIE_SCHEDULER", help="A Dask scheduler's address.")
]

# Each is an option named as the setting.
_SETTINGS: dict[str, tuple[Any, str]] = {
    "data.target": (str, TARGET_HELP),
    "data.header": (bool, _HEADER_HELP),
    "data.sheet": (str, _SHEET_HELP),
    "data.group": (str, GROUP_HELP),
    "data.time": (str, "A column of dates or times: the model is scored on the latest rows."),
    "data.weight": (str, WEIGHT_HELP),
    "data.drop": (list[str], "A column to leave out. Repeat the option for more."),
    "data.keep": (list[str], "A column to use, whatever it looks like."),
    "search.metric": (str, METRIC_HELP),
    "search.positive": (str, POSITIVE_HELP),
    "search.miss_cost": (float, MISS_COST_HELP),
    "search.min_precision": (float, MIN_PRECISION_HELP),
    "search.min_recall": (float, MIN_RECALL_HELP),
    "search.max_members": (int, "The most members to keep."),
    "search.max_latency_ms": (float, "The most time for one row, given as a dict."),
    "search.early_exit": (float, "Ask fewer members, at the price of this share of the labels."),
    "pool.from_mlflow": (
        str,
        "An experiment whose models are the pool. The rows must be new to them.",
    ),
    "model.register": (str, "A name for the model in MLflow's registry."),
    "seed": (int, "For the splits, the pool and the searches."),
}


def with_setting_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command an option per common setting. It gets them as `changes`, by dotted name."""
    names = {dotted.rpartition(".")[2]: dotted for dotted in _SETTINGS}

    @wraps(command)
    def wrapped(**given: Any) -> None:
        changes = {dotted: given.pop(name) for name, dotted in names.items()}
        command(**given, changes={key: value for key, value in changes.items() if value != []})

    options = [
        Parameter(
            name,
            Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[kind | None, Option(help=words)],
        )
        for name, (kind, words) in zip(names, _SETTINGS.values(), strict=True)
    ]
    parameters = [each for each in signature(command).parameters.values() if each.name != "changes"]
    wrapped.__signature__ = signature(command).replace(parameters=parameters + options)  # type: ignore[attr-defined]
    wrapped.__annotations__ = {each.name: each.annotation for each in parameters + options}
    return wrapped
