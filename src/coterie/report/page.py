"""The stage `report`: one self-contained HTML page with the answer, and its figures as files."""

import math
import re
from base64 import b64encode
from typing import Any

from jinja2 import BaseLoader, ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from coterie.report import figures, tables
from coterie.report.answer import Answer
from coterie.report.drawing import Picture, drawn
from coterie.report.text import Table, setting
from coterie.study.artifacts.results import Results
from coterie.study.settings import SHORT_STUDY, Settings, load_settings

Written = tuple[bytes, dict[str, bytes], dict[str, Any]]  # the page, its figures, and study.json

_MOST_CONFUSED = 30  # classes that a confusion matrix can show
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
            "metrics": tables.metrics_table(answer),
            "classes": tables.classes_table(answer),
            "columns": tables.columns_table(answer),
            "methods": tables.methods_table(answer),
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
