"""The `report` stage: the figures and the page."""

from typing import Any

import pandas as pd

from coterie.report import fusion_figures, selection_figures, statistics
from coterie.report.drawing import png
from coterie.report.pages import render
from coterie.study.fusion_rules import rule_summary, task_means
from coterie.study.results import Results
from coterie.study.running.files import json_bytes
from coterie.study.running.job import Job

# Tables 1 and 2 of Tremblay, Sabourin and Maupin (2004), in percent.
PAPER_REFERENCES = {
    "single": (93.23, 93.33, 93.34),
    "mlp": (96.11, 95.91, 95.27),
    "all": (95.79, 96.09, 96.28),
    "ranked": (95.93, 96.15, 96.26),
}
PAPER_RANKED = {15: 96.00, 20: 96.12, 25: 96.16}


def report(job: Job) -> None:
    results = Results.in_folder(job.results, job.settings)
    preliminary, split = results.read("preliminary.json"), job.settings.data.split
    figures = {name: png(*plan) for name, plan in _figure_plans(results, preliminary).items()}
    whole = results.methods["all"]
    ranked = results.searches["ranked"].candidates(0) if "ranked" in results.searches else None
    page = render(
        "report.html",
        settings=job.settings,
        about=results.about,
        model=results.read("model.json"),
        single=results.methods["single"].outcomes[0],
        summary=results.summary,
        gains={
            name: statistics.accuracy_difference(whole, own, paired=True)
            for name, own in results.methods.items()
        },
        tests=statistics.t_tests(results.searches),
        grid=pd.DataFrame(preliminary["grid"]),
        ranked=ranked if ranked is None else ranked[ranked["cardinality"].isin(PAPER_RANKED)],
        beside_paper=split != "auto" and split.test == "hsf_7" and "mlp" in results.methods,
        paper_references=PAPER_REFERENCES,
        paper_ranked=PAPER_RANKED,
        fusion=_fusion_tables(results.rule_accuracies),
        many_tasks=statistics.MANY_TASKS,
        figures=figures,
    )
    study = {"identity": job.identity, "settings": job.settings.model_dump()}
    job.write({"report.html": page, "study.json": json_bytes(study)})
    job.write({f"figures/{name}.png": content for name, content in figures.items()})


def _figure_plans(results: Results, preliminary: dict[str, Any]) -> dict[str, tuple[Any, ...]]:
    summary, searches = results.summary, results.searches
    sized = next((name for name in [*searches] if name.endswith("_cardinality")), [*searches][-1])
    plans: dict[str, tuple[Any, ...]] = {
        "2-pareto-front": (selection_figures.pareto_front, searches[sized]),
        "3-accuracy": (selection_figures.per_set, summary, "accuracy"),
        "4-cardinality": (selection_figures.cardinality, summary),
        "5-ambiguity": (
            selection_figures.per_set,
            summary[summary["cardinality"] > 1],
            "ambiguity",
        ),
        "6-replications": (selection_figures.boxes, results),
        "fronts": (selection_figures.fronts, [results]),
        "curves": (selection_figures.curves, results),
    }
    if preliminary["growth"]:
        plans["1-prototypes"] = selection_figures.growth, pd.DataFrame(preliminary["growth"])
    if len(accuracies := results.rule_accuracies):
        plans["fusion-accuracy"] = fusion_figures.accuracies, task_means(accuracies)
        plans["fusion-ranks"] = fusion_figures.ranks, rule_summary(accuracies)
    return plans


def _fusion_tables(accuracies: pd.DataFrame) -> dict[str, Any] | None:
    if accuracies.empty:
        return None
    summary = rule_summary(accuracies).sort_values("mean_rank", kind="stable")
    return {
        "summary": summary,
        "means": task_means(accuracies),
        "friedman": statistics.friedman_p(accuracies),
        "p_values": statistics.against_leader(accuracies, summary.index[0]),
    }
