"""Every file and folder of a run's results. docs/reference.md says what each holds."""

from coterie.experiment.artifacts import dataset, methods, pool, predictions
from coterie.experiment.artifacts.formats import (
    CSV,
    FILE,
    JSON,
    METRICS_JSON,
    NPZ,
    Artifact,
    folder_of,
)

# Fingerprints: a stage depends on these, so that data and code may lie outside the repository.
INPUTS = Artifact("inputs", folder_of(JSON, ".json"))
DATA_FINGERPRINT = Artifact("inputs/data.json", JSON)
TASK_FINGERPRINTS = Artifact("inputs/tasks.json", JSON)
CODE_FINGERPRINTS = Artifact("inputs/code-{}.json", JSON)

DATASET = Artifact("data", dataset.FORMAT)
ABOUT = Artifact(f"{DATASET.path}/{dataset.ABOUT.path}", JSON)
SWEEP = Artifact("sweep", pool.FORMAT)
POOL = Artifact("pool", pool.FORMAT)
PREDICTIONS = Artifact("predictions.npz", predictions.FORMAT)
COSTS = Artifact("costs.json", JSON)

PRELIMINARY = Artifact("preliminary.json", JSON)
REFERENCES = Artifact("references", methods.FOLDERS)
METHOD = Artifact("methods/{}", methods.FORMAT)
METHODS = Artifact("methods", methods.FOLDERS)

MEMBERS = Artifact("members", folder_of(NPZ, ".npz"))
RULES = Artifact("rules.json", JSON)
FUSION = Artifact("fusion.json", METRICS_JSON, metrics=True)

SELECTION = Artifact("selection.json", METRICS_JSON, metrics=True)
BY_METHOD = Artifact("by-method", folder_of(METRICS_JSON, ".json"), metrics=True)
FRONTS = Artifact("plots/fronts.csv", CSV, axes=("cardinality", "validation_score"))
CURVES = Artifact("plots/curves.csv", CSV, axes=("evaluated", "best_score"))

MODEL_FILE = Artifact("model.skops", FILE)
MODEL = Artifact("model.json", JSON)
TESTED = Artifact("tested.npz", NPZ)

REPORT = Artifact("report.html", FILE)
FIGURES = Artifact("figures", folder_of(FILE, ".png"))
STUDY = Artifact("study.json", JSON)
