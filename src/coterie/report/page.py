"""The `report` stage: the figures and the page."""

from typing import Any

import pandas as pd

from coterie.core.metrics import METRICS
from coterie.report import paper_tables, statistics, tables
from coterie.report.answer import Answer
from coterie.report.figures import fusion, model, selection
from coterie.report.figures.drawing import Picture, drawn
from coterie.report.pages import render
from coterie.report.text import Table, setting
from coterie.study.artifacts import catalogue
from coterie.study.artifacts.results import Results
from coterie.study.rankings import rule_summary, task_means
from coterie.study.settings import SHORT_STUDY, load_settings

_MOST_CONFUSED = 30  # classes that a confusion matrix can show


def report(
    results: Results, costs: dict[str, Any], identity: str
) -> tuple[bytes, dict[str, bytes], dict[str, Any]]:
    settings, answer = results.settings, Answer(results)
    is_full = settings.study == "full"
    defaults = load_settings(None if is_full else SHORT_STUDY)
    figures = _model_figures(answer, costs)
    content: dict[str, Any] = {
        "methods": tables.methods_table(results, answer),
        "metrics": tables.metrics_table(answer),
        "classes": tables.classes_table(answer),
    }
    if is_full:
        preliminary = results.read(catalogue.PRELIMINARY)
        figures |= _paper_figures(results, preliminary)
        content |= _paper_tables(results, preliminary)
    page = render(
        "report.html",
        results=results,
        answer=answer,
        changed={key: setting(own) for key, (own, _) in settings.differences(defaults).items()},
        figures=figures,
        tables=content,
        friedman=statistics.friedman_p(results.rule_accuracies) if "rules" in content else None,
    )
    files = {name: picture.wide for name, picture in figures.items()}
    return page, files, {"identity": identity, "settings": settings.model_dump()}


def _model_figures(answer: Answer, costs: dict[str, Any]) -> dict[str, Picture]:
    figures = {"cost": drawn(model.cost, answer, costs["unit"])}
    if len(answer.confusion) <= _MOST_CONFUSED:
        figures["confusion"] = drawn(model.confusion, answer)
    if len(answer.confusion) == 2 and answer.confusion.sum(axis=1).all():
        figures["roc"] = drawn(model.roc, answer)
        figures["precision-recall"] = drawn(model.precision_recall, answer)
    return figures | {"calibration": drawn(model.calibration, answer)}


def _paper_figures(results: Results, preliminary: dict[str, Any]) -> dict[str, Picture]:
    summary, searches, metric = results.summary, results.searches, METRICS[results.metric]
    sized = next((name for name in searches if name.endswith("_cardinality")), [*searches][-1])
    figures = {
        "2-pareto-front": drawn(selection.pareto_front, searches[sized]),
        "3-accuracy": drawn(selection.per_set, summary, metric.name),
        "4-cardinality": drawn(selection.cardinality, summary),
        "5-ambiguity": drawn(selection.per_set, summary[summary["cardinality"] > 1], "ambiguity"),
        "6-replications": drawn(selection.boxes, results),
        "fronts": drawn(selection.fronts, [results], panels=True),
        "curves": drawn(selection.curves, results),
    }
    if preliminary["growth"]:
        figures["1-prototypes"] = drawn(selection.growth, pd.DataFrame(preliminary["growth"]))
    if len(accuracies := results.rule_accuracies):
        figures["fusion-accuracy"] = drawn(fusion.accuracies, task_means(accuracies), panels=True)
        figures["fusion-ranks"] = drawn(fusion.ranks, rule_summary(accuracies))
    return figures


def _paper_tables(results: Results, preliminary: dict[str, Any]) -> dict[str, Table]:
    found = {
        "grid": paper_tables.grid_table(results, preliminary["grid"]),
        "references": paper_tables.references_table(results),
        "ranked": paper_tables.ranked_table(results),
        "t_tests": paper_tables.t_tests_table(results),
    }
    if len(accuracies := results.rule_accuracies):
        ratios = results.read(catalogue.RULES)["test_ratios"]
        found["rules"] = paper_tables.rules_table(accuracies, ratios)
    return found
