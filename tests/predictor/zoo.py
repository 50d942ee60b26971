"""Awkward tables, and a model of each kind that compiles, with the library's own answers."""

from functools import cache

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn import ensemble, linear_model, preprocessing
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from coterie.predictor.estimators import probabilities
from coterie.predictor.expressions import in_order, table_like
from coterie.predictor.inputs import readers_for
from coterie.predictor.program import Program, Stage

NUMBERS = ["normal", "steps", "sparse", "tiny"]


def table(seed, n_classes, n_rows=500, n_shops=40):
    """Numbers with ties, zeros and gaps; categories as text and as whole numbers."""
    rng = np.random.default_rng(seed)
    shop, size = rng.integers(n_shops, size=n_rows), rng.choice([5, 7, 90, 300], n_rows)
    X = pd.DataFrame(
        {
            "normal": rng.normal(size=n_rows),
            "steps": rng.integers(-3, 4, n_rows) / 10,
            "sparse": rng.exponential(size=n_rows) * (rng.random(n_rows) < 0.5),
            "tiny": 1 + rng.normal(size=n_rows) * 1e-6,
            "shop": [f"shop {number}" for number in shop],
            "size": size.astype(float),
        }
    )
    gaps = rng.random(X.shape) < [0.15, 0, 0.1, 0, 0.1, 0.1]
    signal = X.normal + 4 * X.steps + X["sparse"] + 1e6 * X.tiny + 2 * (shop % 3) + (size == 7)
    signal += 3 * gaps[:, 0] + 2 * gaps[:, 4] + rng.normal(size=n_rows)
    return X.mask(gaps), pd.qcut(signal, n_classes, labels=False).to_numpy()


def as_form(X, form):
    """The table as a kind of model takes it."""
    if form == "categories":
        return X.assign(
            shop=pd.Categorical(X.shop), size=pd.Categorical(X["size"], [5, 7, 90, 300])
        )
    if form in ("array", "complete"):
        codes = X.shop.str.removeprefix("shop ").astype(float)
        return X.assign(shop=codes).fillna(0.5 if form == "complete" else np.nan).to_numpy()
    return X


def lightgbm(**settings):
    small = {"n_estimators": 12, "min_child_samples": 3, "min_data_per_group": 3, "cat_smooth": 1}
    return LGBMClassifier(**small | settings, n_jobs=1, verbose=-1, random_state=0)


def xgboost(**settings):
    return XGBClassifier(n_estimators=10, n_jobs=1, random_state=0, **settings)


def logistic():
    return linear_model.LogisticRegression(max_iter=30)


def mlp(activation):
    return MLPClassifier((19, 7), activation, max_iter=5, random_state=0)


def encoded(encoder, model, scaler="passthrough", **options):
    numbers = make_pipeline(SimpleImputer(strategy="median", add_indicator=True), scaler)
    columns = make_column_transformer((numbers, NUMBERS), (encoder, ["shop", "size"]), **options)
    return make_pipeline(columns, model)


def one_hot(**settings):
    return preprocessing.OneHotEncoder(**{"handle_unknown": "ignore"} | settings)


def ordinal(**settings):
    unseen = {"handle_unknown": "use_encoded_value", "unknown_value": -1}
    return preprocessing.OrdinalEncoder(encoded_missing_value=-2, **unseen | settings)


def histogram(**settings):
    return ensemble.HistGradientBoostingClassifier(max_iter=6, min_samples_leaf=3, **settings)


def scaled(*steps):
    return "complete", make_pipeline(*steps, logistic())


