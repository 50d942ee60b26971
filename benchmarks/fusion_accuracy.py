"""Every fusion rule and the rival libraries, on the same members and splits of fifteen tables.

python -m benchmarks.fusion_accuracy TABLES OUT, where TABLES holds UCI tables as ARFF files with
the class last, and letter-recognition.data. OUT caches the members.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Memory
from scipy.stats import wilcoxon
from sklearn.ensemble import StackingClassifier, VotingClassifier
from sklearn.frozen import FrozenEstimator

from benchmarks.rivals import Recorded, autogluon, deslib
from coterie.fusion.rules import RULES
from coterie.papers import figures
from coterie.papers.fuse import fused
from coterie.papers.fusion_study import tune
from coterie.papers.rankings import holm
from coterie.report.drawing import drawn
from coterie.study.runner.workers import Workers
from coterie.study.settings import FusionTask, Members, Settings

FLOOR = 1e-4  # in log loss, so that a rule which counts votes has a finite one
SMALL_SAMPLE = "dermatology, 48 rows"  # the paper's setting; outside the fifteen
DESIGN_TABLES = ["credit.a", "glass", "heart.c", "letters", "sonar"]


def tasks_in(tables):
    tasks = [FusionTask(source=str(path), target="last") for path in sorted(tables.glob("*.arff"))]
    tasks += [FusionTask(source=name) for name in ("wine", "breast_cancer", "digits")]
    letters, skin = str(tables / "letter-recognition.data"), str(tables / "dermatology.arff")
    return [
        *tasks,
        FusionTask(source=letters, name="letters", target="first", training=2200, validation=2200),
        FusionTask(
            source=skin, name=SMALL_SAMPLE, target="last", training=48, validation="training"
        ),
    ]


def tuned_splits(task, workers):
    return list(tune(Settings(members=Members(tasks=[task], splits=10)), workers).values())


def library_answers(cache):
    """Each rival's labels and probabilities for the test rows."""
    X, y, test = cache["validation_points"], cache["validation_truth"], cache["test_points"]
    # These rivals need the classes to be those of the validation rows.
    seen, y = np.unique(y, return_inverse=True)
    answers = np.r_[cache["validation"], cache["test"]][:, :, seen]
    places = {row.tobytes(): at for at, row in enumerate(np.r_[X, test])}
    members = [Recorded(places, own) for own in answers.swapaxes(0, 1)]
    named = [(f"member{at}", FrozenEstimator(member)) for at, member in enumerate(members)]
    rivals = {
        "scikit-learn soft vote": VotingClassifier(named, voting="soft"),
        "scikit-learn stacking": StackingClassifier(named, cv="prefit"),
        "DESlib KNORA-E": deslib()["knora_eliminate"](members),
        "DESlib META-DES": deslib()["meta_des"](members),
    }
    for name, rival in rivals.items():
        shares = np.zeros(cache["test"][:, 0].shape)
        try:
            shares[:, seen] = rival.fit(X, y).predict_proba(test)
            yield name, seen[rival.predict(test)], shares
        except IndexError:  # META-DES, when its meta-training set has a single class
            print(f"{name} failed on a split of {cache['task']}; it gets auto's score there")
            yield name, (shares := fused("auto", cache)).argmax(axis=1), shares


def split_scores(_, job):
    warnings.simplefilter("ignore")
    cache, greedy_weights = job
    ours = {name: fused(name, cache) for name in RULES}
    ours["AutoGluon greedy"] = greedy_weights @ cache["test"]
    answers = [(name, shares.argmax(axis=1), shares) for name, shares in ours.items()]
    truth = cache["test_truth"]
    return [
        {
            "task": cache["task"],
            "rule": name,
            "error": 100 * (labels != truth).mean(),
            "log loss": -np.log(shares[np.arange(len(truth)), truth].clip(FLOOR)).mean(),
        }
        for name, labels, shares in [*answers, *library_answers(cache)]
    ]


def summary(means):
    """From (tasks, measures x rules) means. The p-values are Wilcoxon's, corrected by Holm."""
    columns = {}
    for measure in ("error", "log loss"):
        own = means[measure].round(10)
        gaps = own.drop(columns="auto").sub(own["auto"], axis=0)
        columns[measure, "mean"] = own.mean()
        columns[measure, "rank"] = own.rank(axis=1).mean()
        columns[measure, "auto wins"] = (gaps > 0).sum()
        columns[measure, "p"] = pd.Series(holm(wilcoxon(gaps).pvalue), gaps.columns)
    return pd.DataFrame(columns).sort_values(("error", "rank")).round(3).to_string()


def main(tables, out):
    cached = Memory(out, verbose=0).cache(tuned_splits, ignore=["workers"])
    with Workers() as workers:
        caches = [cache for task in tasks_in(tables) for cache in cached(task, workers)]
        greedy = autogluon((own["validation"], own["validation_truth"], 25) for own in caches)
        jobs = [(own, found["weights"]) for own, found in zip(caches, greedy, strict=True)]
        scores = pd.concat(map(pd.DataFrame, workers.map(split_scores, None, jobs, "rules")))
    means = scores.groupby(["task", "rule"], sort=False).mean().unstack(sort=False)
    paper = 1 - means["error"].loc[["ecoli", SMALL_SAMPLE, "letters"], :"stabilizer"] / 100
    paper = paper.drop(columns=["median", "local_class_accuracy", "knora_eliminate", "knora_union"])
    paper.index = ["ecoli (stand-in)", "dermatology (stand-in)", "letters"]
    (out / "paper-figure.png").write_bytes(drawn(figures.rule_accuracies, paper, panels=True).wide)
    fifteen = means.drop(SMALL_SAMPLE)
    print("Tables outside the design of auto", summary(fifteen.drop(DESIGN_TABLES)), sep="\n")
    print("All fifteen", summary(fifteen), means.T.round(3).to_string(), sep="\n")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
