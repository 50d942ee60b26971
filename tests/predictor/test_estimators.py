import numpy as np
import pytest
from predictor import zoo
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    MaxAbsScaler,
    MinMaxScaler,
    RobustScaler,
    StandardScaler,
)

from coterie.predictor.expressions import NotCompilable

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("name", zoo.models())
def test_a_compiled_model_gives_its_librarys_answers(name, n_classes):
    model, X = zoo.fitted(name, n_classes)
    np.testing.assert_allclose(zoo.compiled(model, X)(X), zoo.expected(model, X), 0, 1e-6)


@pytest.mark.parametrize("name", zoo.models())
def test_a_row_alone_gets_the_same_bits_as_in_a_batch(name):
    model, X = zoo.fitted(name, 3)
    program = zoo.compiled(model, X)
    if isinstance(X, np.ndarray):
        alone = [program(row[None]) for row in X]
    else:
        alone = [program(row) for row in X.to_dict("records")]
    np.testing.assert_array_equal(np.vstack(alone), program(X))


@pytest.mark.parametrize(
    "model",
    [
        ExtraTreesClassifier(12, random_state=0),
        zoo.lightgbm(num_leaves=300, max_bin=1000, min_child_samples=1, max_cat_threshold=200),
        zoo.lightgbm(n_estimators=60, max_bin=1000, min_data_in_bin=1, extra_trees=True),
    ],
    ids=["deep", "deep with categories", "many thresholds"],
)
def test_large_trees_give_their_librarys_answers(model):
    X, y = zoo.table(0, 2, n_rows=4000, n_shops=600)
    X = zoo.as_form(X, "array" if isinstance(model, ExtraTreesClassifier) else "categories")
    model.fit(X[:3000], y[:3000])
    np.testing.assert_allclose(zoo.compiled(model, X)(X), model.predict_proba(X), 0, 1e-9)


def test_a_forest_s_best_splits_on_categories():
    X, y = zoo.table(0, 2)  # scikit-learn finds them for two classes only
    model = RandomForestClassifier(7, categorical_features="from_dtype", random_state=0)
    model.fit(zoo.as_form(X, "categories"), y)
    new = zoo.as_form(zoo.table(9, 2, 500, 45)[0], "categories")
    np.testing.assert_allclose(zoo.compiled(model, new)(new), model.predict_proba(new), 0, 1e-9)


@pytest.mark.parametrize("name", ["lightgbm", "xgboost"])
def test_a_booster_that_stopped_early_ends_at_its_best_round(name):
    X, y = zoo.table(0, 2)
    X, noise = zoo.as_form(X, "array"), np.random.default_rng(0).permutation(y)
    model = getattr(zoo, name)(early_stopping_rounds=3)
    model.fit(X, y, eval_set=[(X, noise)], **{"verbose": False} if name == "xgboost" else {})
    np.testing.assert_allclose(zoo.compiled(model, X)(X), model.predict_proba(X), 0, 1e-6)


@pytest.mark.parametrize("name", ["lightgbm", "xgboost"])
def test_categories_need_not_be_ascii(name):
    X, y = zoo.table(0, 2)
    X = zoo.as_form(X.assign(shop=X.shop.str.replace("shop 1", "café")), "categories")
    model = zoo.models()[f"{name}-categories"][1].fit(X, y)
    np.testing.assert_allclose(zoo.compiled(model, X)(X), model.predict_proba(X), 0, 1e-6)


@pytest.mark.parametrize(
    ("name", "value"), [("search", np.nan), ("forest", np.inf), ("forest", 1e39)]
)
def test_values_that_a_model_refuses_are_refused(name, value):
    model, X = zoo.fitted(name, 2)
    X = X[:20].copy()
    X[17, 2] = value
    for predict in model.predict_proba, zoo.compiled(model, X):
        with pytest.raises(ValueError, match="Input X contains"):
            predict(X)


def test_an_encoder_that_refuses_unseen_categories_names_the_column():
    X, y = zoo.table(0, 2)
    model = zoo.encoded(zoo.one_hot(handle_unknown="error"), zoo.logistic()).fit(X, y)
    with pytest.raises(ValueError, match="unknown categories in column 'shop'"):
        zoo.compiled(model, X)(X.assign(shop="new"))


class Doubting(LogisticRegression):
    def predict_proba(self, X):
        return (super().predict_proba(X) + 0.5) / 2


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (KNeighborsClassifier(), "KNeighborsClassifier"),
        (Doubting(), "Doubting"),
        (zoo.lightgbm(linear_tree=True), "linear models"),
        (make_pipeline(FunctionTransformer(lambda X: X), zoo.logistic()), "FunctionTransformer"),
    ],
)
def test_other_models_are_refused_with_the_reason(model, reason):
    X, y = zoo.table(0, 2)
    X = zoo.as_form(X, "complete")
    with pytest.raises(NotCompilable, match=reason):
        zoo.described(model.fit(X, y), X)


@pytest.mark.parametrize("scaler", [StandardScaler, RobustScaler, MinMaxScaler, MaxAbsScaler])
def test_scalers_round_float32_rows_as_they_do_themselves(scaler):
    """XGBoost's thresholds are training values, so the last bit decides."""
    X, y = zoo.table(0, 2)
    X = zoo.as_form(X, "array").astype(np.float32)
    model = make_pipeline(SimpleImputer(), scaler(), zoo.xgboost()).fit(X, y)
    np.testing.assert_allclose(zoo.compiled(model, X)(X), model.predict_proba(X), 0, 1e-6)
