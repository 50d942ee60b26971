"""The compiled predictor as users meet it: in fitted, saved and exported ensembles."""

import json
import os
import pickle
import subprocess
import sys
from copy import copy
from dataclasses import replace

import numpy as np
import onnx
import pandas as pd
import pytest
from helpers import coterie, run_study
from predictor import zoo
from predictor.test_onnx import run
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.frozen import FrozenEstimator
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from coterie import (
    EnsembleSelector,
    FusionClassifier,
    RandomSubspacePool,
    export_onnx,
    load_model,
    save_model,
)
from coterie.members.members import Members
from coterie.models.catalogue import MODELS, make_model
from coterie.models.imported import for_table
from coterie.models.portfolio import behind_dense_inputs, portfolio
from coterie.selection.combiners import mean
from coterie.storage.packing import pack
from coterie.tables.features import FeatureEncoder

pytestmark = pytest.mark.filterwarnings("ignore")

NAMES = ["relu", "target-means", "one-hot-rare", "xgboost-sparse", "tanh"]
SETTINGS = {
    "blend": {"metric": "log_loss"},
    "blend with exits": {"metric": "log_loss", "early_exit": 0.05},
    "mean with exits": {"method": "greedy", "early_exit": 0.05},
    "vote": {"method": "ranked", "voting": "hard"},
    "vote with exits": {"method": "ranked", "voting": "hard", "early_exit": 0.05},
    "blend of votes": {"method": "blend", "voting": "hard"},
    "threshold": {"metric": "balanced_accuracy"},
}


def pool_of(names, n_classes):
    return {name: FrozenEstimator(zoo.fitted(name, n_classes)[0]) for name in names}


def uncompiled(model):
    plain = copy(model)
    plain.members_ = Members(model.members_.estimators, model.classes_)
    return plain


def ensemble_of(members, X):
    """The mean of all the members, so that none is left out."""
    trained = Members.of(members, [0, 1]).compile(X)
    return EnsembleSelector.of(trained, mean(np.ones(len(members)), 2))


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("settings", SETTINGS.values(), ids=SETTINGS)
def test_an_ensemble_answers_as_its_members_do(settings, n_classes, tmp_path):
    X, y = zoo.table(5, n_classes)
    model = EnsembleSelector(pool_of(NAMES, n_classes), random_state=0, **settings).fit(X, y)
    X, plain = zoo.table(6, n_classes, n_shops=45)[0], uncompiled(model)
    export_onnx(model, tmp_path / "model.onnx")
    ours = model.predict(X), model.predict_proba(X)
    assert model._compiled() is not None
    for labels, probabilities in ours, run(onnx.load(tmp_path / "model.onnx"), X):
        np.testing.assert_allclose(probabilities, plain.predict_proba(X), 0, 1e-5)
        np.testing.assert_array_equal(labels, plain.predict(X))


def test_a_decision_is_compiled_too():
    X, y = zoo.table(5, 2)
    model = EnsembleSelector(pool_of(NAMES, 2), decision={"miss_cost": 10}).fit(X, y)
    assert (model.predict(X) != model.predict_proba(X).argmax(axis=1)).any()
    np.testing.assert_array_equal(model.predict(X), model.decide(model.predict_proba(X)))


@pytest.fixture(scope="module")
def mixed():
    X, y = zoo.table(2, 2)
    neighbours = zoo.encoded(zoo.one_hot(), KNeighborsClassifier()).fit(X, y)
    pool = pool_of(NAMES[:2], 2) | {"near": FrozenEstimator(neighbours)}
    return FusionClassifier(pool, "mean").fit(X, y), X


def test_other_members_are_asked_in_the_same_ensemble(mixed):
    model, X = mixed
    expected = np.mean([member.predict_proba(X) for member in model.estimators_], axis=0)
    assert list(model.members_.compiled) == NAMES[:2]
    np.testing.assert_allclose(model.predict_proba(X), expected, 0, 1e-9)


def test_printing_names_the_members_that_are_not_compiled(mixed):
    last_line = str(mixed[0]).splitlines()[-1]
    assert last_line == "Not compiled: member 'near', as KNeighborsClassifier is not supported."


def test_rows_may_be_dicts_whichever_members_are_compiled(mixed):
    model, X = mixed
    records = json.loads(X[:40].to_json(orient="records", double_precision=15))
    for each in model, EnsembleSelector(pool_of(NAMES, 2)).fit(*zoo.table(5, 2)):
        expected = each.predict_proba(X[:40])
        np.testing.assert_allclose(each.predict_proba(records), expected, 0, 1e-7)
        np.testing.assert_allclose(
            [each.predict_proba(row)[0] for row in records], expected, 0, 1e-7
        )


def test_a_member_whose_compiled_answers_differ_is_asked_itself():
    X, y = zoo.table(0, 2)
    X = zoo.as_form(X, "complete")
    member = zoo.logistic().fit(X, y)
    member.decision_function = lambda X: X[:, 0].copy()
    model = EnsembleSelector.of(Members.of({"odd": member}, [0, 1]).compile(X), mean([1], 2))
    np.testing.assert_array_equal(model.predict_proba(X), member.predict_proba(X))
    assert "compiled answers differ" in str(model)


