"""Saving and loading: stock members, trust, equal bytes, and only what predicts."""

import io
import json
import pickle
import subprocess
import sys
import warnings
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
import skops.io
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from scipy import sparse, special, stats
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.datasets import make_classification
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import make_scorer
from sklearn.model_selection import GroupKFold, RandomizedSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    OneHotEncoder,
    SplineTransformer,
    TargetEncoder,
)
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import all_estimators
from xgboost import XGBClassifier

from coterie import EnsembleSelector, FusionClassifier, RandomSubspacePool, select
from coterie.fusion.rules import RULES
from coterie.models.catalogue import MODELS, make_model
from coterie.storage.model_file import load_model, model_bytes, save_model, types_to_trust
from coterie.storage.names import OURS, find, name_of
from coterie.storage.packing import objects_in

X, y = make_classification(120, 6, n_informative=4, n_classes=3, random_state=0)
X = np.abs(X)
TABLE = pd.DataFrame({"size": X[:, 0], "kind": pd.Categorical(np.array([*"abé"])[y])})


class Mine(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.classes_, self.counts_ = np.unique(y), pd.Series(y).value_counts()
        return self

    def predict(self, X):
        return np.full(len(X), self.counts_.idxmax())


@pytest.fixture
def reloaded(tmp_path):
    def reload(model):
        with warnings.catch_warnings():
            warnings.filterwarnings("error", message=".*trusted")
            save_model(model, tmp_path / "model.skops")
        return load_model(tmp_path / "model.skops")

    return reload


def assert_same(model, loaded, rows):
    for method in ("predict", "predict_proba"):
        if hasattr(model, method):
            np.testing.assert_equal(getattr(loaded, method)(rows), getattr(model, method)(rows))


def stock_classifiers():
    for name, kind in all_estimators("classifier"):
        if name in ("ClassifierChain", "MultiOutputClassifier"):
            continue
        options = kind.__init__.__code__.co_varnames
        if "estimators" in options:
            yield kind([("a", GaussianNB()), ("b", DecisionTreeClassifier())])
        elif "estimator" in options:
            yield kind(DecisionTreeClassifier(max_depth=2))
        else:
            small = {"n_estimators": 3, "max_iter": 5, "radius": 9}
            yield kind(**{key: value for key, value in small.items() if key in options})
    yield from (make_model(name, 0) for name in MODELS)
    yield from (XGBClassifier(n_estimators=3, booster=kind) for kind in ("gbtree", "gblinear"))
    yield XGBClassifier(n_estimators=3, tree_method="exact", gamma=2)
    yield LGBMClassifier(n_estimators=3, linear_tree=True, class_weight="balanced", verbose=-1)
    yield LGBMClassifier(min_child_samples=500, verbose=-1)
    yield KNeighborsClassifier(algorithm="ball_tree", metric="manhattan")
    yield CalibratedClassifierCV(GaussianNB(), method="isotonic")
    yield RandomizedSearchCV(SVC(), {"C": stats.uniform()}, n_iter=2, cv=2, scoring="accuracy")
    yield make_pipeline(
        KNNImputer(),
        FunctionTransformer(np.log1p),
        FunctionTransformer(special.expit),
        SelectKBest(k=3),
        SplineTransformer(),
        SVC(),
    )


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("member", [*stock_classifiers()], ids=lambda model: type(model).__name__)
def test_stock_classifiers_load_without_trust(member, reloaded, tmp_path):
    member.fit(X, y % 2 if "Threshold" in type(member).__name__ else y)
    assert_same(member, reloaded(member), X[:40])
    if isinstance(member, RandomizedSearchCV) or "SplineTransformer" in repr(member):
        return  # format 1 could not hold these
    skops.io.dump({"format": 1, "model": member}, path := tmp_path / "format-1.skops")
    trusted = ["xgboost.core.Booster"] if isinstance(member, XGBClassifier) else []
    if trusted:
        with pytest.raises(ValueError, match=trusted[0]):
            load_model(path)
    assert_same(member, load_model(path, trusted=trusted), X[:40])


@pytest.mark.parametrize(
    "member",
    [
        HistGradientBoostingClassifier(max_iter=3),
        LGBMClassifier(n_estimators=3, min_data_per_group=5, verbose=-1),
        XGBClassifier(n_estimators=3, enable_categorical=True),
        CatBoostClassifier(3, cat_features=["kind"], verbose=0, allow_writing_files=False),
        make_pipeline(
            make_column_transformer(
                (OneHotEncoder(), TABLE.columns[1:]),
                (TargetEncoder(), make_column_selector("kind")),
                (SimpleImputer(missing_values=pd.NA), slice(0, 1)),
            ).set_output(transform="default"),
            LogisticRegression(),
        ),
    ],
)
def test_members_that_take_text_load_without_trust(member, reloaded):
    assert_same(member.fit(TABLE, y), reloaded(member), TABLE)


def test_xgboost_s_multi_output_trees_load(reloaded):
    model = XGBClassifier(n_estimators=3, multi_strategy="multi_output_tree").fit(X, y)
    assert_same(model, reloaded(model), X)


def test_a_column_s_extreme_values_are_not_saved_with_lightgbm():
    rows = X.copy()
    rows[0, 0] = 987654.0
    model = LGBMClassifier(n_estimators=3, verbose=-1).fit(rows, y)
    assert "987654" in model.booster_.model_to_string()
    assert b"987654" not in ZipFile(io.BytesIO(model_bytes(model))).read("model.json")


def test_the_result_of_select_is_refused():
    selection = select(np.c_[y, np.roll(y, 1)], y)
    with pytest.raises(ValueError, match=r"can't be saved.*EnsembleSelector"):
        model_bytes(selection)


class Unloadable(BaseEstimator):
    def __init__(self, size=1):
        self.size = size

    def __setstate__(self, state):
        raise KeyError("a file that is gone")


def test_what_would_not_load_is_not_saved(tmp_path):
    with pytest.raises(ValueError, match=r"would not load: .*a file that is gone"):
        save_model(Unloadable(), tmp_path / "m.skops")
    assert not list(tmp_path.iterdir())


def first_columns(rows):
    return special.softmax(rows[:, :3], axis=1)


def test_a_function_in_the_pool_loads_if_it_is_trusted(tmp_path):
    model = FusionClassifier([first_columns], "mean").fit(rows := 3 * np.eye(3)[y], y + 1)
    with pytest.warns(UserWarning, match="first_columns"):
        save_model(model, tmp_path / "m.skops")
    assert_same(model, load_model(tmp_path / "m.skops", trusted=[first_columns]), rows)


def test_sparse_members_load(reloaded):
    documents = [f"word{label} and word{at % 7}" for at, label in enumerate(y)]
    for last in (SVC(), KNeighborsClassifier()):
        model = make_pipeline(TfidfVectorizer(), last).fit(documents, y)
        assert_same(model, reloaded(model), documents)


@pytest.mark.parametrize("rule", RULES)
def test_every_rule_loads_without_trust(rule, reloaded):
    model = FusionClassifier([GaussianNB(), DecisionTreeClassifier()], rule, cv=2).fit(X, y)
    assert_same(model, reloaded(model), X)


def test_plain_values_come_back_as_they_were(reloaded):
    values = {
        "keys": {1: "a", "1": "b", (1, "x"): None, 2.5: [], np.int64(7): {"dict": ["list"]}},
        "others": [{3, 1}, frozenset("ab"), b"\0\xff", bytearray(b"a"), 10**30, "\ud800", 1j],
        "types": [
            np.float32(0.1),
            np.str_("é"),
            np.str_(""),
            np.dtype(">i2"),
            np.float64,
            range(2),
        ],
    }
    assert repr(reloaded(values)["keys"]) == repr(values["keys"])
    assert reloaded(values) == values
    for array in (X.T, X[::2, ::2], np.empty((0, 3)), np.array(2), np.array([[None, "a"]])):
        loaded = reloaded(array)
        np.testing.assert_array_equal(loaded, array, strict=True)
        assert loaded.flags.writeable and np.isfortran(loaded) == np.isfortran(array)
    pd.testing.assert_frame_equal(reloaded(TABLE), TABLE)
    assert (reloaded(sparse.csc_array(X)) != X).sum() == 0
    assert reloaded(np.random.default_rng(1)).random() == np.random.default_rng(1).random()


def test_members_keep_their_names(reloaded):
    pool = {1: GaussianNB(), "2": DecisionTreeClassifier(max_depth=1), 0.5: LogisticRegression()}
    model = FusionClassifier(pool, "mean").fit(X, y)
    assert_same(model, loaded := reloaded(model), X)
    assert list(loaded.members_.estimators) == [1, "2", 0.5]


@pytest.mark.parametrize(
    "options",
    [
        {"voting": "hard"},
        {"early_exit": 0.05, "costs": [1, 2, 3]},
        {"metric": make_scorer(lambda y, said: (y == said).mean()), "method": "greedy"},
        {"cv": GroupKFold(3)},
    ],
)
def test_selectors_load_without_trust(options, reloaded):
    pool = [GaussianNB(), DecisionTreeClassifier(max_depth=2), XGBClassifier(n_estimators=2)]
    model = EnsembleSelector(pool, **options)
    model.fit(X, np.array([*"abc"])[y], groups=np.arange(len(y)) % 9)
    assert_same(model, reloaded(model), X)


def test_saving_and_loading_both_name_what_to_trust(tmp_path):
    model, path = FusionClassifier([Mine(), GaussianNB()], "mean").fit(X, y), tmp_path / "m.skops"
    name = f"{Mine.__module__}.Mine"
    assert types_to_trust(model) == [name]
    with pytest.warns(UserWarning, match=rf"trusted=\['{name}'\]"):
        save_model(model, path)
    with pytest.raises(ValueError, match=rf"trusted=\['{name}'\]"):
        load_model(path)
    for trusted in ([name], [Mine]):
        assert_same(model, load_model(path, trusted=trusted), X)


@pytest.mark.parametrize(
    "code, name", [(eval, "builtins.eval"), (lambda X: X + 1, "cloudpickle.loads")]
)
def test_code_loads_only_if_trusted(code, name, tmp_path):
    with pytest.warns(UserWarning, match=name):
        save_model(FunctionTransformer(code), tmp_path / "code.skops")
    with pytest.raises(ValueError, match=name):
        load_model(tmp_path / "code.skops")
    assert callable(load_model(tmp_path / "code.skops", trusted=[name]).func)


def test_other_files_are_refused(tmp_path):
    skops.io.dump({"format": 99, "model": None}, tmp_path / "newer")
    skops.io.dump({"format": 1, "model": FunctionTransformer(eval)}, tmp_path / "old")
    skops.io.dump(GaussianNB(), tmp_path / "skops")
    (tmp_path / "text").write_text("hello")
    ZipFile(tmp_path / "zip", "w").close()
    for name, message in {"newer": "format 99", "old": "builtins.eval"}.items():
        with pytest.raises(ValueError, match=message):
            load_model(tmp_path / name)
    for name in ("skops", "text", "zip"):
        with pytest.raises(ValueError, match="not a coterie model"):
            load_model(tmp_path / name)


def test_the_file_is_json_and_arrays_with_stable_names(tmp_path):
    save_model(EnsembleSelector(RandomSubspacePool(5)).fit(X, y), path := tmp_path / "m.skops")
    archive = ZipFile(path)
    header, model = json.loads(archive.read("header.json")), archive.read("model.json").decode()
    assert header["format"] == 3
    assert archive.namelist() == ["header.json", "model.json", *header["arrays"]]
    assert "coterie:EnsembleSelector" in model
    assert "coterie." not in model


def test_each_of_our_classes_is_found_by_its_stored_name():
    for name in OURS:
        assert name_of(find(f"coterie:{name}")) == f"coterie:{name}"


def test_only_the_kept_members_are_saved(reloaded):
    forest = RandomForestClassifier(60, random_state=0).fit(X[:60], y[:60])
    trees = [DecisionTreeClassifier(random_state=seed, splitter="random") for seed in range(60)]
    frozen = [FrozenEstimator(tree.fit(X[:60], y[:60])) for tree in trees]
    for pool in (FrozenEstimator(forest), frozen, trees, forest):
        model = EnsembleSelector(pool, max_members=3, random_state=0).fit(X[60:], y[60:])
        assert 1 <= sum(type(part).__name__ == "CompiledMember" for part in objects_in(model)) <= 3
        assert not any(type(part).__name__ == "Tree" for part in objects_in(model))
        assert_same(model, loaded := reloaded(model), X)
        assert model.pool is pool
        with pytest.raises(ValueError, match=r"set_params\(pool="):
            loaded.fit(X, y)
        loaded.set_params(pool=pool).fit(X, y)


def test_equal_models_have_equal_bytes():
    def fitted(n_jobs):
        pool = [make_model(name, 0) for name in ("forest", "lightgbm", "knn", "tree")]
        pool[0].set_params(n_estimators=5)
        return FusionClassifier(pool, "blend", cv=2, n_jobs=n_jobs, random_state=0).fit(X, y)

    content = model_bytes(model := fitted(1))
    model.predict(X)
    assert content == model_bytes(model) == model_bytes(fitted(2))
    assert content == model_bytes(pickle.loads(pickle.dumps(model)))


def test_padding_between_a_node_s_fields_is_not_saved():
    nodes = DecisionTreeClassifier().fit(X, y).tree_.__getstate__()["nodes"]
    clean, dirty = (np.frombuffer(bytearray(nodes.view(np.uint8)), nodes.dtype) for _ in "ab")
    dirty.view(np.uint8)[nodes.itemsize - 1 :: nodes.itemsize] ^= 0xFF
    assert (clean == dirty).all()
    assert model_bytes(clean) == model_bytes(dirty)


def test_a_failed_save_leaves_the_old_file(tmp_path):
    save_model(GaussianNB(), path := tmp_path / "m.skops")
    before = path.read_bytes()
    with pytest.raises(ValueError, match="can't be saved"):
        save_model(FunctionTransformer(kw_args={"rows": (row for row in X)}), path)
    (tmp_path / "folder").mkdir()
    with pytest.raises(OSError):
        save_model(GaussianNB(), tmp_path / "folder")
    assert path.read_bytes() == before
    assert {file.name for file in tmp_path.iterdir()} == {"m.skops", "folder"}


def test_loading_imports_only_what_the_model_holds(tmp_path):
    save_model(GaussianNB().fit(X, y), path := tmp_path / "m.skops")
    script = (
        "import sys; from coterie.storage.model_file import load_model; load_model(sys.argv[1]);"
        "print(*{'skops', 'mlflow', 'numba', 'lightgbm', 'sklearn.ensemble'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, path]).strip() == b""
