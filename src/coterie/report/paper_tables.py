"""The tables of the two papers' experiments."""

from typing import Any

import numpy as np
import pandas as pd

from coterie.core.metrics import METRICS
from coterie.report import statistics
from coterie.report.text import Table, p_value, signed
from coterie.study.artifacts.catalogue import SCORED_SETS
from coterie.study.artifacts.results import Results
from coterie.study.rankings import ORACLE, rule_summary, task_means

# Tables 1 and 2 of Tremblay, Sabourin and Maupin (2004), in percent.
PAPER_REFERENCES = {
    "single": (93.23, 93.33, 93.34),
    "mlp": (96.11, 95.91, 95.27),
    "all": (95.79, 96.09, 96.28),
    "ranked": (95.93, 96.15, 96.26),
}
PAPER_RANKED = {15: 96.00, 20: 96.12, 25: 96.16}


def grid_table(results: Results, grid: list[dict[str, float]]) -> Table:
    cells = pd.DataFrame(grid, columns=["accuracy", "neighbours", "features"]).pivot_table(
        "accuracy", "neighbours", "features"
    )
    pool = results.settings.pool
    return Table(
        "The preliminary study: the whole pool's validation accuracy by neighbours (k) and "
        f"features per member. The study uses k = {pool.neighbours} and {pool.features} features.",
        ["k", *(f"{size} features" for size in cells.columns)],
        [[f"k = {count}", *(f"{own:.2%}" for own in row)] for count, row in cells.iterrows()],
    )


def references_table(results: Results) -> Table:
    metric, rows = METRICS[results.metric], []
    for name in (name for name in PAPER_REFERENCES if name in results.methods):
        scores = [results.summary[f"{own}_{metric.name}"][name] for own in SCORED_SETS]
        rows.append(
            [
                name,
                *(
                    _beside(results, *pair)
                    for pair in zip(scores, PAPER_REFERENCES[name], strict=True)
                ),
            ]
        )
    return Table(
        _caption(results, "Table 1. The reference methods'"), ["method", *SCORED_SETS], rows
    )


def ranked_table(results: Results) -> Table:
    rows = []
    if ranked := results.searches.get("ranked"):
        scores = ranked.candidates(0).groupby("cardinality")[f"test_{results.metric}"].first()
        sizes = [size for size in PAPER_RANKED if size in scores]
        rows = [[str(size), _beside(results, scores[size], PAPER_RANKED[size])] for size in sizes]
    return Table(_caption(results, "Table 2. The best-ranked members'"), ["members", "test"], rows)


def t_tests_table(results: Results) -> Table:
    metric = METRICS[results.metric]
    scores, sizes = (
        statistics.t_tests(results.searches, measure).itertuples()
        for measure in (f"test_{metric.name}", "cardinality")
    )
    return Table(
        "Student's two-tailed tests on the first less the second, each p before and after Holm's "
        "correction. They speak of this pool and test set only.",
        ["searches", metric.title, "p", "Holm", "members", "p", "Holm"],
        [
            [
                f"{score.first}, {score.second}",
                *(signed(score.gap, metric), p_value(score.p), p_value(score.holm)),
                *(f"{size.gap:+.1f}", p_value(size.p), p_value(size.holm)),
            ]
            for score, size in zip(scores, sizes, strict=True)
        ],
    )


def rules_table(accuracies: pd.DataFrame, test_ratios: dict[str, Any]) -> Table:
    summary = rule_summary(accuracies).sort_values("mean_rank", kind="stable")
    means, leader = task_means(accuracies), summary.index[0]
    p_values = statistics.against_leader(accuracies, leader, np.mean([*test_ratios.values()]))
    test = "a t-test corrected for overlapping splits, which speaks of these tables only"
    if len(means) >= statistics.MANY_TASKS:
        test = "Wilcoxon's test over the tables"
    return Table(
        f"Test accuracy. The p-value is against {leader}, with Holm's correction for every pair of "
        f"rules: {test}.",
        ["rule", "mean rank", "mean", "p", *means.index],
        [
            [
                str(rule),
                f"{row['mean_rank']:.1f}" * (rule != ORACLE),
                f"{row['test_accuracy']:.2%}",
                p_value(p_values[rule]) if rule in p_values else "",
                *(f"{own:.2%}" for own in means[rule]),
            ]
            for rule, row in summary.iterrows()
        ],
    )


def _follows_paper(results: Results) -> bool:
    split = results.settings.data.split
    protocol = split != "auto" and split.test == "hsf_7"
    return protocol and "mlp" in results.methods and results.metric == "accuracy"


def _beside(results: Results, score: float, papers: float) -> str:
    return METRICS[results.metric].format(score) + f" ({papers:.2f})" * _follows_paper(results)


def _caption(results: Results, start: str) -> str:
    brackets = ", with the paper's in brackets" * _follows_paper(results)
    return f"{start} {METRICS[results.metric].title}{brackets}."