def test_a_member_may_know_only_some_classes_and_columns():
    X, y = zoo.table(0, 4)
    X, known = X[zoo.NUMBERS].fillna(0), y != 1
    member = zoo.logistic().fit(X.loc[known, ["sparse", "normal"]], y[known])
    members = Members.of({"some": member}, np.arange(4))
    compiled = members.compile(X)
    assert compiled.compiled
    np.testing.assert_allclose(compiled.probabilities(X), members.probabilities(X), 0, 1e-12)


def test_an_ensemble_that_has_predicted_can_be_pickled():
    X = zoo.table(0, 2)[0]
    model = ensemble_of(pool_of(NAMES, 2), X)
    expected = model.predict_proba(X)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(X), expected)


def in_a_new_process(code, without, folder):
    """Run code where some packages can't be imported."""
    blocked = f"import sys; sys.modules.update(dict.fromkeys({without}))\n"
    subprocess.run([sys.executable, "-c", blocked + code], cwd=folder, env=os.environ, check=True)


def test_a_saved_model_predicts_without_its_members_libraries(tmp_path):
    X = zoo.table(0, 2)[0]
    model = ensemble_of(pool_of(NAMES, 2), X)
    save_model(model, tmp_path / "model.skops")
    X.to_pickle(tmp_path / "X.pickle")
    code = """import coterie, numpy, pandas
model = coterie.load_model("model.skops")
numpy.save("answers.npy", model.predict_proba(pandas.read_pickle("X.pickle")))"""
    in_a_new_process(code, ["lightgbm", "xgboost"], tmp_path)
    np.testing.assert_array_equal(np.load(tmp_path / "answers.npy"), model.predict_proba(X))


def test_a_saved_model_holds_nothing_of_scikit_learn():
    model = EnsembleSelector(pool_of(NAMES, 2)).fit(*zoo.table(5, 2))
    assert not [name for name in pack(model).names if name.startswith("sklearn")]


def test_a_saved_models_members_can_be_a_pool_again(tmp_path):
    X, y = zoo.table(5, 2)
    save_model(ensemble_of(pool_of(NAMES, 2), X), tmp_path / "model.skops")
    again = EnsembleSelector(FrozenEstimator(load_model(tmp_path / "model.skops")))
    expected = EnsembleSelector(pool_of(NAMES, 2)).fit(X, y).predict_proba(X)
    np.testing.assert_allclose(again.fit(X[X.columns[::-1]], y).predict_proba(X), expected, 0, 1e-5)
    assert not again.members_.not_compiled


def test_a_file_with_damaged_trees_is_refused(tmp_path):
    member, X = zoo.fitted("lightgbm", 2)
    model = ensemble_of({"trees": member}, X)
    (part,) = [
        p for p in zoo.in_order([model.members_.compiled["trees"].expression]) if p.op == "trees"
    ]
    part.data = replace(part.data, features=part.data.features + 6 * (part.data.features >= 0))
    with pytest.raises(ValueError, match="don't fit together"):
        save_model(model, tmp_path / "model.skops")
        load_model(tmp_path / "model.skops")


def test_a_member_that_cannot_be_exported_is_named(mixed, tmp_path):
    model = ensemble_of(mixed[0].members_.estimators, mixed[1])
    with pytest.raises(ValueError, match=r"member 'near'.*Fit again without it"):
        export_onnx(model, tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


def test_a_pipeline_of_arrays_is_exported_with_its_steps(tmp_path):
    X, y = zoo.table(0, 3)
    X, y = zoo.as_form(X, "complete"), np.array(["a", "b", "c"])[y]
    selector = EnsembleSelector([zoo.lightgbm(), zoo.logistic()], cv=2, random_state=0)
    model = make_pipeline(StandardScaler(), selector).fit(X, y)
    export_onnx(model, tmp_path / "model.onnx")
    graph = onnx.load(tmp_path / "model.onnx")
    assert [tensor.name for tensor in graph.graph.input] == ["X"]
    assert json.loads(graph.metadata_props[0].value) == ["a", "b", "c"]
    labels, probabilities = run(graph, X)
    np.testing.assert_allclose(probabilities, model.predict_proba(X), 0, 1e-9)
    np.testing.assert_array_equal(labels, model.predict(X))


def business_table(seed, n_rows=900):
    """As written in a file: codes, dates, money, units, bounds, other spellings and gaps."""
    rng = np.random.default_rng(seed)
    shop, hours, price = (
        rng.integers(30, size=n_rows),
        rng.integers(1, 40, n_rows),
        rng.gamma(2, 900, n_rows),
    )
    when = pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(10**8, size=n_rows), "s")
    plan, age = rng.integers(4, size=n_rows), rng.integers(25, size=n_rows)
    signal = shop % 3 + hours / 15 + price / 1500 + (when.weekday > 4) + (plan == 2) + age / 10
    table = pd.DataFrame(
        {
            "shop_id": [f"{1000 + 7 * number}" for number in shop],
            "when": when.astype(str),
            "plan": np.array(["basic", "BASIC", "pro", " team"])[plan],
            "price": [f"${value:,.2f}" for value in price],
            "wait": [f"{value}h" if value % 2 else f"{value * 60} min" for value in hours],
            "age": [str(value) if value < 20 else ">20" for value in age],
            "score": rng.normal(size=n_rows).round(3).astype(str),
        }
    )
    table = table.mask(rng.random(table.shape) < 0.05, "NA")
    return table.assign(y=np.where(signal + rng.normal(size=n_rows) > 5.5, "yes", "no"))


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("business")
    run_study(business_table(0), folder)
    return folder


