"""What is particular to each search."""

from itertools import product

import numpy as np
import optuna
import pytest
from helpers import noisy_votes
from hypothesis import given
from hypothesis import strategies as st
from pymoo.util.nds.non_dominated_sorting import NonDominatedSorting

from coterie import Votes, select
from coterie.selection.searches import pareto
from coterie.selection.searches.nsga import shared_fitness
from coterie.selection.searches.operators import Breeder
from coterie.selection.searches.optuna_study import Children, LinearSampler, quiet_optuna
from coterie.selection.searches.problem import Problem

P, Y = noisy_votes(500, 12, 3, error=0.7)


def problem(members, size=16, generations=12):
    votes = Votes(*noisy_votes(200, members, 3, error=0.7))
    return Problem(votes, "cardinality", members, size, generations, 25, np.random.default_rng(0))


@pytest.mark.parametrize("method", ["nsga", "nsga2", "optuna"])
def test_finds_the_front_of_an_exhaustive_search(method):
    scores = Votes(P, Y).score(np.array(list(product([False, True], repeat=12)))[1:])
    points = np.c_[scores.loss, scores.cardinality]
    front = points[NonDominatedSorting().do(points, only_non_dominated_front=True)]
    found = select(
        P,
        Y,
        method=method,
        validation=(P, Y),
        generations=400 if method == "nsga" else 30,
        random_state=0,
    ).candidates
    assert set(zip(1 - found["accuracy"], found["cardinality"], strict=True)) == set(
        map(tuple, front)
    )


@pytest.mark.parametrize("method", ["ga", "stochastic"])
def test_finds_the_most_accurate_ensemble(method):
    best = Votes(P, Y).score(np.array(list(product([False, True], repeat=12)))[1:]).accuracy.max()
    result = select(P, Y, method=method, validation=(P, Y), generations=300, random_state=0)
    assert result.candidates["accuracy"].max() == best


def test_ranked_adds_members_by_accuracy():
    order = np.argsort(-(Y[:, None] == P).sum(axis=0), kind="stable")
    names = select(P, Y, method="ranked", validation=(P, Y)).candidates["names"]
    assert [set(members) for members in names] == [set(order[:size]) for size in range(1, 13)]


def test_greedy_keeps_the_best_prefix():
    # Alone, the first member errs on 20%; with the second, 10%; no third vote gets under 15%.
    first, second = np.full((2, 20), 0.9)
    first[:4], second[:4] = [0.4, 0.4, 0.3, 0.1], [0.95, 0.95, 0.8, 0.2]
    first[4:8], second[4:8] = [0.7, 0.9, 0.9, 0.55], [0.35, 0.15, 0.15, 0.2]
    chances = np.c_[first, second]
    probabilities, y = np.dstack([1 - chances, chances]), np.ones(20, int)
    result = select(
        probabilities, y, method="greedy", rounds=3, validation=(probabilities, y), classes=[0, 1]
    )
    assert result.history.groupby("generation")["accuracy"].max().tolist() == [0.8, 0.9, 0.85]
    assert result.weights.tolist() == [0.5, 0.5]


def test_margin_returns_every_size_and_prefers_members_that_complement():
    y = np.tile([0, 1, 2], 100)
    wrong = np.c_[
        np.tile((np.arange(300) < 45)[:, None], 4), np.arange(300)[:, None] // 60 == [1, 2]
    ]
    predictions = (y[:, None] + wrong) % 3
    result = select(predictions, y, validation=(predictions, y))
    assert result.candidates["cardinality"].tolist() == [1, 2, 3, 4, 5, 6]
    assert result.names == [0, 4, 5]


def test_margin_stops_early_however_large_the_pool():
    result = select(*noisy_votes(500, 600, 4), random_state=0)
    assert 10 < len(result.names) <= 50
    assert len(result.history) <= 100


def test_margin_goes_on_while_members_pay():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=3000)
    weak = y[:, None] ^ (rng.random((3000, 90)) < 0.42)
    assert len(select(weak, y, random_state=0).names) > 70


def test_margin_keeps_one_of_many_copies():
    assert len(select(P[:, [0] * 40], Y, random_state=0).names) == 1


@given(st.lists(st.tuples(st.integers(0, 6), st.integers(0, 6)), min_size=1, max_size=60))
def test_fronts_equal_pymoos(pairs):
    points = np.array(pairs, float)
    _, expected = NonDominatedSorting().do(points, return_rank=True)
    np.testing.assert_array_equal(pareto.ranks(points), expected)
    np.testing.assert_array_equal(
        points[pareto.front(points)], np.unique(points[expected == 0], axis=0)
    )


def test_crowding_distance():
    points = np.array([(5, -1), (6, 0), (9, 1), (0, 2)], float)
    np.testing.assert_allclose(
        pareto.crowding(points, np.zeros(4, int)), [np.inf, 4 / 9 + 2 / 3, np.inf, np.inf]
    )


def test_fitness_is_shared_within_a_front_and_falls_between_fronts():
    fitness = shared_fitness(np.array([(0, 1), (0.25, 0.75), (1, 0), (1, 1)]))
    np.testing.assert_allclose(fitness[:3], [1 / 1.5, 1 / 1.5, 1])
    assert 0 < fitness[3] < fitness[:3].min()


def test_operators_have_their_stated_rates():
    breeder = Breeder(problem(100, size=20_000))
    assert breeder.first_population().mean() == pytest.approx(0.5, abs=0.005)
    parent = np.arange(100) % 2 == 0
    flips = breeder.children(np.tile(parent, (20_000, 1))) != parent
    assert flips.mean() == pytest.approx(0.01, rel=0.03)
    crossed = breeder.children(np.tile([parent, ~parent], (10_000, 1)))[::2] != parent
    assert crossed[:, -1].mean() == pytest.approx(0.8, abs=0.02)
    assert crossed[:, 49].mean() == pytest.approx(0.4, abs=0.02)


def test_optuna_trials_equal_the_plain_samplers():
    children, twins = Children(problem(70)), Children(problem(70))

    class Plain(optuna.samplers.NSGAIISampler):
        def sample_independent(self, study, trial, name, distribution):
            """Only the first population is sampled this way."""
            self.params = children(study, {}, []) if name == "members_from_0" else self.params
            return self.params[name]

    with quiet_optuna():
        samplers = (
            Plain(population_size=16, child_generation_strategy=children),
            LinearSampler(twins),
        )
        studies = [
            optuna.create_study(directions=["minimize"] * 2, sampler=sampler)
            for sampler in samplers
        ]
        for study, strategy in zip(studies, (children, twins), strict=True):
            study.optimize(strategy.objective, 192)
    expected, found = (
        [(trial.params, trial.values) for trial in study.trials] for study in studies
    )
    assert found == expected
    assert len(found) == 192
