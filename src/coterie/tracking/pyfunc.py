"""An MLflow pyfunc model that gives probabilities, as a scikit-learn classifier."""

import re
from collections.abc import Collection
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import mlflow.pyfunc
import numpy as np
import pandas as pd

from coterie.core import Array
from coterie.members.boosters import TrainedElsewhere, as_probabilities

_TOLERANCE = 1e-2  # of a row's sum, for probabilities that were rounded


class PyfuncClassifier(TrainedElsewhere):
    """Holds the model's files, so it needs MLflow's library but not the store that it came from.

    It learns how many classes it has, and what it calls them, from its first answer.
    """

    def __init__(self, files: dict[str, bytes]) -> None:
        self.files = files

    @classmethod
    def from_folder(cls, folder: Path) -> "PyfuncClassifier":
        paths = (path for path in sorted(folder.rglob("*")) if "__pycache__" not in path.parts)
        files = {p.relative_to(folder).as_posix(): p.read_bytes() for p in paths if p.is_file()}
        member = cls(files)
        inputs = member.model.metadata.get_input_schema()
        if inputs is not None and inputs.has_input_names() and not inputs.is_tensor_spec():
            member.feature_names_in_ = np.array(inputs.input_names(), object)
        if member.model.input_example is not None:
            member.predict_proba(member.model.input_example)
        return member

    @cached_property
    def model(self) -> Any:
        self._folder = TemporaryDirectory()  # the model may read its artifacts at any time
        root = Path(self._folder.name).resolve()
        for name, content in self.files.items():
            if not (path := (root / name).resolve()).is_relative_to(root):
                raise ValueError(f"the model's file {name!r} lies outside its folder")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        return mlflow.pyfunc.load_model(str(root))

    def predict_proba(self, X: Any) -> Array:
        answer = self.model.predict(X.to_pandas() if hasattr(X, "to_pandas") else X)
        table = pd.DataFrame(answer).select_dtypes("floating")  # a label may stand beside them
        shares = table.to_numpy(float)
        sums = shares.sum(axis=1) if shares.shape[1] > 1 else 1
        is_share = (shares >= 0) & (shares <= 1)
        if not (shares.size and is_share.all() and np.allclose(sums, 1, atol=_TOLERANCE)):
            raise ValueError("its predictions are not probabilities")
        probabilities = as_probabilities(shares)
        self.classes_ = np.arange(probabilities.shape[1])
        self.column_names_ = [str(name) for name in table.columns]
        return probabilities

    def requirements(self, besides: Collection[str]) -> list[str]:
        """The lines of its requirements.txt for other packages than those named."""
        lines = self.files.get("requirements.txt", b"").decode().splitlines()
        named = ((re.match(r"\w[\w.-]*", line), line) for line in lines)
        return [line for name, line in named if name and name[0].lower() not in besides]

    def __getstate__(self) -> dict[str, Any]:
        return {key: own for key, own in vars(self).items() if key not in ("model", "_folder")}
