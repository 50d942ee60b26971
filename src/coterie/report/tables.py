"""The tables on the shipped model and the methods."""

import numpy as np
import pandas as pd

from coterie.core.metrics import METRICS
from coterie.report.answer import Answer
from coterie.report.statistics import Score, difference
from coterie.report.text import Table, with_interval
from coterie.study.artifacts.results import Results

_MOST_CLASSES = 50


def methods_table(results: Results, answer: Answer) -> Table:
    metric = answer.metric
    whole = Score.of(results.methods["all"], metric.name)

    def row(name: str, score: Score, means: pd.Series, counts: list[str]) -> list[str]:
        gain = "" if name == "all" else with_interval(difference(whole, score, paired=True), metric)
        size, ambiguity = f"{means['cardinality']:.1f}", f"{means['test_ambiguity']:.1%}"
        return [name, metric.format(score.value), gain, size, ambiguity, *counts]

    rows = [row("shipped model", answer.score(metric), pd.Series(answer.ensemble), ["", ""])]
    for name, method in results.methods.items():
        means = results.summary.loc[name]
        counts = [f"{means[key]:,.0f}" for key in ("replications", "evaluated")]
        rows.append(row(name, Score.of(method, metric.name), means, counts))
    return Table(
        "Scores, members and ambiguity are means over a method's replications; the ensembles "
        "evaluated are their total. All share one pool and one test set, so the change from the "
        "whole pool is paired by test row.",
        [
            "method",
            f"test {metric.title}",
            "change from all, 95% interval",
            "members",
            "ambiguity",
            "replications",
            "evaluated in total",
        ],
        rows,
    )


def metrics_table(answer: Answer) -> Table:
    rows = answer.rows["truth"], answer.rows["probabilities"], answer.rows.get("weights")
    classes = answer.about["classes"]
    scores = {
        metric: metric.score(*rows) for metric in dict.fromkeys([answer.metric, *METRICS.values()])
    }
    return Table(
        f"The model was chosen by {answer.metric.title}. The baseline always answers the "
        "commonest class, with the classes' shares as its probabilities."
        + f" Average precision and F1 are those of {classes[-1]}."
        * (len(classes) == 2),
        ["metric", "model", "majority-class baseline"],
        [
            [metric.title, metric.format(score), metric.format(answer.baseline(metric))]
            for metric, score in scores.items()
            if np.isfinite(score)
        ],
    )


def classes_table(answer: Answer) -> Table:
    sizes = np.bincount(answer.rows["truth"], minlength=len(answer.recall))
    said, right = answer.confusion.sum(axis=0), answer.confusion.diagonal()
    shown = np.sort(np.argsort(answer.recall, kind="stable")[:_MOST_CLASSES])
    return Table(
        "Recall is the share of a class's rows that the model finds; precision, the share of its "
        "answers for that class that are right."
        + f" These are the {_MOST_CLASSES} classes of least recall."
        * (len(sizes) > _MOST_CLASSES),
        ["class", "test rows", "recall", "precision"],
        [
            [
                str(answer.about["classes"][at]),
                f"{sizes[at]:,}",
                f"{answer.recall[at]:.1%}" if sizes[at] else "-",
                f"{right[at] / said[at]:.1%}" if said[at] else "-",
            ]
            for at in shown
        ],
    )
