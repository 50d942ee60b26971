from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields, replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from predictor import zoo

from coterie.predictor.expressions import in_order, softmax, sum_of_trees, table_like
from coterie.predictor.program import Program, Stage

pytestmark = pytest.mark.filterwarnings("ignore")

KNOTS, WEIGHTS = [-2, -1, -1, 0.5, 3], np.random.default_rng(0).normal(size=(3, 20))
FUNCTIONS = {
    "arithmetic": lambda x: (x[:, [0]] - x) * 3 / x[:, ::-1] + abs(-x),
    "whole numbers": lambda x: np.hstack([x // 7, np.floor(x), x.astype(np.float32)]),
    "comparisons": lambda x: np.hstack(
        [x < 1, x >= 1, (x != 0) & ~np.isnan(x), (x > 2) | (x == 0)]
    ),
    "extremes": lambda x: np.hstack([np.clip(x, -1, x[:, [2]]), x.max(axis=1, keepdims=True)]),
    "curves": lambda x: np.hstack([np.exp(x), np.log(x), np.sqrt(x), softmax(x)]),
    "interpolation": lambda x: np.interp(x[:, [1]], KNOTS, [0, 1, 4, 2, 9]),
    "product": lambda x: np.where(np.isfinite(x), x, 0).astype(np.float32).astype(float) @ WEIGHTS,
}
CELLS = st.floats(-50, 50) | st.sampled_from([np.nan, np.inf, -np.inf, *KNOTS])


@pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)
def test_a_program_computes_what_numpy_does(function):
    program = Program.of([Stage(function(table_like(np.zeros((1, 3)))))], range(3))

    @given(arrays(float, st.tuples(st.integers(1, 20), st.just(3)), elements=CELLS))
    def check(X):
        X[np.abs(X) < 1e-9] = 0
        X = X if function is not FUNCTIONS["whole numbers"] else np.nan_to_num(X)
        np.testing.assert_allclose(program(X), function(X).astype(float), 1e-12, 1e-12)

    check()


def test_each_row_leaves_at_the_first_stage_that_settles_it():
    X = np.random.default_rng(0).normal(size=(5000, 2))
    x = table_like(X)
    doubled = 2 * x
    stages = [Stage(doubled, x[:, 0] > 1), Stage(x, x[:, 1] > 0), Stage(doubled + 1)]
    expected = np.where(X[:, [0]] > 1, 2 * X, np.where(X[:, [1]] > 0, X, 2 * X + 1))
    np.testing.assert_array_equal(Program.of(stages, range(2))(X), expected)


@pytest.mark.parametrize("name", ["lightgbm", "one-hot-rare"])
def test_a_batch_that_is_read_in_parts_keeps_its_order(name):
    model, X = zoo.fitted(name, 2)
    program, rows = zoo.compiled(model, X), np.random.default_rng(0).integers(600, size=450_000)
    np.testing.assert_array_equal(program(X.take(rows, axis=0)), program(X)[rows])


def test_threads_share_a_program():
    model, X = zoo.fitted("forest", 3)
    program = zoo.compiled(model, X)
    with ThreadPoolExecutor(4) as threads:
        answers = list(threads.map(lambda start: program(X[start:]), range(200)))
    for start, answer in enumerate(answers):
        np.testing.assert_array_equal(answer, answers[0][start:])


@pytest.mark.parametrize(
    "convert",
    [
        lambda X: X.to_dict("records"),
        lambda X: X[X.columns[::-1]].assign(other=1),
        lambda X: X.convert_dtypes(),
        lambda X: X.astype(object),
        lambda X: X.to_numpy(),
        pl.from_pandas,
    ],
)
@pytest.mark.parametrize("n_rows", [3, 100])
def test_rows_may_come_in_any_form(convert, n_rows):
    model, X = zoo.fitted("one-hot-rare", 2)
    program = zoo.compiled(model, X)
    np.testing.assert_array_equal(program(convert(X[:n_rows])), program(X)[:n_rows])


@pytest.mark.parametrize("form", [dict, lambda row: pd.DataFrame([row] * 30)])
def test_a_missing_column_is_named(form):
    model, X = zoo.fitted("one-hot-rare", 2)
    with pytest.raises(ValueError, match=r"lacks columns.*'steps'"):
        zoo.compiled(model, X)(form(X.iloc[0].drop("steps").to_dict()))


def test_text_among_numbers_is_named():
    model, X = zoo.fitted("one-hot-rare", 2)
    with pytest.raises(ValueError, match="column 'steps' should hold numbers, but has 'many'"):
        zoo.compiled(model, X)(X.iloc[0].to_dict() | {"steps": "many"})


def test_an_array_of_another_width_is_refused():
    model, X = zoo.fitted("lightgbm", 2)
    with pytest.raises(ValueError, match="X has 5 features"):
        zoo.compiled(model, X)(X[:, 1:])


def test_damaged_trees_are_refused_or_harmless():
    model, X = zoo.fitted("lightgbm-codes", 3)
    (trees,) = [part.data for part in in_order([zoo.described(model, X)]) if part.op == "trees"]
    rng, n_refused = np.random.default_rng(0), 0
    for field in fields(trees) * 20:
        array = getattr(trees, field.name).copy()
        array.flat[rng.integers(array.size)] = rng.choice([-(2**31), -2, -1, 0, 1, 6, 2**31 - 1])
        array = array[:-1] if rng.random() < 0.2 else array
        damaged = replace(trees, **{field.name: array})
        try:
            program = Program.of([Stage(sum_of_trees(table_like(X), damaged))], range(6))
        except ValueError:
            n_refused += 1
        else:
            np.testing.assert_array_equal(program(X)[:5], program(X[:5]))
    assert 40 < n_refused < 140
