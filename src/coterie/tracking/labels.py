"""Marking runs with the branches and folders whose current results they are."""

import hashlib
import re
from collections import Counter
from collections.abc import Collection
from typing import Any

from mlflow.entities import Run, RunTag
from mlflow.utils.validation import MAX_TAG_VAL_LENGTH

from coterie.tracking.experiment import Experiment

_MARK = "revision."  # begins a tag for each name, to filter by
_LIST, _RESULT = "revisions", "result"  # all of a run's names; its own name without them


def relabel(experiment: Experiment, name: str, current: Collection[str], *, whole: bool) -> None:
    """Put `name` on the runs of the `current` identities; if those are `whole`, on no others."""
    runs = experiment.runs("tags.identity != '' and attributes.status = 'FINISHED'")
    alike = Counter(map(_result, runs))
    for run in runs:
        names = [*_marks(run).values()]
        if run.data.tags["identity"] in current:
            names += [name] * (name not in names)
        elif whole and name in names:
            names.remove(name)
        ending = f" ({', '.join(sorted(names)) or 'superseded'})" * (alike[_result(run)] > 1)
        if names != [*_marks(run).values()] or run.info.run_name != _titled(run, ending):
            for own in (*experiment.children(run), run):  # the parent last, since it is our guide
                _label(experiment.client, own, sorted(names), ending)


def label_tags(title: str, name: str) -> dict[str, str]:
    """For a new run."""
    return {_RESULT: title, _LIST: name, _mark(name): name}


def _label(client: Any, run: Run, names: list[str], ending: str) -> None:
    tags = {_mark(name): name for name in names} | {_RESULT: _result(run)}
    tags[_LIST] = ", ".join(names)[:MAX_TAG_VAL_LENGTH]
    tags["mlflow.runName"] = _titled(run, ending)
    for outdated in _marks(run).keys() - tags.keys():
        client.delete_tag(run.info.run_id, outdated)
    client.log_batch(run.info.run_id, tags=[RunTag(*pair) for pair in tags.items()])


def _titled(run: Run, ending: str) -> str:
    return (_result(run) + ending)[:250]


def _result(run: Run) -> str:
    return run.data.tags.get(_RESULT, run.info.run_name)


def _marks(run: Run) -> dict[str, str]:
    return {key: name for key, name in run.data.tags.items() if key.startswith(_MARK)}


def _mark(name: str) -> str:
    return _MARK + key_for(name)


def key_for(name: str) -> str:
    """A name in the characters that MLflow takes for keys. Different names stay different."""
    if re.fullmatch(r"[\w\- ]+([./][\w\- ]+)*", name) and len(name) <= 200:
        return name
    return (
        re.sub(r"[^\w\- ]", "_", name)[:190] + "_" + hashlib.sha256(name.encode()).hexdigest()[:6]
    )
