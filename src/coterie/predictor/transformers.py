"""scikit-learn's scalers, imputers and encoders as expressions."""

from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri
from sklearn.utils import check_array

from coterie.core import Array
from coterie.predictor import tables
from coterie.predictor.expressions import (
    Expression,
    NotCompilable,
    codes_among,
    hstack,
    lookup,
    one_hot,
    read_with,
    require,
)
from coterie.predictor.inputs import CategoryReader, is_missing

_QUANTILE_MARGIN = 1e-7  # scikit-learn's BOUNDS_THRESHOLD


def transformed(transformer: Any, x: Expression) -> Expression:
    """What `transformer.transform` makes of x."""
    if transformer is None or isinstance(transformer, str):  # "passthrough"
        return x
    if (name := library_name(transformer)) not in _IMPORTERS:
        raise NotCompilable(f"{type(transformer).__name__} is not supported")
    return _IMPORTERS[name](transformer, x)


def library_name(estimator: Any) -> str:
    """Such as "sklearn.Pipeline". A subclass has another name, since it may compute otherwise."""
    kind = type(estimator)
    return f"{kind.__module__.partition('.')[0]}.{kind.__name__}"


def gives_sparse(transformer: Any) -> bool:
    if hasattr(transformer, "steps"):
        return any(gives_sparse(step) for _, step in transformer.steps)
    return bool(getattr(transformer, "sparse_output_", getattr(transformer, "sparse_output", 0)))


def finite(x: Expression, estimator: Any, allow_nan: bool = False, dtype: Any = float) -> Any:
    """x, refusing what scikit-learn's checks refuse."""
    refused = f"infinity or a value too large for {np.dtype(dtype).name}"
    refused = refused if allow_nan else f"NaN, {refused}"
    message = f"Input X contains {refused}, which {type(estimator).__name__} does not accept."
    return require(x, message, float(np.finfo(dtype).max), allow_nan)


def _pipeline(pipeline: Any, x: Expression) -> Expression:
    for _, step in pipeline.steps:
        x = transformed(step, x)
    return x


def _side_by_side(union: Any, parts: Sequence[tuple[str, Any, Expression]]) -> Expression:
    weights, outputs = union.transformer_weights or {}, []
    for name, transformer, x in parts:
        if transformer != "drop" and x.width:
            output = transformed(transformer, x)
            outputs.append(output * weights[name] if name in weights else output)
    return hstack(outputs)


def _column_transformer(union: Any, x: Expression) -> Expression:
    positions = pd.Series(range(x.width), getattr(union, "feature_names_in_", None))
    parts = []
    for name, transformer, key in union.transformers_:
        examples = [key.start, key.stop] if isinstance(key, slice) else np.ravel(key).tolist()
        by_name = any(isinstance(example, str) for example in examples)
        chosen = positions.loc[key] if by_name else positions.iloc[key]
        parts.append((name, transformer, x[:, np.asarray(chosen, int)]))
    return _side_by_side(union, parts)


def _feature_union(union: Any, x: Expression) -> Expression:
    return _side_by_side(union, [(name, part, x) for name, part in union.transformer_list])


def _function(transformer: Any, x: Expression) -> Expression:
    function = transformer.func
    if getattr(function, "func", function) is check_array:
        return x  # as inside the trees that take categories
    if function is not None and (not isinstance(function, np.ufunc) or transformer.kw_args):
        raise NotCompilable("its FunctionTransformer calls more than a function of NumPy")
    return x if function is None else function(x)


def _is_single(x: Expression) -> bool:
    """Whether x is float32 in the model itself, as far as its last operations tell."""
    if x.op == "read":
        return bool(x.data.dtype == np.dtype(np.float32))
    if x.op == "where":
        return any(map(_is_single, x.operands[1:]))
    if x.op in ("columns", "hstack", "require"):
        return all(map(_is_single, x.operands))
    return x.op == "float32"


def _scaled(scaler: Any, x: Expression, *steps: tuple[Any, Array | None]) -> Any:
    """Apply operations with constants, and round as scikit-learn does: a tree may split there."""
    dtype = np.float32 if _is_single(x) else np.float64
    x = finite(x, scaler, allow_nan=True)
    for operation, constants in steps:
        if constants is not None:
            x = operation(x, constants).astype(dtype)
    return x


def _standard_scaler(scaler: Any, x: Expression) -> Expression:
    dtype = np.float32 if _is_single(x) else np.float64  # to which it rounds its own constants
    means = scaler.mean_.astype(dtype) if scaler.with_mean else None
    scales = scaler.scale_.astype(dtype) if scaler.with_std else None
    return _scaled(scaler, x, (np.subtract, means), (np.divide, scales))


