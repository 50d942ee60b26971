"""The stage `report`: one self-contained HTML page with the answer, and its figures as files.

The page's tables are made here too: the model's scores, its classes, the columns and the methods.
"""

import math
import re
from base64 import b64encode
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import BaseLoader, ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from coterie.core.metrics import METRICS
from coterie.report import figures
from coterie.report.answer import Answer
from coterie.report.drawing import Picture, drawn
from coterie.report.statistics import Score, difference
from coterie.report.text import Table, setting, signed, with_interval
from coterie.study.artifacts.results import Results
from coterie.study.settings import SHORT_STUDY, Settings, load_settings

Written = tuple[bytes, dict[str, bytes], dict[str, Any]]  # the page, its figures, and study.json

_MOST_CONFUSED = 30  # classes that a confusion matrix can show
_MOST_CLASSES = 50  # in the table of classes
_PIECE = re.compile(r"[^\s_/]{0,24}[\s_/]*")  # of a name, after which a line may break


def report(results: Results, costs: dict[str, Any], identity: str) -> Written:
    content = model_content(results, costs, load_settings(SHORT_STUDY))
    return written(render("report.html", **content), content["figures"], results, identity)


def model_content(results: Results, costs: dict[str, Any], defaults: Settings) -> dict[str, Any]:
    """What the template report.html shows. It lists the settings that differ from `defaults`."""
    answer = Answer(results)
    differences = results.settings.differences(defaults)
    return {
        "results": results,
        "answer": answer,
        "changed": {key: setting(value) for key, (value, _) in differences.items()},
        "figures": _model_figures(answer, costs["unit"]),
        "tables": {
            "metrics": metrics_table(answer),
            "classes": classes_table(answer),
            "columns": columns_table(answer),
            "methods": methods_table(answer),
        },
    }


def written(page: bytes, pictures: dict[str, Picture], results: Results, identity: str) -> Written:
    files = {name: picture.wide for name, picture in pictures.items()}
    return page, files, {"identity": identity, "settings": results.settings.model_dump()}


def _model_figures(answer: Answer, unit: str | None) -> dict[str, Picture]:
    confusion = answer.rows.confusion
    pictures = {
        "cost": drawn(figures.cost, answer, unit),
        "calibration": drawn(figures.calibration, answer),
    }
    if len(confusion) <= _MOST_CONFUSED:
        pictures["confusion"] = drawn(figures.confusion, answer)
    if len(confusion) == 2 and confusion.sum(axis=1).all():
        pictures["roc"] = drawn(figures.roc, answer)
        pictures["precision-recall"] = drawn(figures.precision_recall, answer)
    return pictures