def models():
    """By name: the form of table that a model takes, and the model."""
    imputed_text = make_column_transformer(
        (
            make_pipeline(SimpleImputer(strategy="most_frequent", add_indicator=True), one_hot()),
            make_column_selector(dtype_exclude="number"),
        ),
        ("drop", slice(1, 3)),
        remainder=SimpleImputer(),
    )
    by_dtype = {"categorical_features": "from_dtype", "random_state": 0}
    rare = {"min_frequency": 12, "handle_unknown": "infrequent_if_exist"}
    return {
        "lightgbm": ("array", lightgbm()),
        "lightgbm-categories": ("categories", lightgbm()),
        "lightgbm-codes": ("array", lightgbm(categorical_column=[4, 5])),
        "lightgbm-zeros": ("array", lightgbm(zero_as_missing=True)),
        "lightgbm-no-missing": ("array", lightgbm(use_missing=False, sigmoid=0.7)),
        "lightgbm-forest": ("array", lightgbm(boosting_type="rf", subsample=0.5, subsample_freq=1)),
        "lightgbm-one-leaf": ("array", lightgbm(min_child_samples=400)),
        "xgboost": ("array", xgboost()),
        "xgboost-categories": ("categories", xgboost(enable_categorical=True)),
        "xgboost-pruned": ("array", xgboost(tree_method="exact", gamma=2, missing=0.0)),
        "xgboost-dart": ("array", xgboost(booster="dart", rate_drop=0.3, num_parallel_tree=2)),
        "xgboost-sparse": ("table", encoded(one_hot(), xgboost(), sparse_threshold=1)),
        "xgboost-scaled": ("array", make_pipeline(preprocessing.StandardScaler(), xgboost())),
        "tree": ("array", DecisionTreeClassifier(random_state=0)),
        "forest": ("array", ensemble.RandomForestClassifier(7, random_state=0)),
        "extra-trees": ("array", ensemble.ExtraTreesClassifier(7, random_state=0)),
        "extra-trees-categories": ("categories", ensemble.ExtraTreesClassifier(7, **by_dtype)),
        "boosting": ("complete", ensemble.GradientBoostingClassifier(n_estimators=6)),
        "histogram": ("array", histogram()),
        "histogram-categories": ("categories", histogram()),
        "ada-boost": ("complete", ensemble.AdaBoostClassifier(n_estimators=6, random_state=0)),
        "bagging": ("array", ensemble.BaggingClassifier(max_features=4, random_state=0)),
        "discriminant": ("complete", LinearDiscriminantAnalysis()),
        "bayes": ("complete", GaussianNB(var_smoothing=1e-3)),
        "huber": ("complete", linear_model.SGDClassifier("modified_huber", random_state=0)),
        "svm": ("complete", LinearSVC()),
        "ridge": ("complete", linear_model.RidgeClassifier()),
        "search": ("complete", GridSearchCV(logistic(), {"alpha": [1, 2]}, cv=2)),
        "relu": (
            "table",
            encoded(one_hot(drop="first"), mlp("relu"), preprocessing.RobustScaler()),
        ),
        "tanh": ("table", encoded(ordinal(), mlp("tanh"), preprocessing.MinMaxScaler(clip=True))),
        "one-hot-rare": ("table", encoded(one_hot(**rare), logistic())),
        "ordinal-rare": ("table", encoded(ordinal(min_frequency=12), logistic())),
        "target-means": ("table", encoded(preprocessing.TargetEncoder(), lightgbm())),
        "imputed-text": ("table", make_pipeline(imputed_text, logistic())),
        "quantiles": scaled(preprocessing.QuantileTransformer(n_quantiles=50)),
        "normal-quantiles": scaled(
            preprocessing.QuantileTransformer(n_quantiles=50, output_distribution="normal")
        ),
        "power": scaled(SelectKBest(k=3), preprocessing.PowerTransformer()),
        "union": scaled(
            preprocessing.MaxAbsScaler(),
            make_union(PCA(2, whiten=True), preprocessing.Normalizer()),
            preprocessing.FunctionTransformer(np.tanh),
        ),
    }


@cache
def fitted(name, n_classes):
    """A model, and new rows for it: with unseen categories, infinities and values on thresholds."""
    form, model = models()[name]
    X, y = table(n_classes, n_classes)
    model.fit(as_form(X, form), y)
    n_shops = 40 if name == "xgboost-categories" else 45  # it refuses unseen categories
    rows = as_form(pd.concat([X[:100], table(9, n_classes, 500, n_shops)[0]]), form)
    if isinstance(rows, np.ndarray):
        rows = on_thresholds(model, rows.copy(), name.startswith(("lightgbm", "histogram")))
    return model, rows


def on_thresholds(model, rows, with_infinities):
    rng = np.random.default_rng(0)
    for part in in_order([described(model, rows)]):
        if part.op == "trees" and not hasattr(model, "steps") and len(part.data.thresholds):
            features, thresholds = part.data.features[part.data.features >= 0], part.data.thresholds
            for row in rows[300:]:
                for split in rng.choice(len(features), 4):
                    if abs(value := thresholds[split]) < 1e30:
                        near = [value, np.float32(value), *np.nextafter(value, [-np.inf, np.inf])]
                        row[features[split]] = rng.choice(near)
    if with_infinities:
        rows[200:260, :4] = rng.choice([-np.inf, np.inf, 0, -1e-36, -1e-35, 1e300], (60, 4))
        rows[260:280, 4:] = rng.choice([-1, -0.5, 2.5, 1e6], (20, 2))
    return rows


def described(model, X):
    return probabilities(model, table_like(X))


def columns_of(X):
    return [reader.column for reader in readers_for(X)]


def compiled(model, X):
    return Program.of([Stage(described(model, X))], columns_of(X))


def expected(model, X):
    if hasattr(model, "predict_proba"):
        return model.predict_proba(X)
    return (model.predict(X)[:, None] == model.classes_).astype(float)
