"""The full study's stage `report`: the short report, followed by the two papers' results."""

from typing import Any

import numpy as np
import pandas as pd
from jinja2 import PackageLoader

from coterie.core.metrics import METRICS
from coterie.papers import figures, rankings
from coterie.papers.rankings import ORACLE, rule_summary, task_means
from coterie.report.drawing import Picture, drawn
from coterie.report.figures import fronts
from coterie.report.page import Written, model_content, render, written
from coterie.report.text import Table, p_value, signed
from coterie.study.artifacts.catalogue import SCORED_SETS
from coterie.study.artifacts.results import Results
from coterie.study.settings import load_settings

# Tables 1 and 2 of Tremblay, Sabourin and Maupin (2004), in percent.
PAPER_REFERENCES = {
    "single": (93.23, 93.33, 93.34),
    "mlp": (96.11, 95.91, 95.27),
    "all": (95.79, 96.09, 96.28),
    "ranked": (95.93, 96.15, 96.26),
}
PAPER_RANKED = {15: 96.00, 20: 96.12, 25: 96.16}


def report(
    results: Results,
    costs: dict[str, Any],
    preliminary: dict[str, Any],
    rules: dict[str, Any],
    identity: str,
) -> Written:
    content = model_content(results, costs, load_settings(None))
    content["figures"] |= _selection_figures(results, preliminary["growth"])
    content["tables"] |= {
        "grid": _grid_table(results, preliminary["grid"]),
        "references": _references_table(results),
        "ranked": _ranked_table(results),
        "t_tests": _t_tests_table(results),
    }
    if len(accuracies := results.rule_accuracies):
        content["figures"] |= {
            "fusion-accuracy": drawn(figures.rule_accuracies, task_means(accuracies), panels=True),
            "fusion-ranks": drawn(figures.rule_ranks, rule_summary(accuracies)),
        }
        content["tables"]["rules"] = _rules_table(accuracies, rules["test_ratios"])
        content["friedman"] = rankings.friedman_p(accuracies)
    page = render("full_report.html", PackageLoader("coterie.papers"), **content)
    return written(page, content["figures"], results, identity)


def _selection_figures(results: Results, growth: list[dict[str, float]]) -> dict[str, Picture]:
    summary, searches = results.summary, results.searches
    by_size = next((name for name in searches if name.endswith("_cardinality")), [*searches][-1])
    pictures = {
        "2-pareto-front": drawn(figures.pareto_front, searches[by_size]),
        "3-accuracy": drawn(figures.per_set, summary, results.metric),
        "4-cardinality": drawn(figures.cardinality, summary),
        "5-ambiguity": drawn(figures.per_set, summary[summary["cardinality"] > 1], "ambiguity"),
        "6-replications": drawn(figures.boxes, results),
        "fronts": drawn(fronts, [results], panels=True),
        "curves": drawn(figures.curves, results, panels=True),
    }
    if growth:
        pictures["1-prototypes"] = drawn(figures.growth, pd.DataFrame(growth))
    return pictures


def _grid_table(results: Results, grid: list[dict[str, float]]) -> Table:
    points = pd.DataFrame(grid, columns=["accuracy", "neighbours", "features"])
    cells = points.pivot_table("accuracy", "neighbours", "features")
    pool = results.settings.pool
    return Table(
        "The preliminary study: the whole pool's validation accuracy by neighbours (k) and "
        f"features per member. The study uses k = {pool.neighbours} and {pool.features} features.",
        ["k", *(f"{size} features" for size in cells.columns)],
        [[f"k = {k}", *(f"{accuracy:.2%}" for accuracy in row)] for k, row in cells.iterrows()],
    )


def _references_table(results: Results) -> Table:
    rows = []
    for name, published in PAPER_REFERENCES.items():
        if name in results.methods:
            scores = [results.summary[f"{part}_{results.metric}"][name] for part in SCORED_SETS]
            pairs = zip(scores, published, strict=True)
            rows.append([name, *(_beside_paper(results, *pair) for pair in pairs)])
    caption = _caption(results, "Table 1. The reference methods'")
    return Table(caption, ["method", *SCORED_SETS], rows)


def _ranked_table(results: Results) -> Table:
    rows = []
    if ranked := results.searches.get("ranked"):
        scores = ranked.candidates(0).groupby("cardinality")[f"test_{results.metric}"].first()
        rows = [
            [str(size), _beside_paper(results, scores[size], published)]
            for size, published in PAPER_RANKED.items()
            if size in scores
        ]
    return Table(_caption(results, "Table 2. The best-ranked members'"), ["members", "test"], rows)


def _t_tests_table(results: Results) -> Table:
    metric = METRICS[results.metric]
    scores = rankings.t_tests(results.searches, f"test_{metric.name}").itertuples()
    sizes = rankings.t_tests(results.searches, "cardinality").itertuples()
    return Table(
        "Student's two-tailed tests on the first less the second, each p before and after Holm's "
        "correction. They speak of this pool and test set only.",
        ["searches", metric.title, "p", "corrected p", "members", "p", "corrected p"],
        [
            [
                f"{score.first}, {score.second}",
                *(signed(score.difference, metric), p_value(score.p), p_value(score.holm)),
                *(f"{size.difference:+.1f}", p_value(size.p), p_value(size.holm)),
            ]
            for score, size in zip(scores, sizes, strict=True)
        ],
    )


def _rules_table(accuracies: pd.DataFrame, test_ratios: dict[str, float]) -> Table:
    summary = rule_summary(accuracies).sort_values("mean_rank", kind="stable")
    means, leader = task_means(accuracies), summary.index[0]
    p_values = rankings.against_leader(accuracies, leader, float(np.mean([*test_ratios.values()])))
    test = "a t-test corrected for overlapping splits, which speaks of these tables only"
    if len(means) >= rankings.MANY_TASKS:
        test = "Wilcoxon's test over the tables"
    return Table(
        f"Test accuracy. The p-value is against {leader}, with Holm's correction for every pair of "
        f"rules: {test}.",
        ["rule", "mean rank", "mean", "corrected p", *means.index],
        [
            [
                str(rule),
                "" if rule == ORACLE else f"{row['mean_rank']:.1f}",
                f"{row['test_accuracy']:.2%}",
                p_value(p_values[rule]) if rule in p_values else "",
                *(f"{accuracy:.2%}" for accuracy in means[rule]),
            ]
            for rule, row in summary.iterrows()
        ],
    )


def _follows_paper(results: Results) -> bool:
    """Whether the run has the paper's test set and metric, so that their figures compare."""
    split = results.settings.data.split
    has_its_test_set = split != "auto" and split.test == "hsf_7"
    return has_its_test_set and "mlp" in results.methods and results.metric == "accuracy"


def _beside_paper(results: Results, score: float, published: float) -> str:
    shown = METRICS[results.metric].format(score)
    return f"{shown} ({published:.2f})" if _follows_paper(results) else shown


def _caption(results: Results, start: str) -> str:
    caption = f"{start} {METRICS[results.metric].title}"
    return f"{caption}, with the paper's in brackets." if _follows_paper(results) else f"{caption}."