def render(template: str, *loaders: BaseLoader, **content: Any) -> bytes:
    """Fill in one of this package's templates, or one from the other `loaders`."""
    environment = Environment(
        loader=ChoiceLoader([PackageLoader("coterie.report"), *loaders]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["png"] = lambda png: f"data:image/png;base64,{b64encode(png).decode()}"
    environment.filters["breakable"] = _breakable
    environment.filters["least_width"] = _least_width
    return environment.get_template(template).render(content).encode()


def _breakable(name: str) -> Markup:
    """Let a long name wrap between its words, and inside a word only if no screen could hold it."""
    return Markup("<wbr>").join(filter(None, _PIECE.findall(name)))


def _least_width(table: Table) -> int:
    """About how narrow a table can get, in rem. Words wrap, but cells of numbers don't."""
    letters = 0
    for at, (heading, *cells) in enumerate(zip(table.headings, *table.rows, strict=True)):
        if at == 0 or at >= len(table.headings) - table.words:
            cells = _PIECE.findall(" ".join(cells))
        letters += max(len(piece.strip()) for piece in [*_PIECE.findall(heading), *cells])
    return math.ceil(0.55 * letters + 0.8 * len(table.headings))


def metrics_table(answer: Answer) -> Table:
    rows, baseline = answer.rows, answer.rows.baseline()
    caption = (
        f"The model was chosen by {answer.metric.title}. The baseline knows only how common each "
        "class is, and always answers the commonest."
    )
    if answer.positive is not None:
        caption += f" Average precision and F1 are those of '{answer.positive}'."
    lines = []
    for name in dict.fromkeys([answer.metric.name, *METRICS]):
        metric = METRICS[name].for_positive(answer.metric.positive)
        if np.isfinite(score := rows.score(metric)):
            lines.append([metric.title, *map(metric.format, (score, baseline.score(metric)))])
    return Table(caption, ["metric", "model", "baseline"], lines, marked=0)


def classes_table(answer: Answer) -> Table:
    rows, classes = answer.rows, answer.about["classes"]
    recall, precision = rows.recall, rows.precision
    sizes = np.bincount(rows.truth, minlength=len(classes))
    caption = (
        "Recall is the share of a class's rows that the model finds. Precision is the share of its "
        "answers for that class that are right."
    )
    if rows.weights is not None:
        caption += " Both count each row by its weight."
    if len(classes) > _MOST_CLASSES:
        caption += f" These are the {_MOST_CLASSES} classes of least recall."
    lines = [
        [str(classes[code]), f"{sizes[code]:,}", _percent(recall[code]), _percent(precision[code])]
        for code in np.sort(recall.argsort(kind="stable")[:_MOST_CLASSES])
    ]
    return Table(caption, ["class", "test rows", "recall", "precision"], lines)


def _percent(share: float) -> str:
    return "-" if np.isnan(share) else f"{share:.1%}"


def columns_table(answer: Answer) -> Table:
    """Every column of the file, with what became of it; those that matter most come first."""
    importance, metric = answer.model.get("importance", {}), answer.metric
    uses = {
        use["name"]: f"{use['use']}: {use['note']}" if use["note"] else use["use"]
        for use in answer.about.get("column_uses", [])
    }
    rows = [
        [name, signed(importance[name], metric) if name in importance else "", uses.get(name, "")]
        for name in importance | uses
    ]
    unit = ", in points," if metric.style.endswith("%") else ""
    caption = (
        f"A column's importance is how much worse the {metric.title} gets{unit} when the column is "
        "shuffled among the test rows, for a model that never saw them. Near 0, the model doesn't "
        "need it. Columns that tell the same thing share their importance."
    )
    if len(importance) < len(answer.about.get("schema", {}).get("features", ())):
        caption += f" Only the {len(importance)} that move the predictions most were measured."
    largest = max(importance.values(), default=0)
    bars = [max(value, 0) / largest for value in importance.values()] if largest > 0 else []
    return Table(caption, ["column", "importance", "taken as"], rows, words=1, bars=bars)


def methods_table(answer: Answer) -> Table:
    """The shipped model, the references and the searches. Only a full study counts their work."""
    results, metric = answer.results, answer.metric
    whole = Score.of_method(results.methods["all"], metric.name)
    headings = ["method", f"test {metric.title}", "change from all, 95% interval"]
    headings += ["members", "ambiguity"]
    caption = "All share one pool and one test set, so each change is paired by test row."
    if is_full := results.settings.study == "full":
        headings += ["replications", "evaluated in total"]
        caption += " Scores, members and ambiguity are means over a method's replications."

    def row(name: str, score: Score, means: pd.Series) -> list[str]:
        change = "" if name == "all" else with_interval(difference(whole, score), metric)
        cells = [name, metric.format(score.value), change]
        cells += [f"{means['cardinality']:.1f}", f"{means['test_ambiguity']:.1%}"]
        if is_full and name in results.methods:
            return [*cells, f"{means['replications']:,.0f}", f"{means['evaluated']:,.0f}"]
        return cells + [""] * (len(headings) - len(cells))

    rows = [row("shipped model", answer.score, pd.Series(answer.ensemble))]
    for name, method in results.methods.items():
        rows.append(row(name, Score.of_method(method, metric.name), results.summary.loc[name]))
    return Table(caption, headings, rows, marked=0)
