"""New rows, made to look like the table that a model was trained on."""

from typing import Any, Self

import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin

from coterie.data.cells import is_number, parse_numbers, spelling_key, text_of
from coterie.data.files import name_key


class TableSchema(TransformerMixin, BaseEstimator):
    """Picks the features by name, and reads their cells as they were read for training.

    Rows without names must have the training file's `columns`, with or without its `target`, or
    just the features.
    """

    def __init__(self, columns: list[str], target: str) -> None:
        self.columns = columns
        self.target = target

    def fit(self, X: pd.DataFrame, y: Any = None) -> Self:
        self.features_ = list(X.columns)
        self.spellings_ = {
            name: sorted(column.dropna().unique())
            for name, column in X.items()
            if column.dtype.kind != "f"
        }
        return self

    def transform(self, X: Any) -> pd.DataFrame:
        cells = self._named(X if isinstance(X, pd.DataFrame) else pd.DataFrame(X))
        columns: dict[str, Any] = parse_numbers(cells.drop(columns=list(self.spellings_)))
        for name in (name for name in self.features_ if name not in columns):
            text = text_of(cells[name])
            if name in self.spellings_:
                known = {spelling_key(value): value for value in self.spellings_[name]}
                columns[name] = text.where(
                    text.isin(self.spellings_[name]),
                    text.map(spelling_key, na_action="ignore").map(known),
                )
                columns[name] = columns[name].fillna(text).array
            elif len(odd := text[text.notna() & ~is_number(text)]):
                raise ValueError(f"column {name!r} should hold numbers, but has {odd.iloc[0]!r}")
            else:
                columns[name] = text.astype(float).to_numpy()
        return pd.DataFrame({name: columns[name] for name in self.features_})

    def _named(self, cells: pd.DataFrame) -> pd.DataFrame:
        names = [str(name) for name in cells.columns]
        if names == [str(at) for at in range(len(names))]:
            unlabelled = [name for name in self.columns if name != self.target]
            layouts = {len(own): own for own in (self.features_, unlabelled, self.columns)}
            if len(names) not in layouts:
                raise ValueError(
                    f"the data has no header and {len(names)} columns; the model takes "
                    f"{' or '.join(map(str, layouts))}"
                )
            names = layouts[len(names)]
        places = {name_key(name): at for at, name in enumerate(names)}
        exact = {name: at for at, name in enumerate(names)}
        found = [exact.get(name, places.get(name_key(name))) for name in self.features_]
        if absent := [name for name, at in zip(self.features_, found, strict=True) if at is None]:
            raise ValueError(f"the data lacks these columns: {', '.join(absent)}")
        return cells.iloc[:, found].set_axis(self.features_, axis=1)
