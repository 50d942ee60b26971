"""Each rule against its definition or an outside implementation."""

import numpy as np
import pytest
from scipy.optimize import minimize, nnls
from scipy.spatial.distance import cdist
from scipy.special import log_softmax, softmax
from sklearn.datasets import make_classification
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import NearestCentroid
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from benchmarks.rivals import deslib
from coterie import FusionClassifier
from coterie.fusion.base import Validation
from coterie.fusion.rules import RULES
from coterie.selection.blending import likelihood

X, Y = make_classification(600, 6, n_informative=4, n_classes=3, random_state=0)
X = StandardScaler().fit(X[200:400]).transform(X)
TREES = [
    DecisionTreeClassifier(max_depth=3, max_features=2, random_state=at).fit(X[:200], Y[:200])
    for at in range(6)
]
SHARES = np.stack([tree.predict_proba(X) for tree in TREES], axis=1)
SAID, HELD, NEW = SHARES.argmax(axis=2), slice(200, 400), slice(400, 600)


def fitted(rule):
    return FusionClassifier(
        [FrozenEstimator(tree) for tree in TREES], rule=rule, random_state=0
    ).fit(X[HELD], Y[HELD])


def fixed(rule, supports):
    return RULES[rule](*np.shape(supports)).apply(np.array([supports], float)).argmax()


def test_fixed_rules():
    supports = [(0.1, 0.5, 0.4), (0, 0, 1), (0.4, 0.3, 0.4), (0.2, 0.7, 0.1), (0.1, 0.8, 0.2)]
    assert [fixed(rule, supports) for rule in ("mean", "median", "min", "max", "product")] == [
        1,
        1,
        2,
        2,
        2,
    ]
    assert fixed("product", [(1e-5, 1 - 1e-5)] * 100 + [(1 - 1e-4, 1e-4)] * 100) == 1
    lopsided = [(0.49, 0.51), (0.49, 0.51), (0.99, 0.01)]
    assert (fixed("majority", lopsided), fixed("mean", lopsided)) == (1, 0)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("rule", ["local_accuracy", "knora_eliminate", "knora_union"])
def test_equals_deslib(rule):
    expected = deslib()[rule](TREES, k=7).fit(X[HELD], Y[HELD]).predict(X[NEW])
    np.testing.assert_array_equal(fitted(rule).predict(X[NEW]), expected)


def test_local_class_accuracy():
    expected = []
    for row, distances in zip(range(400, 600), cdist(X[NEW], X[HELD]), strict=True):
        near = 200 + distances.argsort()[:7]
        assigned = [near[SAID[near, member] == SAID[row, member]] for member in range(6)]
        merits = [
            (Y[own] == SAID[row, member]).sum() / max(len(own), 1)
            for member, own in enumerate(assigned)
        ]
        expected.append(SAID[row, np.argmax(merits)])
    assert fitted("local_class_accuracy").predict(X[NEW]).tolist() == expected


def test_naive_bayes():
    supports = np.ones((200, 3))
    for code in range(3):
        own = SAID[HELD][Y[HELD] == code]
        counts = (own[None] == SAID[NEW, None]).sum(axis=1)
        supports[:, code] = len(own) * ((counts + 1 / 3) / (len(own) + 1)).prod(axis=1)
    np.testing.assert_allclose(
        fitted("naive_bayes").predict_proba(X[NEW]), supports / supports.sum(axis=1, keepdims=True)
    )


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("rule", "model"), [("templates", NearestCentroid()), ("stacking", LogisticRegression())]
)
def test_profile_rules(rule, model):
    profiles = SHARES.reshape(600, -1)
    np.testing.assert_array_equal(
        fitted(rule).predict(X[NEW]), model.fit(profiles[HELD], Y[HELD]).predict(profiles[NEW])
    )


@pytest.mark.parametrize("y", [Y, Y % 2])
def test_stacking_gives_logistic_regressions_probabilities(y):
    shares = SHARES[..., : y.max() + 1]
    rule, profiles = (
        RULES["stacking"](6, y.max() + 1).fit(Validation(shares, y, y.max() + 1)),
        shares.reshape(600, -1),
    )
    expected = LogisticRegression().fit(profiles, y).predict_proba(profiles)
    np.testing.assert_allclose(rule.apply(shares), expected)


