"""Every fusion rule and the rival libraries, on the same members and splits of fifteen tables.

python -m benchmarks.fusion_accuracy TABLES OUT, where TABLES holds UCI tables as ARFF files with
the class last, and letter-recognition.data. OUT caches the members.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import StackingClassifier, VotingClassifier
from sklearn.frozen import FrozenEstimator

from benchmarks.rivals import Recorded, autogluon, deslib
from coterie.report import fusion_figures
from coterie.report.drawing import png
from coterie.report.statistics import against_leader, friedman_p
from coterie.stages import run_all
from coterie.study.fusion_rules import rule_summary, task_means
from coterie.study.running.files import read_json, read_npz
from coterie.study.running.workers import Workers
from coterie.study.settings import Members, Settings, Task

SMALL_SAMPLE = "dermatology, 48 rows"  # the paper's setting; outside the fifteen
DESIGN_TABLES = ["credit.a", "glass", "heart.c", "letters", "sonar"]


def tasks_in(tables):
    tasks = [Task(source=str(path), target="last") for path in sorted(tables.glob("*.arff"))]
    tasks += [Task(source=name) for name in ("wine", "breast_cancer", "digits")]
    letters, skin = str(tables / "letter-recognition.data"), str(tables / "dermatology.arff")
    return [
        *tasks,
        Task(source=letters, name="letters", target="first", training=2200, validation=2200),
        Task(source=skin, name=SMALL_SAMPLE, target="last", training=48, validation="training"),
    ]


def library_accuracies(_, path):
    warnings.simplefilter("ignore")
    cache = read_npz(path)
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
    accuracies = {}
    for name, rival in rivals.items():
        try:
            accuracies[name] = (seen[rival.fit(X, y).predict(test)] == cache["test_truth"]).mean()
        except IndexError:  # META-DES, when its meta-training set has a single class
            accuracies[name] = np.nan
    return accuracies


def main(tables, out):
    settings = Settings(members=Members(tasks=tasks_in(tables), splits=10))
    with Workers() as workers:
        run_all(settings, out, workers, only={"check", "tune", "fuse"})
        folders = read_json(out / "members/tasks.json")["tasks"].values()
        paths = [out / folder / "answers.npz" for own in folders for folder in own]
        libraries = dict(workers.map(library_accuracies, None, paths, "rivals"))
    scores = pd.DataFrame(read_json(out / "rules.json")["accuracies"])
    scores = scores.join(pd.DataFrame([libraries[path] for path in paths]))
    failures = scores["DESlib META-DES"].isna().sum()
    print(f"META-DES failed on {failures} splits; it gets auto's score there")
    scores["DESlib META-DES"] = scores["DESlib META-DES"].fillna(scores["auto"])
    greedy = autogluon(
        (own["validation"], own["validation_truth"], 25) for own in map(read_npz, paths)
    )
    scores["AutoGluon greedy"] = [
        ((found["weights"] @ own["test"]).argmax(axis=1) == own["test_truth"]).mean()
        for found, own in zip(greedy, map(read_npz, paths), strict=True)
    ]
    paper = (
        task_means(scores)
        .loc[["ecoli", SMALL_SAMPLE, "letters"], :"stabilizer"]
        .drop(columns=["median", "local_class_accuracy", "knora_eliminate", "knora_union"])
    )
    paper.index = ["ecoli (stand-in)", "dermatology (stand-in)", "letters"]
    (out / "paper-figure.png").write_bytes(png(fusion_figures.accuracies, paper))
    fifteen = scores[scores["task"] != SMALL_SAMPLE]
    summary = rule_summary(fifteen)
    unseen = rule_summary(fifteen[~fifteen["task"].isin(DESIGN_TABLES)])
    table = pd.DataFrame(
        {
            "error": 100 * (1 - summary["test_accuracy"]),
            "rank": summary["mean_rank"],
            "p against auto": against_leader(fifteen, "auto"),
            "error, other tables": 100 * (1 - unseen["test_accuracy"]),
            "rank, other tables": unseen["mean_rank"],
        }
    )
    print(
        table.sort_values("rank").round(3).to_string(),
        f"Friedman p = {friedman_p(fifteen):.2g}",
        sep="\n",
    )
    print((100 * (1 - task_means(scores))).T.round(2).to_string())


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
