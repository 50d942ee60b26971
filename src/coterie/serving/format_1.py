"""From the objects that coterie 0.1 saved to today's, which predict the same."""

from collections.abc import Callable
from typing import Any

from coterie.data.columns import category_column, number_column
from coterie.serving.names import name_of
from coterie.serving.states import Parts, build

State = dict[str, Any]


def revive(kind: type, state: Any) -> Any:
    upgrade = _UPGRADES.get(name_of(kind))
    return build(Parts(False, kind, state=upgrade(state) if upgrade else state))


def _schema(old: State) -> State:
    known = old["spellings_"]
    features = [
        category_column(name, known[name]) if name in known else number_column(name)
        for name in old["features_"]
    ]
    return {
        "columns": old["columns"],
        "target": old["target"],
        "features": features,
        "header": True,
    }


def _encoder(old: State) -> State:
    """Its `categories_` was a OneHotEncoder, in which rare values shared a last column."""
    hot, start, categories = old.get("categories_"), len(old["medians_"]), []
    columns = zip(hot.categories_, hot.infrequent_categories_, strict=True) if hot else ()
    for values, infrequent in columns:
        rare = set() if infrequent is None else set(infrequent)
        common = [value for value in values if value not in rare]
        places = {value: start + at for at, value in enumerate(common)}
        places |= dict.fromkeys(sorted(rare), start + len(common))
        start += len(common) + bool(rare)
        categories.append({value.removesuffix(".0"): at for value, at in places.items()} | places)
    return old | {"categories_": categories, "names_": None}


_UPGRADES: dict[str, Callable[[State], State]] = {
    "coterie:TableEncoder": _encoder,
    "coterie:TableSchema": _schema,
}
