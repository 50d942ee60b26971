import numpy as np
import pytest
from sklearn.datasets import load_wine
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.preprocessing import scale
from sklearn.svm import SVC

from coterie.models.catalogue import (
    MODELS,
    PairwiseSVM,
    QuadraticDiscriminant,
    draw_settings,
    make_model,
)

X, Y = load_wine(return_X_y=True)
X = scale(X)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", MODELS)
def test_learns_despite_a_class_of_one_row_and_a_constant_column(name):
    points, y = np.c_[X, np.ones(len(X))], np.r_[7, Y[1:]]
    for settings in ({}, draw_settings(name, np.random.default_rng(0))):
        model = make_model(name, 0, **settings).fit(points[::2], y[::2])
        np.testing.assert_allclose(model.predict_proba(points).sum(axis=1), 1)
        assert model.score(points[1::2], y[1::2]) > 0.7


@pytest.mark.parametrize("y", [Y, Y == 1])
def test_svm_couples_libsvms_margins(y):
    model = PairwiseSVM(sharpness=2).fit(X, y)
    margins = (
        SVC(C=10, gamma=model.gamma_, decision_function_shape="ovo").fit(X, y).decision_function(X)
    )
    if margins.ndim == 1:
        expected = np.c_[np.ones(len(X)), np.exp(2 * margins)]
    else:
        a, b, c = np.exp(2 * margins.T)
        expected = 1 / np.c_[1 + 1 / a + 1 / b, 1 + a + 1 / c, 1 + b + c]
    np.testing.assert_allclose(
        model.predict_proba(X), expected / expected.sum(axis=1, keepdims=True)
    )


def test_discriminant_equals_scikit_learns():
    expected = QuadraticDiscriminantAnalysis(reg_param=0.2).fit(X, Y).predict_proba(X)
    np.testing.assert_allclose(
        QuadraticDiscriminant(0.2).fit(X, Y).predict_proba(X), expected, atol=0.01
    )
