"""Fitted classifiers as expressions for their probabilities."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import logit

from coterie.core import Array
from coterie.predictor import boosters
from coterie.predictor.expressions import (
    Expression,
    NotCompilable,
    both_classes,
    hstack,
    logistic,
    probabilities_from,
    softmax,
    sum_of_trees,
)
from coterie.predictor.transformers import finite, gives_sparse, library_name, transformed
from coterie.predictor.trees import Nodes, Trees, single_precision

_SPLIT_BY_BITS = 1  # among the `split_kind` of scikit-learn's trees


def probabilities(classifier: Any, x: Expression) -> Expression:
    """What `predict_proba` makes of x, or the label as a one-hot vote if there is no such method.

    Compiled members and ensembles describe themselves, in a method `as_expression`. Raises
    `NotCompilable` for a classifier that can't be described.
    """
    if hasattr(classifier, "as_expression"):
        return classifier.as_expression(x)
    if (name := library_name(classifier)) not in _IMPORTERS:
        raise NotCompilable(f"{type(classifier).__name__} is not supported")
    return _IMPORTERS[name](classifier, x)


def vote_for_largest(scores: Expression) -> Expression:
    """One-hot. The first class wins a tie."""
    return scores.argmax(axis=1) == np.arange(scores.width)


def on_columns(answers: Expression, positions: Array, width: int) -> Expression:
    """The answers at these positions of `width` columns, with zeros in the others."""
    sources = np.full(width, answers.width)
    sources[positions] = np.arange(answers.width)
    return answers[:, sources] if width == answers.width else hstack([answers, 0])[:, sources]


def _pipeline(pipeline: Any, x: Any) -> Expression:
    *transformers, classifier = (step for _, step in pipeline.steps)
    for transformer in transformers:
        x = transformed(transformer, x)
    if library_name(classifier).startswith("xgboost.") and any(map(gives_sparse, transformers)):
        x = np.where(x == 0, np.nan, x)  # it takes what a sparse matrix leaves out for missing
    return probabilities(classifier, x)


def _nodes(tree: Any, values: Array, output: int = 0) -> Nodes:
    """Of a tree that rounds its input to float32."""
    has_set = tree.split_kind > 0
    children = np.array([tree.children_left, tree.children_right])
    left, right = np.where(has_set, children[::-1], children)  # its sets go left, and ours right
    missing_right = (tree.missing_go_to_left > 0) == has_set
    thresholds = single_precision(tree.threshold)
    categories = {at: _categories_going_left(tree, at) for at in np.flatnonzero(has_set).tolist()}
    return Nodes(left, right, tree.feature, thresholds, missing_right, values, categories, output)


def _categories_going_left(tree: Any, node: int) -> Array:
    bits = tree._left_cat_bitset[node]
    if tree.split_kind[node] == _SPLIT_BY_BITS:
        return np.flatnonzero(np.unpackbits(bits.copy().view(np.uint8), bitorder="little"))
    # A random split holds only a seed. Its side for a category is a bit of the hash "lowbias32".
    hashes = bits[0] ^ np.arange(tree._n_categories[tree.feature[node]], dtype=np.uint32)
    for shift, factor in (16, 0x7FEB352D), (15, 0x846CA68B), (16, 1):
        hashes = (hashes ^ hashes >> shift) * np.uint32(factor)
    return np.flatnonzero(hashes & 1)


def _checked_for_trees(x: Expression, model: Any) -> Expression:
    return finite(x, model, model.__sklearn_tags__().input_tags.allow_nan, np.float32)


def _forest(model: Any, x: Expression) -> Expression:
    if model.n_outputs_ > 1:
        raise NotCompilable("it has several outputs")
    if model.is_categorical_ is not None:  # its encoder puts those columns first
        order = np.argsort(~model.is_categorical_, kind="stable")
        x = transformed(model._preprocessor, x)[:, order.argsort()]
    members = [member.tree_ for member in getattr(model, "estimators_", [model])]
    classes = slice(1 if len(model.classes_) == 2 else 0, None)  # of two, one is enough
    trees = Trees.of([_nodes(tree, tree.value[:, 0, classes]) for tree in members])
    mean = sum_of_trees(_checked_for_trees(x, model), trees) / len(members)
    return both_classes(mean) if len(model.classes_) == 2 else mean


def _gradient_boosting(model: Any, x: Expression) -> Expression:
    if model.init not in (None, "zero"):
        raise NotCompilable("it starts from another model")
    scale = 2 if model.loss == "exponential" else 1
    trees = [
        _nodes(member.tree_, member.tree_.value[:, 0, 0] * model.learning_rate * scale, output)
        for (_, output), member in np.ndenumerate(model.estimators_)
    ]
    scores = sum_of_trees(_checked_for_trees(x, model), Trees.of(trees))
    if model.init is None:
        prior = model.init_.class_prior_.clip(eps := np.finfo(float).eps, 1 - eps)
        scores = scores + (logit(prior[1]) if scores.width == 1 else np.log(prior))
    return probabilities_from(scores)


def _histogram_boosting(model: Any, x: Expression) -> Expression:
    x = transformed(model._preprocessor, x)  # which makes unseen categories missing
    trees = [
        _histogram_nodes(tree, output)
        for iteration in model._predictors
        for output, tree in enumerate(iteration)
    ]
    return probabilities_from(sum_of_trees(x, Trees.of(trees)) + model._baseline_prediction)


def _histogram_nodes(tree: Any, output: int) -> Nodes:
    nodes, is_leaf = tree.nodes, tree.nodes["is_leaf"] > 0
    has_set = (nodes["is_categorical"] > 0) & ~is_leaf
    bits = np.unpackbits(tree.raw_left_cat_bitsets.view(np.uint8), axis=1, bitorder="little")
    children = np.array([nodes["left"], nodes["right"]], int)
    left, right = np.where(is_leaf, -1, np.where(has_set, children[::-1], children))  # sets go left
    return Nodes(
        left=left,
        right=right,
        features=nodes["feature_idx"],
        thresholds=nodes["num_threshold"],
        missing_right=(nodes["missing_go_to_left"] > 0) == has_set,
        values=nodes["value"],
        categories={
            at: np.flatnonzero(bits[nodes["bitset_idx"][at]])
            for at in np.flatnonzero(has_set).tolist()
        },
        output=output,
    )


def _ada_boost(model: Any, x: Expression) -> Expression:
    n_classes, trees = model.n_classes_, []
    weights = model.estimator_weights_ / model.estimator_weights_.sum()
    for member, weight in zip(model.estimators_, weights, strict=False):  # it may stop early
        if _IMPORTERS.get(library_name(member)) is not _forest or not hasattr(member, "tree_"):
            raise NotCompilable("it boosts other models than trees")
        votes = member.classes_[member.tree_.value[:, 0].argmax(axis=1), None] == model.classes_
        trees.append(_nodes(member.tree_, np.where(votes, weight, -weight / (n_classes - 1))))
    return softmax(sum_of_trees(finite(x, model), Trees.of(trees)) / (n_classes - 1))


def _bagging(model: Any, x: Expression) -> Expression:
    total: Any = 0
    for member, features in zip(model.estimators_, model.estimators_features_, strict=True):
        answers = probabilities(member, x[:, features])
        total = total + on_columns(answers, member.classes_.astype(int), model.n_classes_)
    return total / len(model.estimators_)


def _linear_scores(model: Any, x: Expression) -> Expression:
    coefficients = model.coef_.toarray() if hasattr(model.coef_, "toarray") else model.coef_
    return finite(x, model) @ np.atleast_2d(coefficients).T + model.intercept_


def _multinomial(model: Any, x: Expression) -> Expression:
    return probabilities_from(_linear_scores(model, x))


def _one_against_the_rest(model: Any, x: Expression) -> Expression:
    scores = _linear_scores(model, x)
    if not hasattr(model, "predict_proba"):
        return both_classes(scores > 0) if scores.width == 1 else vote_for_largest(scores)
    each = logistic(scores) if model.loss == "log_loss" else (np.clip(scores, -1, 1) + 1) / 2
    if each.width == 1:
        return both_classes(each)
    return np.where((total := each.sum(axis=1)) == 0, 1 / each.width, each / total)


_ACTIVATIONS: dict[str, Callable[[Any], Any]] = {
    "identity": lambda x: x,
    "logistic": logistic,
    "relu": lambda x: np.maximum(x, 0),
    "tanh": np.tanh,
}


def _perceptron(model: Any, x: Expression) -> Expression:
    x = finite(x, model)
    for weights, biases in zip(model.coefs_[:-1], model.intercepts_, strict=False):
        x = _ACTIVATIONS[model.activation](x @ weights + biases)
    return probabilities_from(x @ model.coefs_[-1] + model.intercepts_[-1])


def _gaussian_bayes(model: Any, x: Expression) -> Expression:
    x, scores = finite(x, model), []
    for prior, means, variances in zip(model.class_prior_, model.theta_, model.var_, strict=True):
        distances = (np.square(x - means) / variances).sum(axis=1)
        scores.append(np.log(prior) - (np.log(2 * np.pi * variances).sum() + distances) / 2)
    return softmax(hstack(scores))


def _pairwise_svm(model: Any, x: Expression) -> Expression:
    vectors, n_classes = model.vectors_, len(model.classes_)
    terms = hstack([finite(x, model), (x * x).sum(axis=1), 1])  # of each squared distance
    factors = np.vstack([-2 * vectors.T, np.ones(len(vectors)), (vectors**2).sum(axis=1)])
    kernels = np.exp(terms @ (-model.gamma_ * factors))
    first, second = np.triu_indices(n_classes, 1)
    owners = np.searchsorted(model.starts_, np.arange(len(vectors)), "right")[:, None]
    duals = model.duals_[second - 1].T * (owners == first) + model.duals_[first].T * (
        owners == second
    )
    odds = np.exp(np.clip(model.sharpness * (kernels @ duals + model.intercepts_), -50, 50))
    supports = 1 / (1 + hstack([1 / odds, odds]) @ np.eye(n_classes)[[*first, *second]])
    return supports / supports.sum(axis=1)


def _quadratic_discriminant(model: Any, x: Expression) -> Expression:
    x, scores = finite(x, model), []
    for prior, mean, covariance in zip(
        model.log_priors_, model.means_, model.covariances_, strict=True
    ):
        variances, axes = np.linalg.eigh(covariance)
        distances = np.square((x - mean) @ (axes / np.sqrt(variances))).sum(axis=1)
        scores.append(prior - (np.log(variances).sum() + distances) / 2)
    return softmax(hstack(scores))


def _inside(attribute: str) -> Callable[[Any, Expression], Expression]:
    """The importer of a wrapper that only passes the rows on."""
    return lambda wrapper, x: probabilities(getattr(wrapper, attribute), x)


_IMPORTERS: dict[str, Callable[[Any, Expression], Expression]] = {
    "coterie.BoosterClassifier": _inside("booster"),
    "coterie.Coded": _inside("estimator_"),
    "coterie.PairwiseSVM": _pairwise_svm,
    "coterie.QuadraticDiscriminant": _quadratic_discriminant,
    "coterie.StoppedBooster": _inside("booster_"),
    "coterie.StoppedNetwork": _inside("network_"),
    "coterie.StudyModel": _pipeline,
    "coterie.Subspace": lambda model, x: probabilities(model.estimator_, x[:, model.columns]),
    "lightgbm.Booster": boosters.lightgbm_booster,
    "lightgbm.LGBMClassifier": boosters.lightgbm_classifier,
    "sklearn.AdaBoostClassifier": _ada_boost,
    "sklearn.BaggingClassifier": _bagging,
    "sklearn.DecisionTreeClassifier": _forest,
    "sklearn.ExtraTreeClassifier": _forest,
    "sklearn.ExtraTreesClassifier": _forest,
    "sklearn.FrozenEstimator": _inside("estimator"),
    "sklearn.GaussianNB": _gaussian_bayes,
    "sklearn.GradientBoostingClassifier": _gradient_boosting,
    "sklearn.GridSearchCV": _inside("best_estimator_"),
    "sklearn.HistGradientBoostingClassifier": _histogram_boosting,
    "sklearn.LinearDiscriminantAnalysis": _multinomial,
    "sklearn.LinearSVC": _one_against_the_rest,
    "sklearn.LogisticRegression": _multinomial,
    "sklearn.LogisticRegressionCV": _multinomial,
    "sklearn.MLPClassifier": _perceptron,
    "sklearn.Perceptron": _one_against_the_rest,
    "sklearn.Pipeline": _pipeline,
    "sklearn.RandomForestClassifier": _forest,
    "sklearn.RandomizedSearchCV": _inside("best_estimator_"),
    "sklearn.RidgeClassifier": _one_against_the_rest,
    "sklearn.RidgeClassifierCV": _one_against_the_rest,
    "sklearn.SGDClassifier": _one_against_the_rest,
    "xgboost.Booster": boosters.xgboost_booster,
    "xgboost.XGBClassifier": boosters.xgboost_classifier,
    "xgboost.XGBRFClassifier": boosters.xgboost_classifier,
}
