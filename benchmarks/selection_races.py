"""Features, the pool, scoring and the searches beside their rivals, with the results checked."""

import faiss
import numpy as np
import optuna
import rustuna
from PIL import Image
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.algorithms.soo.nonconvex.ga import GA
from pymoo.core.problem import Problem
from pymoo.indicators.hv import HV
from pymoo.operators.crossover.pntx import SinglePointCrossover
from pymoo.operators.mutation.bitflip import BitflipMutation
from pymoo.operators.sampling.rnd import BinaryRandomSampling
from pymoo.optimize import minimize
from sklearn.neighbors import KNeighborsClassifier

import coterie
from benchmarks.race import Race
from benchmarks.rivals import NumpyScorer, autogluon
from coterie.selection.searches.objectives import masks_of

POPULATION = 128


def features(images, kind):
    race = Race(lambda: coterie.digit_features(images, kind))
    race.against(
        "Pillow, enlarging only",
        lambda: [Image.fromarray(own).resize((128, 128), Image.LANCZOS) for own in images],
    )
    return race


def pool(X, y, queries, members, features, neighbours=1, *, fit=True):
    """Fitting is timed too, unless `fit` is off."""
    ours = coterie.RandomSubspacePool(
        members, n_features=features, n_neighbors=neighbours, random_state=0
    ).fit(X, y)
    race = Race(lambda: (ours.fit(X, y) if fit else ours).predict_members(queries))

    def index_of(columns):
        index = faiss.IndexFlatL2(features)
        index.add(X[:, columns].astype(np.float32))
        return index

    def ask_index(index, columns):
        found = y[index.search(queries[:, columns].astype(np.float32), neighbours)[1]]
        return (
            found[:, 0]
            if neighbours == 1
            else np.eye(y.max() + 1)[found].sum(axis=1).argmax(axis=1)
        )

    def rival(name, make, ask):
        made = [make(columns) for columns in ours.subspaces_]
        pairs = list(zip(made, ours.subspaces_, strict=True))
        labels = race.against(
            name, lambda: [ask(make(columns) if fit else own, columns) for own, columns in pairs]
        )
        differing = (np.transpose(labels) != race.result).mean()
        assert differing < 1e-3, f"{name} differs on more than near-ties: {differing}"

    rival("FAISS", index_of, ask_index)
    algorithm = "brute" if features > 15 else "kd_tree"
    rival(
        "scikit-learn",
        lambda columns: KNeighborsClassifier(neighbours, algorithm=algorithm).fit(X[:, columns], y),
        lambda model, columns: model.predict(queries[:, columns]),
    )
    return race


def scoring(votes, y, size, count):
    masks = np.random.default_rng(0).random((count, votes.shape[1])) < size / votes.shape[1]
    masks[~masks.any(axis=1), 0] = True
    ours, rival = coterie.Votes(votes, y), NumpyScorer(votes, y)
    race = Race(lambda: ours.score(masks))
    np.testing.assert_allclose(
        race.against("NumPy", rival.score, masks), race.result[:3], atol=1e-12
    )
    return race


def selecting(sets, method, **options):
    return Race(
        lambda: coterie.select(
            *sets[0], validation=sets[1], method=method, random_state=0, **options
        )
    )


def _points(scorer, masks):
    masks = np.asarray(masks, bool) | (
        ~np.any(masks, axis=1, keepdims=True) & (np.arange(len(masks[0])) == 0)
    )
    sizes, accuracy, *_ = scorer.score(masks)
    return np.column_stack([1 - accuracy, sizes])


def _pymoo(scorer, members, goals, generations, seed=0):
    class Selection(Problem):
        def _evaluate(self, masks, out):
            out["F"] = _points(scorer, masks)[:, :goals]

    algorithm = (NSGA2 if goals == 2 else GA)(
        POPULATION,
        sampling=BinaryRandomSampling(),
        crossover=SinglePointCrossover(prob=0.8),
        mutation=BitflipMutation(prob=1.0, prob_var=1 / members),
        eliminate_duplicates=False,  # its faster setting
    )
    result = minimize(
        Selection(members, goals, vtype=bool), algorithm, ("n_gen", generations), seed=seed
    )
    assert result.algorithm.evaluator.n_eval == POPULATION * generations
    return result.F


