"""Reading what each model costs to run.

The file is a table of two columns, or a JSON or YAML mapping::

    model,ms        {"xgb": 1.5, "mlp": 20}
    xgb,1.5
    mlp,20
"""

from collections.abc import Iterable
from pathlib import Path

from ruamel.yaml import YAML, YAMLError

from coterie.tables.cells import number_of, text_of
from coterie.tables.columns import read_numbers
from coterie.tables.files import read_cells, read_text
from coterie.tables.predictions.names import model_key


def read_costs(path: str | Path, names: Iterable[str]) -> dict[str, float]:
    """Return the cost of each named model.

    Parameters
    ----------
    path : str or Path
        The file of costs.
    names : iterable of str
        The models. The file may say `xgb` for a model that is named `oof_xgb`.
    """
    path = Path(path)
    is_mapping = path.suffix.lower() in (".json", ".yaml", ".yml") and path.is_file()
    by_name: dict[str, list[object]] = {}
    by_key: dict[str, list[object]] = {}
    for name, entry in _read_mapping(path) if is_mapping else _read_table(path):
        by_name.setdefault(name, []).append(entry)
        if key := model_key(name):
            by_key.setdefault(key, []).append(entry)
    costs = {}
    for name in names:
        entries = by_name.get(name) or by_key.get(model_key(name), [])
        if len(entries) != 1:
            raise ValueError(f"{path} has {'several costs' if entries else 'no cost'} for {name!r}")
        cost = number_of(entries[0])
        if cost is None or not 0 <= cost < float("inf"):
            raise ValueError(f"in {path}, the cost of {name!r} must be a number, 0 or more")
        costs[name] = cost
    return costs


def _read_mapping(path: Path) -> list[tuple[str, object]]:
    try:
        # JSON is YAML but for its tabs. The base loader leaves a name such as "no" as text.
        mapping = YAML(typ="base").load(read_text(path).replace("\t", " "))
    except YAMLError as error:
        raise ValueError(f"can't read {path}: {error}") from None
    if not isinstance(mapping, dict):
        raise ValueError(f"{path} should map each model's name to its cost")
    return list(mapping.items())


def _read_table(path: Path) -> list[tuple[str, object]]:
    cells = read_cells(path, ["model", "name", "cost"])
    numbers = read_numbers(cells, [])
    if cells.shape[1] != 2 or not numbers:
        raise ValueError(
            f"{path} should have two columns: a model's name, and its cost as a number"
        )
    cost_column = [name for name in cells if name in numbers][-1]
    _, costs = numbers[cost_column]
    names = cells.drop(columns=cost_column).iloc[:, 0]
    return list(zip(map(text_of, names), costs.tolist(), strict=True))