def _robust_scaler(scaler: Any, x: Expression) -> Expression:
    return _scaled(scaler, x, (np.subtract, scaler.center_), (np.divide, scaler.scale_))


def _min_max_scaler(scaler: Any, x: Expression) -> Any:
    x = _scaled(scaler, x, (np.multiply, scaler.scale_), (np.add, scaler.min_))
    return np.clip(x, *scaler.feature_range) if scaler.clip else x


def _max_abs_scaler(scaler: Any, x: Expression) -> Any:
    x = _scaled(scaler, x, (np.divide, scaler.scale_))
    return np.clip(x, -1, 1) if scaler.clip else x


def _normalizer(normalizer: Any, x: Expression) -> Expression:
    x = finite(x, normalizer)
    if normalizer.norm == "l2":
        norms = np.sqrt((x * x).sum(axis=1))
    else:
        norms = abs(x).sum(axis=1) if normalizer.norm == "l1" else abs(x).max(axis=1)
    return x / np.where(norms < 10 * np.finfo(float).eps, 1, norms)


def _quantile_transformer(transformer: Any, x: Expression) -> Any:
    is_normal, references = transformer.output_distribution == "normal", transformer.references_
    columns = []
    for column, knots in zip(
        finite(x, transformer, allow_nan=True).columns(), transformer.quantiles_.T, strict=True
    ):
        upward = np.interp(column, knots, references)
        downward = np.interp(-column, -knots[::-1], -references[::-1])
        is_lowest = column - _QUANTILE_MARGIN < knots[0] if is_normal else column == knots[0]
        is_highest = column + _QUANTILE_MARGIN > knots[-1] if is_normal else column == knots[-1]
        columns.append(np.where(is_lowest, 0, np.where(is_highest, 1, 0.5 * (upward - downward))))
    return _normal_quantiles(hstack(columns)) if is_normal else hstack(columns)


def _normal_quantiles(levels: Any) -> Any:
    """The normal quantile is a smooth function of sqrt(-2 log tail), so a polynomial fits it."""
    tails = np.maximum(np.minimum(levels, 1 - levels), _QUANTILE_MARGIN - np.spacing(1))
    ends = np.sqrt(-2 * np.log([0.5, _QUANTILE_MARGIN / 2]))
    fitted = np.polynomial.Chebyshev.interpolate(lambda t: ndtri(np.exp(-t * t / 2)), 20, ends)
    offset, scale = fitted.mapparms()
    position, lower = offset + scale * np.sqrt(-2 * np.log(tails)), 0.0
    for coefficient in np.polynomial.chebyshev.cheb2poly(fitted.coef)[::-1]:
        lower = lower * position + coefficient
    return np.where(levels < 0.5, lower, -lower)


def _power_transformer(transformer: Any, x: Any) -> Expression:
    def box_cox(positive: Any, powers: Array) -> Any:
        logs, is_zero = np.log(positive), abs(powers) < 1e-8
        return np.where(is_zero, logs, (np.exp(powers * logs) - 1) / np.where(is_zero, 1, powers))

    x, powers = finite(x, transformer, allow_nan=True), transformer.lambdas_
    if transformer.method == "box-cox":
        message = "The Box-Cox transformation can only be applied to strictly positive data"
        positive: Any = np.where(x <= 0, np.inf, x)
        x = box_cox(require(positive, message, allow_nan=True), powers)
    else:
        x = np.where(x >= 0, box_cox(1 + x, powers), -box_cox(1 - x, 2 - powers))
    return _standard_scaler(transformer._scaler, x) if transformer.standardize else x


def _pca(pca: Any, x: Expression) -> Expression:
    x = (finite(x, pca) - pca.mean_) @ pca.components_.T
    return x / np.sqrt(pca.explained_variance_).clip(np.finfo(float).eps) if pca.whiten else x


def _selector(selector: Any, x: Expression) -> Expression:
    return x[:, selector.get_support()]


def _simple_imputer(imputer: Any, x: Expression) -> Expression:
    marker = imputer.missing_values
    filled: list[Any] = []
    gaps: list[Any] = []
    if not isinstance(marker, Real) and marker is not pd.NA:
        raise NotCompilable(f"its imputer takes {marker!r} for missing")
    dtype = np.float32 if _is_single(x) else np.float64
    for column, value in zip(x.columns(), imputer.statistics_.tolist(), strict=True):
        if not isinstance(value, str):
            column = finite(column, imputer, allow_nan=is_missing(marker))
            gaps.append(np.isnan(column) if is_missing(marker) else column == marker)
            if not is_missing(value):
                filled.append(np.where(gaps[-1], dtype(value), column))
        elif is_missing(marker):
            gaps.append(np.isnan(read_with(CategoryReader(""), column)))
            filled.append(read_with(CategoryReader("", fill=value), column))
        else:
            raise NotCompilable(f"its imputer takes {marker!r} for missing text")
    flagged = imputer.indicator_.features_ if imputer.add_indicator else []
    return hstack([*filled, *(gaps[at] for at in flagged)])


