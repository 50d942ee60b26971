"""The folder of one method of selection: what each of its replications chose, and how that did.

A replication is one run of a random search, with a seed of its own. Other methods have just one.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from coterie.study.artifacts.formats import CSV, JSON, NPZ, PARQUET, Artifact, Content, Format

if TYPE_CHECKING:
    import pandas as pd

    from coterie.core import Array

SUMMARY = Artifact("method.json", JSON)
TEST_ROWS = Artifact("right.npz", NPZ)
# In each replication's folder:
OUTCOME = Artifact("outcome.json", JSON)
HISTORY = Artifact("history.parquet", PARQUET)
CANDIDATES = Artifact("candidates.csv", CSV)
CURVE = Artifact("curves.csv", CSV)


class Replication(NamedTuple):
    outcome: dict[str, Any]  # the chosen ensemble and its scores
    right: Array  # whether it gets each test row right
    parts: Array  # of its test score; see `coterie.study.scoring.score_parts`
    details: dict[str, Content]  # encoded where the search ran, since a history is large


class Replicated(NamedTuple):
    """A method's results as a stage returns them."""

    identity: str
    metric: str
    replications: list[Replication]


@dataclass
class MethodResult:
    """A method's stored results. Each file is read when it is first needed."""

    name: str
    fetch: Callable[[str], Path]

    @cached_property
    def _summary(self) -> dict[str, Any]:
        return self._read(SUMMARY)

    @property
    def identity(self) -> str:
        return self._summary["identity"]

    @property
    def metric(self) -> str:
        return self._summary.get("metric", "accuracy")  # which format 1 always reported

    @property
    def outcomes(self) -> list[dict[str, Any]]:
        """The chosen ensemble of each replication."""
        return self._summary["replications"]

    @property
    def best(self) -> int:
        """The replication that is best on validation, then the smaller."""
        return self.outcomes.index(min(self.outcomes, key=choice_order))

    @cached_property
    def table(self) -> pd.DataFrame:
        """The outcomes' numbers."""
        import pandas as pd

        return pd.DataFrame(self.outcomes).select_dtypes("number")

    @cached_property
    def right(self) -> Array:
        """For each test row, the share of the replications that get it right."""
        return self._read(TEST_ROWS)["times"] / len(self.outcomes)

    @cached_property
    def parts(self) -> Array:
        """The parts of the test score, averaged over the replications."""
        return self._read(TEST_ROWS).get("parts", self.right)

    def file(self, artifact: Artifact[Any], replication: int) -> Path:
        return self.fetch(f"{_folder(replication)}/{artifact.path}")

    def candidates(self, replication: int) -> pd.DataFrame:
        """Smallest first."""
        table = CANDIDATES.format.read(self.file(CANDIDATES, replication))
        return table.sort_values("cardinality", kind="stable")

    def curves(self, replication: int) -> pd.DataFrame:
        return CURVE.format.read(self.file(CURVE, replication))

    def history(self, replication: int) -> pd.DataFrame:
        return HISTORY.format.read(self.file(HISTORY, replication))

    def front(self) -> pd.DataFrame:
        """Of the best replication's candidates of each size: the chosen, or the search's best."""
        table = self.candidates(self.best)
        merit = -table["loss"] if "loss" in table else table["optimization_accuracy"]
        ordered = table.assign(merit=merit).sort_values(["chosen", "merit"], kind="stable")
        return table.loc[ordered.drop_duplicates("cardinality", keep="last").index].sort_values(
            "cardinality"
        )

    def _read(self, artifact: Artifact[dict[str, Any]]) -> dict[str, Any]:
        return artifact.format.read(self.fetch(artifact.path))


def choice_order(outcome: dict[str, Any]) -> tuple[float, int]:
    """Sorts outcomes from the best on validation; of equally good ones, the smaller first."""
    return outcome["validation_loss"], outcome["cardinality"]


def _folder(replication: int) -> str:
    return f"{replication:03d}"


def _encode(method: Replicated) -> Content:
    runs = method.replications
    outcomes = [run.outcome for run in runs]
    rows = {
        "times": sum(run.right.astype("uint32") for run in runs),
        "parts": sum(run.parts for run in runs) / len(runs),
    }
    return (
        SUMMARY.files(
            {"identity": method.identity, "metric": method.metric, "replications": outcomes}
        )
        | TEST_ROWS.files(rows)
        | {_folder(at): OUTCOME.files(run.outcome) | run.details for at, run in enumerate(runs)}
    )


FORMAT = Format(lambda folder: MethodResult(folder.name, folder.joinpath), _encode)
FOLDERS = Format(
    lambda folder: {path.name: FORMAT.read(path) for path in sorted(folder.glob("*/"))},
    lambda methods: {name: _encode(method) for name, method in methods.items()},
)