def test_a_studys_model_reads_cells_as_its_schema_does(study):
    model, X = load_model(study / "out/model.skops"), business_table(1, 200)
    expected = model[-1].predict_proba(model[0].transform(X))
    assert not model[-1].members_.not_compiled
    np.testing.assert_array_equal(model.predict_proba(X), expected)
    np.testing.assert_array_equal(model.predict_proba(X.to_dict("records")), expected)
    np.testing.assert_array_equal(model.predict_proba(X.rename(columns=str.upper)), expected)


def test_an_exported_study_runs_without_coterie(study):
    coterie("export out model.onnx", study)
    X = business_table(1, 200)
    X.loc[:20, "plan"] = "  Pro  "
    seconds = (pd.to_datetime(X.when, errors="coerce") - pd.Timestamp(0)).dt.total_seconds()
    X.assign(when=seconds).to_pickle(study / "X.pickle")
    code = """import numpy, onnxruntime, pandas
session, X = onnxruntime.InferenceSession("model.onnx"), pandas.read_pickle("X.pickle")
feed = {
    column.name: X[column.name].to_numpy(object)
    if column.type == "tensor(string)"
    else pandas.to_numeric(X[column.name], errors="coerce").to_numpy(float)
    for column in session.get_inputs()
}
numpy.save("answers.npy", session.run(["probabilities"], feed)[0])"""
    in_a_new_process(code, ["coterie"], study)
    expected = load_model(study / "out/model.skops").predict_proba(X)
    np.testing.assert_allclose(np.load(study / "answers.npy"), expected, 0, 1e-5)


def test_free_text_is_predicted_but_not_exported(tmp_path):
    rng = np.random.default_rng(0)
    words = rng.choice(
        [a + b + "e" for a in "bcdfghlmnp" for b in ("ar", "ol", "it", "un", "im", "ak")], (400, 9)
    )
    X = pd.DataFrame({"note": [" ".join(row) for row in words], "size": rng.normal(size=400)})
    run_study(
        X.assign(y=np.isin(words, ["bare", "cole", "dune"]).any(axis=1) ^ (rng.random(400) < 0.1)),
        tmp_path,
    )
    model = load_model(tmp_path / "out/model.skops")
    assert not model[-1].members_.not_compiled
    records, expected = X.to_dict("records"), model.predict_proba(X)
    np.testing.assert_array_equal(model.predict_proba(records[0]), expected[:1])
    np.testing.assert_array_equal(model.predict_proba(records), expected)
    with pytest.raises(ValueError, match="column 'note' is free text"):
        export_onnx(model, tmp_path / "model.onnx")


@pytest.mark.parametrize("n_classes", [2, 4])
def test_every_member_of_our_pools_is_compiled(n_classes):
    X, y = zoo.table(0, n_classes)
    kinds = dict.fromkeys(X, "number") | {"shop": "category", "size": "code"}
    X, features = X.assign(shop=X.shop.astype("str")), FeatureEncoder(kinds)
    pool = behind_dense_inputs({name: make_model(name, 0) for name in MODELS}, features)
    pool |= portfolio(X, y, features, 0)
    for model in zoo.lightgbm(), zoo.xgboost(), zoo.histogram():
        pool[f"user's {type(model).__name__}"] = for_table(model, features)
    trained = {name: clone(member).fit(X, y) for name, member in pool.items()}
    members = Members.of(trained, np.arange(n_classes)).compile(zoo.table(1, n_classes, 200, 45)[0])
    assert not members.not_compiled
    assert pool.keys() - members.compiled.keys() == {"knn"}  # which has a kernel of its own


def test_neighbours_vote_on_a_few_rows_as_on_many():
    X, y = load_digits(return_X_y=True)
    pool = FrozenEstimator(RandomSubspacePool(12, random_state=0).fit(X[:200], y[:200] + 5))
    model = EnsembleSelector(pool, random_state=0).fit(X[200:500], y[200:500] + 5)
    alone = [model.predict_proba(X[at : at + 3]) for at in range(500, 560, 3)]
    assert len(model.names_) > 1
    np.testing.assert_array_equal(np.vstack(alone), model.predict_proba(X[500:560]))
