"""The features of a table: what they hold, and that none gives a row's class away."""

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from coterie.tables.features import PARTS, FeatureEncoder
from coterie.tables.inputs import MemberInputs

ROWS = 2000
KINDS = {"shop": "category", "zip": "code", "seen": "date", "memo": "text", "age": "mixed"}


def table(seed=0):
    rng = np.random.default_rng(seed)
    words = np.array([f"w{chr(97 + at % 26)}{chr(97 + at // 26)}" for at in range(300)])
    columns = {
        "shop": [f"S{at}" for at in rng.integers(200, size=ROWS)],
        "zip": rng.integers(100, size=ROWS) * 37.0,
        "seen": 1.6e9 + rng.integers(2000, size=ROWS) * 43_200.0,
        "memo": [" ".join(text) for text in rng.choice(words, (ROWS, 5))],
        "age": rng.choice([*map(str, range(20)), ">20"], ROWS),
    }
    return pd.DataFrame(columns)


def random_classes(values, seed=0):
    """Each distinct value has a class of its own."""
    codes = pd.factorize(values)[0]
    return np.random.default_rng(seed).integers(2, size=codes.max() + 1)[codes]


def best_auc(features, y):
    numbers = features.select_dtypes("float32").fillna(0)
    return max(0.5 + abs(roc_auc_score(y, column) - 0.5) for _, column in numbers.items())


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("order", [np.array, np.sort])
def test_training_rows_of_noise_say_nothing_of_their_classes(order, seed):
    y = order(np.random.default_rng(seed + 9).integers(2, size=ROWS))
    assert best_auc(FeatureEncoder(KINDS).fit_transform(table(seed), y), y) < 0.56


@pytest.mark.parametrize("name", KINDS)
def test_each_kind_carries_its_signal_to_new_rows(name):
    X = table()
    y = X["memo"].str.contains(r"w[a-d]").to_numpy() if name == "memo" else random_classes(X[name])
    encoder = FeatureEncoder({name: KINDS[name]}).fit(X[:1600], y[:1600])
    assert best_auc(encoder.transform(X[1600:]), y[1600:]) > 0.85


def test_a_pair_of_columns_is_found():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({name: rng.choice(list("abcdefgh"), ROWS) for name in "uvw"})
    encoder = FeatureEncoder(dict.fromkeys(X, "category")).fit(X, random_classes(X["u"] + X["w"]))
    assert [pair[:2] for pair in encoder.pairs_] == [(0, 2)]


def test_a_smooth_number_is_not_looked_up_as_a_code():
    X = table()
    y = np.random.default_rng(1).random(ROWS) < X["zip"] / X["zip"].max()
    assert FeatureEncoder({"zip": "code"}).fit(X, y).categories_ == []


def test_a_row_is_not_encoded_from_its_own_group():
    X = table()
    y, groups = random_classes(X["shop"]), pd.factorize(X["shop"])[0]
    encoder = FeatureEncoder({"shop": "category"})
    assert best_auc(encoder.fit_transform(X, y), y) > 0.99
    assert best_auc(encoder.fit_transform(X, y, groups=groups), y) == 0.5


def test_a_row_is_encoded_from_earlier_rows_only():
    X = pd.DataFrame({"shop": [f"S{at // 40}" for at in range(ROWS)]})
    features = FeatureEncoder({"shop": "category"}).fit_transform(
        X, random_classes(X["shop"]), times=np.arange(ROWS)
    )
    assert not features.filter(like="statistic")[::40].to_numpy().any()


def test_one_pass_through_the_seasons_is_not_carried_into_the_future():
    X = pd.DataFrame({"seen": 1.6e9 + np.arange(400) * 86_400.0})
    encoder = FeatureEncoder({"seen": "date"}).fit(X, np.arange(400) % 2, times=X["seen"].array)
    assert [part for _, part in encoder.numbers_] == ["days", "weekday", "day of month"]


def test_weights_move_a_value_s_rate():
    X = pd.DataFrame({"shop": [f"S{at % 20}" for at in range(ROWS)]})
    y = np.arange(ROWS) // 20 % 2
    weights = np.where((X["shop"] == "S3") & (y == 1), 9.0, 1.0)
    rates = FeatureEncoder({"shop": "category"}).fit(X, y, weights).transform(X[:20]).iloc[:, -1]
    assert rates.argmax() == 3
    assert rates[3] > 0.25