def test_single_best_and_clustering_pick_by_accuracy():
    right = SAID[HELD] == Y[HELD, None]
    assert set(fitted("single_best").member_weights(X).argmax(axis=1)) == {
        right.sum(axis=0).argmax()
    }
    model = fitted("clustering")
    clusters = cdist(X[HELD], model.rule_.centres.prototypes).argmin(axis=1)
    assert (model.predict(X[HELD]) == Y[HELD]).sum() == sum(
        right[clusters == at].sum(axis=0).max() for at in range(8)
    )


def test_blend_solves_its_least_squares_problem():
    outputs = np.r_[SHARES[HELD].swapaxes(1, 2).reshape(-1, 6), np.sqrt(3) * np.eye(6)]
    weights, _ = nnls(outputs, np.r_[np.eye(3)[Y[HELD]].ravel(), np.full(6, np.sqrt(3) / 6)])
    np.testing.assert_allclose(
        fitted("blend").member_weights(X[:1])[0], weights / weights.sum(), atol=1e-9
    )


def test_auto_is_the_geometric_mean_of_two_blends_and_stacking():
    least_squares = fitted("blend").member_weights(X[:1])[0]

    def blend(shares):
        logs, size = np.log(shares + fitted("auto").rule_.blend.floors), shares.shape[1]

        def scores(values):
            return log_softmax(values[:size] @ logs + values[size:], axis=1)

        def loss(values):
            ridge = np.r_[np.full(size, likelihood.RIDGE), np.full(3, likelihood.BIAS_RIDGE)]
            return ridge @ values**2 / 2 - scores(values)[HELD][np.arange(200), Y[HELD]].sum()

        bounds = [(0, None)] * size + [(None, None)] * 3
        return scores(minimize(loss, np.zeros(size + 3), bounds=bounds).x)

    profiles = SHARES.reshape(600, -1)
    stacker = LogisticRegression(tol=0.5 / 200).fit(profiles[HELD], Y[HELD])
    stacking = stacker.predict_log_proba(profiles)
    scores = (blend(SHARES) + blend((least_squares @ SHARES)[:, None])) / 4 + stacking / 2
    np.testing.assert_allclose(fitted("auto").predict_proba(X), softmax(scores, axis=1), atol=2e-3)


def test_auto_calibrates_and_learns_what_its_members_confuse():
    rng = np.random.default_rng(0)
    truth = rng.integers(3, size=2000)
    said = np.where(rng.random((2000, 3)) < 0.7, truth[:, None], rng.integers(3, size=(2000, 3)))
    said[:, 0] = (truth + 1) % 3  # always wrong, and yet the most telling
    shares = np.eye(3)[said]
    for members, least in ((shares, 0.95), (shares[:, 1:], 0.75)):
        rule = RULES["auto"](*members.shape[1:]).fit(Validation(members[:1000], truth[:1000], 3))
        fused = rule.apply(members[1000:])
        accuracy = (fused.argmax(axis=1) == truth[1000:]).mean()
        assert accuracy > least
        assert fused.max(axis=1).mean() == pytest.approx(accuracy, abs=0.2 if least > 0.9 else 0.04)


def test_shrunk_stabilizer_gives_no_share_for_memorising_noise():
    rng = np.random.default_rng(0)
    shares = np.eye(2)[rng.integers(2, size=(400, 5))]
    validation = Validation(
        shares,
        rng.integers(2, size=400),
        2,
        points=rng.normal(size=(400, 3)),
        instability=rng.random((400, 5)),
    )
    rule = RULES["shrunk_stabilizer"](5, 2).fit(validation)
    weights = rule.weights_at(validation.points)
    # Judged on its own objects, the stabilizer would be nearly always right, and take all weight.
    assert (
        np.einsum("sm,smc->sc", weights, shares).argmax(axis=1) == validation.truth
    ).mean() < 0.75