def genetic(sets, method, generations, *, with_numpy=False, seeds=0):
    """With `seeds`, the fronts are compared by their mean hypervolume."""
    race, members = selecting(sets, method, generations=generations), sets[0][0].shape[1]
    goals, ours = 1 if method == "ga" else 2, coterie.Votes(*sets[0])
    if with_numpy:
        race.against(
            "pymoo with the NumPy scorer",
            _pymoo,
            NumpyScorer(*sets[0]),
            members,
            goals,
            generations,
        )
    race.against(
        "pymoo with our scorer",
        lambda: _pymoo(coterie.Votes(*sets[0]), members, goals, generations),
    )
    if seeds:
        worst = 1 - ours.score(np.eye(members, dtype=bool)).accuracy.max()
        volume, volumes = HV(ref_point=np.array([worst, members])), []
        for seed in range(seeds):
            front = coterie.select(
                *sets[0],
                validation=sets[1],
                method=method,
                generations=generations,
                random_state=seed,
            )
            volumes.append(
                [
                    volume(_points(ours, front.ensembles)),
                    volume(_pymoo(ours, members, 2, generations, seed)),
                ]
            )
        race.remark = "hypervolume {:.4f}, pymoo's {:.4f}".format(*np.mean(volumes, axis=0))
    return race


def listed(sets, method, generations):
    """A search that doesn't adapt, beside NumPy merely scoring the same ensembles."""
    race = selecting(sets, method, generations=generations)
    history = race.result.history
    scores = race.against(
        "NumPy, scoring only", lambda: NumpyScorer(*sets[0]).score(masks_of(history["members"]))
    )
    np.testing.assert_allclose(scores[1], history["accuracy"])
    return race


def study(sets, generations):
    """The rivals have a parameter per member, and are given our scorer."""
    race, scorer = selecting(sets, "optuna", generations=generations), coterie.Votes(*sets[0])
    names = [f"member{at}" for at in range(scorer.n_members)]
    optuna.logging.set_verbosity(optuna.logging.WARNING)

    def run(library):
        sampler = library.samplers.NSGAIISampler(population_size=POPULATION, seed=0)
        own, points = library.create_study(directions=["minimize"] * 2, sampler=sampler), []
        for _ in range(generations):
            trials = [own.ask() for _ in range(POPULATION)]
            masks = [
                [trial.suggest_categorical(name, [False, True]) for name in names]
                for trial in trials
            ]
            points.append(_points(scorer, masks))
            for trial, values in zip(trials, points[-1].tolist(), strict=True):
                own.tell(trial.number, values)
        return np.concatenate(points)

    found = [
        _points(scorer, race.result.ensembles),
        race.against("stock Optuna", run, optuna),
        race.against("Rustuna", run, rustuna),
    ]
    worst = 1 - scorer.score(np.eye(len(names), dtype=bool)).accuracy.max()
    volumes = map(HV(ref_point=np.array([worst, len(names)])), found)
    race.remark = "hypervolume {:.3f}, stock {:.3f}, Rustuna {:.3f}".format(*volumes)
    return race


def forward(sets, method):
    """Beside AutoGluon's 25 rounds; `margin` finds its front up to 25 members."""
    race = selecting(sets, method, max_members=25)
    answers, y = sets[0]
    shares = answers if answers.ndim == 3 else np.eye(y.max() + 1, dtype=np.float32)[answers]
    (found,) = autogluon([(shares, y, 25)])
    race.rivals["AutoGluon"] = found["seconds"]
    error = 1 - race.result.candidates["accuracy"].max()
    race.remark = f"search error {error:.4f}, AutoGluon's {found['loss']:.4f}"
    return race