@pytest.mark.parametrize("predicts", [False, True])
def test_rare_values_and_words_are_stored_only_if_they_predict(predicts):
    people = np.arange(ROWS) // 3
    X = pd.DataFrame(
        {"email": [f"p{at}" for at in people], "memo": [f"dear p{at}" for at in people]}
    )
    y = random_classes(people if predicts else np.arange(ROWS))
    encoder = FeatureEncoder({"email": "category", "memo": "text"}).fit(X, y)
    assert bool(encoder.categories_[0][2].codes_) == bool(encoder.texts_) == predicts


def test_a_row_gets_the_same_features_alone():
    X = table().mask(np.random.default_rng(0).random((ROWS, 5)) < 0.1)
    y = random_classes(X["zip"].fillna(0)) | X["memo"].str.contains("wa").to_numpy()
    encoder = FeatureEncoder(KINDS).fit(X[50:], y[50:])
    alone = pd.concat([encoder.transform(X[at : at + 1]) for at in range(50)], ignore_index=True)
    pd.testing.assert_frame_equal(alone, encoder.transform(X[:50]))


def test_the_calendar_agrees_with_pandas():
    seconds = np.random.default_rng(0).integers(-2 * 10**9, 4 * 10**9, 20_000).astype(float)
    dates = pd.to_datetime(seconds, unit="s")
    expected = {
        "hour": dates.hour,
        "weekday": dates.day_of_week,
        "day of month": dates.day - 1,
        "month": dates.month - 1,
        "day of year": dates.day_of_year - 1 + (~dates.is_leap_year & (dates.month > 2)),
    }
    for part, values in expected.items():
        np.testing.assert_array_equal(PARTS[part](seconds), values, part)


def test_text_is_weighted_as_scikit_learn_weights_it():
    X = table()
    ((_, scorer),) = FeatureEncoder({"memo": "text"}).fit(X, X["memo"].str.contains("wa")).texts_

    def terms(text):
        words = text.split()
        pairs = map(" ".join, zip(words, words[1:], strict=False))  # noqa: RUF007
        return [*words, *pairs, *(f"{w[:4]}-" for w in words), *(f"-{w[-3:]}" for w in words)]

    tfidf = TfidfVectorizer(analyzer=terms, vocabulary=list(scorer.terms_), sublinear_tf=True)
    expected = tfidf.fit_transform(X["memo"]) @ scorer.coefficients_
    np.testing.assert_allclose(scorer.transform([*X["memo"].str.upper()]), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Don't pay $12!", ["don", "'", "t", "pay", "$", "12", "!"]),
        ("नमस्ते  café\n", ["नमस्ते", "café"]),
        ("東京へ go", ["東", "京", "へ", "go"]),
    ],
)
def test_the_words_of_any_script(text, words):
    X = pd.DataFrame({"memo": [text, None] * 30})
    ((_, scorer),) = FeatureEncoder({"memo": "text"}).fit(X, np.arange(60) % 2).texts_
    assert [term for term in scorer.terms_ if not {*term} & {*" -"}] == words


@pytest.mark.parametrize("max_values", [12, None])
def test_inputs_agree_with_scikit_learn(max_values):
    rng = np.random.default_rng(0)
    numbers, codes = rng.normal(5, 2, ROWS).astype("float32"), rng.integers(1, 6, ROWS, "int32")
    X = pd.DataFrame({"number": numbers, "code": codes})
    matrix = MemberInputs(0, max_values).fit_transform(X)
    hot = OneHotEncoder(sparse_output=False).fit_transform(X[["code"]])
    expected = np.c_[StandardScaler().fit_transform(X[["number"]]), hot]
    np.testing.assert_allclose(matrix if max_values else matrix.toarray(), expected, atol=1e-4)


def test_a_gap_is_flagged_or_kept():
    X = pd.DataFrame({"number": np.float32([1, np.nan, 3])})
    assert MemberInputs(0.5).fit_transform(X).round(3).tolist() == [[-1, 0], [0, 1], [1, 0]]
    np.testing.assert_array_equal(MemberInputs().fit_transform(X), X)
