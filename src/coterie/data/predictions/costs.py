"""What each model costs to run."""

from collections.abc import Iterable
from pathlib import Path

from ruamel.yaml import YAML, YAMLError

from coterie.data.predictions.names import model_key
from coterie.data.reader.cells import number_of, text_of
from coterie.data.reader.columns import read_numbers
from coterie.data.reader.files import read_cells, read_text


def read_costs(path: str | Path, names: Iterable[str]) -> dict[str, float]:
    """The named models' costs, from a table of name and cost or a JSON or YAML mapping.

    The file may say xgb for a model named oof_xgb.
    """
    listed, costs = _listed(Path(path)), {}
    for name in names:
        alike = [cost for own, cost in listed if own == name] or [
            cost for own, cost in listed if model_key(own) == model_key(name) != ""
        ]
        if len(alike) != 1:
            raise ValueError(f"{path} has {'several costs' if alike else 'no cost'} for {name!r}")
        if (cost := number_of(alike[0])) is None or not 0 <= cost < float("inf"):
            raise ValueError(f"in {path}, the cost of {name!r} must be a number, 0 or more")
        costs[name] = cost
    return costs


def _listed(path: Path) -> list[tuple[str, object]]:
    if path.suffix.lower() in (".json", ".yaml", ".yml") and path.is_file():
        try:  # JSON is YAML but for its tabs; the base loader leaves a name such as "no" as text
            mapping = YAML(typ="base").load(read_text(path).replace("\t", " "))
        except YAMLError as error:
            raise ValueError(f"can't read {path}: {error}") from None
        if not isinstance(mapping, dict):
            raise ValueError(f"{path} should map each model's name to its cost")
        return list(mapping.items())
    cells = read_cells(path, ["model", "name", "cost"])
    numbers = read_numbers(cells, [])
    if cells.shape[1] != 2 or not numbers:
        raise ValueError(
            f"{path} should have two columns: a model's name, and its cost as a number"
        )
    column = [name for name in cells if name in numbers][-1]
    models = cells.drop(columns=column).iloc[:, 0]
    return list(zip(map(text_of, models), numbers[column][1].tolist(), strict=True))
