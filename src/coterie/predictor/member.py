"""A trained classifier, compiled: the form in which a saved model holds it."""

from dataclasses import fields
from functools import cached_property
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

from coterie.core import Array
from coterie.predictor.expressions import Expression, NotCompilable, in_order, read_with, with_reads
from coterie.predictor.inputs import Reader
from coterie.predictor.program import Program, Stage
from coterie.predictor.trees import Trees


class CompiledMember(ClassifierMixin, BaseEstimator):
    """Predicts as a trained classifier did, from plain arrays and without its library.

    Parameters
    ----------
    expression : Expression
        Its probabilities.
    classes : array
        The label of each column of those.
    columns : list of str or int
        The names of the columns of its rows, or their positions.
    votes_only : bool
        Whether its probabilities say no more than its labels.
    """

    def __init__(
        self, expression: Expression, classes: Array, columns: list[Any], votes_only: bool
    ) -> None:
        self.expression = expression
        self.classes = classes
        self.columns = columns
        self.votes_only = votes_only

    @property
    def classes_(self) -> Array:
        return self.classes

    @property
    def feature_names_in_(self) -> Array:
        if not isinstance(self.columns[0], str):
            raise AttributeError("the member's columns have no names")
        return np.array(self.columns, object)

    def fit(self, X: Any, y: Any) -> Self:
        raise ValueError("a compiled member can't be trained: wrap it in FrozenEstimator")

    def predict_proba(self, X: Any) -> Array:
        return self.program(X)

    def predict(self, X: Any) -> Array:
        return self.classes[self.predict_proba(X).argmax(axis=1)]

    def as_expression(self, x: Expression) -> Expression:
        """Its probabilities for other input, which has the same columns in the same order."""
        if x.width != len(self.columns):
            raise NotCompilable(f"it takes {len(self.columns)} columns, not {x.width}")
        columns = dict(zip(self.columns, x.columns(), strict=True))
        return with_reads(self.expression, lambda reader: read_with(reader, columns[reader.column]))

    @cached_property
    def program(self) -> Program:
        return Program.of([Stage(self.expression)], self.columns)

    def __repr__(self) -> str:
        return f"CompiledMember(classes={self.classes.tolist()})"

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __getstate__(self) -> dict[str, Any]:
        """The expression becomes a flat list, whose entries refer to earlier ones by position."""
        parts = in_order([self.expression])
        positions = {id(part): at for at, part in enumerate(parts)}
        entries = []
        for part in parts:
            data = vars(part.data) if part.op == "trees" else part.data
            entries.append((part.op, [positions[id(x)] for x in part.operands], part.width, data))
        state = vars(self) | {"expression": entries}
        state.pop("program", None)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        parts: list[Expression] = []
        for op, positions, width, data in state["expression"]:
            operands = [parts[at] for at in positions]
            if op == "trees":
                data = Trees(*(np.asarray(data[field.name]) for field in fields(Trees)))
                data.check(operands[0].width)
            elif op == "read" and not isinstance(data, Reader):
                raise ValueError("a compiled member lacks a reader")
            parts.append(Expression(op, operands, width, data))
        self.__dict__.update(state, expression=parts[-1])