def _encoded(encoder: Any, at: int, column: Expression, table: Any, unseen: Any) -> Any:
    """The row of `table` for a value's place in `categories_[at]`, where NaN comes last."""
    categories, table = encoder.categories_[at].tolist(), np.asarray(table, float)
    missing = unseen
    if categories and categories[-1] != categories[-1]:
        categories, table, missing = categories[:-1], table[:-1], table[-1]
    values = lookup(codes_among(categories, column), table, unseen, missing)
    if getattr(encoder, "handle_unknown", None) != "error":
        return values
    name = getattr(encoder, "feature_names_in_", range(at + 1))[at]
    message = f"Found unknown categories in column {name!r} during transform"
    return require(values, message, allow_nan=True)


def _grouped_codes(encoder: Any, at: int) -> tuple[Array, float]:
    """Each category's code, and the last one, which rare categories share; inf if none is rare."""
    rare = getattr(encoder, "infrequent_categories_", [None] * (at + 1))[at]
    categories = pd.Index(encoder.categories_[at], object)
    is_rare = categories.isin([] if rare is None else rare)
    shared = float((~is_rare).sum()) if is_rare.any() else np.inf
    return np.where(is_rare, shared, (~is_rare).cumsum() - 1), shared


def _one_hot_encoder(encoder: Any, x: Expression) -> Expression:
    parts = []
    for at, column in enumerate(x.columns()):
        codes, rare = _grouped_codes(encoder, at)
        unseen = np.inf if encoder.handle_unknown in ("error", "ignore") else rare
        dropped = None if encoder.drop_idx_ is None else encoder.drop_idx_[at]
        kept = np.setdiff1d(codes, [] if dropped is None else codes[dropped])
        parts.append(one_hot(_encoded(encoder, at, column, codes, unseen), kept))
    return hstack(parts)


def _ordinal_encoder(encoder: Any, x: Expression) -> Expression:
    parts = []
    for at, column in enumerate(x.columns()):
        codes, rare = _grouped_codes(encoder, at)
        if (last := encoder.categories_[at][-1]) != last:
            codes[codes == rare] -= 1  # NaN was counted among the common categories
            codes[-1] = encoder.encoded_missing_value
        unseen = np.inf if encoder.handle_unknown == "error" else encoder.unknown_value
        parts.append(_encoded(encoder, at, column, codes, unseen))
    return hstack(parts)


def _target_encoder(encoder: Any, x: Expression) -> Expression:
    width, parts = np.size(encoder.target_mean_), []
    for at, column in enumerate(x.columns()):
        table = np.column_stack(encoder.encodings_[at * width : (at + 1) * width])
        parts.append(_encoded(encoder, at, column, table, encoder.target_mean_))
    return hstack(parts)


_SELECTORS = "RFE", "RFECV", "SelectFromModel", "SelectKBest", "SelectPercentile"
_IMPORTERS: dict[str, Callable[[Any, Expression], Expression]] = {
    "coterie.FeatureEncoder": tables.feature_encoder,
    "coterie.MemberInputs": tables.member_inputs,
    "coterie.TableEncoder": tables.table_encoder,
    "coterie.TableSchema": tables.table_schema,
    "coterie.TextColumns": tables.text_columns,
    "sklearn.ColumnTransformer": _column_transformer,
    "sklearn.FeatureUnion": _feature_union,
    "sklearn.FrozenEstimator": lambda frozen, x: transformed(frozen.estimator, x),
    "sklearn.FunctionTransformer": _function,
    "sklearn.MaxAbsScaler": _max_abs_scaler,
    "sklearn.MinMaxScaler": _min_max_scaler,
    "sklearn.Normalizer": _normalizer,
    "sklearn.OneHotEncoder": _one_hot_encoder,
    "sklearn.OrdinalEncoder": _ordinal_encoder,
    "sklearn.PCA": _pca,
    "sklearn.Pipeline": _pipeline,
    "sklearn.PowerTransformer": _power_transformer,
    "sklearn.QuantileTransformer": _quantile_transformer,
    "sklearn.RobustScaler": _robust_scaler,
    "sklearn.SimpleImputer": _simple_imputer,
    "sklearn.StandardScaler": _standard_scaler,
    "sklearn.TargetEncoder": _target_encoder,
    **{f"sklearn.{name}": _selector for name in (*_SELECTORS, "VarianceThreshold")},
}
