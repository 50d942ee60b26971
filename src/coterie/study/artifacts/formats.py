"""How values become result files and back, and how they are hashed. Equal values give equal bytes.

A `Format` reads and encodes one kind of value, and an `Artifact` is a format with a path. Heavy
libraries are imported on use, so that a stage with nothing to do starts at once.
"""

import hashlib
import io
import json
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Self

if TYPE_CHECKING:
    import pandas as pd

FORMAT = 3  # the version of the result files, which each of them states

Content = bytes | Mapping[str, "Content"]  # a file, or a folder by the names in it


@dataclass(frozen=True)
class Format[Value]:
    """How one kind of value is read from a path, and encoded as the content to write there."""

    read: Callable[[Path], Value]
    encode: Callable[[Any], Content]


@dataclass(frozen=True)
class Artifact[Value]:
    """A result file or folder. A stage that reads it gets its value as the argument `name`."""

    path: str
    format: Format[Value]
    metrics: bool = False  # small, and kept in git, so that branches compare without a remote
    axes: tuple[str, str] | None = None  # the x and y columns of a plot, which is kept in git too

    @property
    def name(self) -> str:
        return Path(self.path).stem.replace("-", "_")

    def of(self, item: str) -> Self:
        """The artifact whose path has `item` in place of "{}", as in "methods/{}"."""
        return replace(self, path=self.path.replace("{}", item))

    def read(self, folder: Path) -> Value:
        return self.format.read(folder / self.path)

    def files(self, value: Any) -> dict[str, Content]:
        """The value as a folder's entry, which `|` joins to the other entries."""
        return {self.path: self.format.encode(value)}


def write(path: Path, content: Content) -> None:
    """Write a file, or a folder of them. Each file appears whole or not at all."""
    if isinstance(content, Mapping):
        path.mkdir(parents=True, exist_ok=True)
        for name, part in content.items():
            write(path / name, part)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{path.name}.{os.getpid()}.draft")
    draft.write_bytes(content)
    draft.replace(path)


def _plain_json(content: Mapping[str, Any]) -> bytes:
    return json.dumps(content, indent=1, default=lambda value: value.tolist()).encode() + b"\n"


def _read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is damaged: {error}") from None
    _require_known(content.pop("format", FORMAT), path)
    return content


def _npz(arrays: Mapping[str, Any]) -> bytes:
    import numpy as np

    np.savez(buffer := io.BytesIO(), format=FORMAT, **arrays)
    return buffer.getvalue()


def _read_npz(path: Path) -> dict[str, Any]:
    import numpy as np

    with np.load(path) as arrays:
        _require_known(arrays["format"], path)
        return {name: arrays[name] for name in arrays if name != "format"}


def _parquet(table: pd.DataFrame) -> bytes:
    table.attrs = {"format": FORMAT}
    return table.to_parquet(index=False, compression="zstd", use_dictionary=False)


def _read_table(path: Path) -> pd.DataFrame:
    import pandas as pd

    return pd.read_csv(path) if path.suffix == ".csv" else pd.read_parquet(path)


def _require_known(version: Any, path: Path) -> None:
    if version not in range(1, FORMAT + 1):
        raise ValueError(f"{path} has format {version}; this coterie reads up to format {FORMAT}")


JSON = Format(_read_json, lambda content: _plain_json({"format": FORMAT, **content}))
METRICS_JSON = Format(_read_json, _plain_json)  # DVC would show a format version as a metric
NPZ = Format(_read_npz, _npz)
PARQUET = Format(_read_table, _parquet)
CSV = Format(
    _read_table, lambda table: table.round(6).to_csv(index=False, lineterminator="\n").encode()
)
FILE: Format[Path] = Format(Path, lambda content: content)  # bytes in, a path out


def folder_of[Value](each: Format[Value], suffix: str) -> Format[dict[str, Value]]:
    """A file for each entry of a mapping."""
    return Format(
        lambda folder: {path.stem: each.read(path) for path in sorted(folder.glob(f"*{suffix}"))},
        lambda values: (
            {f"{name}{suffix}": each.encode(value) for name, value in values.items()}
            or {"empty": b""}  # DVC warns of a folder without files
        ),
    )


def record_of[Value](kind: type[Value], *parts: Artifact[Any]) -> Format[Value]:
    """A folder that holds a dataclass: each part is the field of its name."""
    return Format(
        lambda folder: kind(**{part.name: part.read(folder) for part in parts}),
        lambda value: {part.path: part.format.encode(getattr(value, part.name)) for part in parts},
    )


def digest_of(content: Any) -> str:
    """A hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:32]


def fingerprint(file: IO[bytes]) -> str:
    """A hash of data or code that is blind to git's conversion of line ends."""
    digest, is_text = hashlib.sha256(), None
    for chunk in iter(partial(file.read, 2**20), b""):
        is_text = b"\0" not in chunk[:8000] if is_text is None else is_text  # as git decides
        digest.update(chunk.replace(b"\r", b"") if is_text else chunk)
    return digest.hexdigest()[:32]
