"""Result files: each carries the format version, and equal results give equal bytes."""

import hashlib
import io
import json
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

FORMAT = 1


def json_bytes(content: dict[str, Any], *, versioned: bool = True) -> bytes:
    content = {"format": FORMAT, **content} if versioned else content
    return json.dumps(content, indent=1, default=lambda value: value.tolist()).encode() + b"\n"


def read_json(path: Path) -> dict[str, Any]:
    content = json.loads(path.read_bytes())
    require_format(content.pop("format", None), path)
    return content


def npz_bytes(**arrays: Any) -> bytes:
    import numpy as np

    np.savez(buffer := io.BytesIO(), format=FORMAT, **arrays)
    return buffer.getvalue()


def read_npz(path: Path) -> dict[str, Any]:
    import numpy as np

    with np.load(path) as arrays:
        require_format(arrays["format"], path)
        return {name: arrays[name] for name in arrays if name != "format"}


def parquet_bytes(table: "pd.DataFrame") -> bytes:
    table.attrs = {"format": FORMAT}
    return table.to_parquet(index=False, compression="zstd", use_dictionary=False)


def require_format(version: Any, path: Path) -> None:
    if version != FORMAT:
        raise ValueError(f"{path} has format {version}; this coterie reads format {FORMAT}")


def write_files(folder: Path, files: dict[str, bytes]) -> None:
    """Each file appears whole or not at all."""
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f"{path.name}.draft")
        draft.write_bytes(content)
        draft.replace(path)


def digests(root: Path, name: str) -> dict[str, str]:
    """The hash of the file `root / name`, or of each file below it, by its path from `root`."""
    paths = sorted((root / name).rglob("*")) if (root / name).is_dir() else [root / name]
    return {
        path.relative_to(root).as_posix(): file_digest(path)
        for path in paths
        if path.is_file() and "__pycache__" not in path.parts
    }


def file_digest(path: Path) -> str:
    status = path.stat()
    return _file_digest(path, status.st_ino, status.st_size, status.st_mtime_ns)


@lru_cache(maxsize=2**14)
def _file_digest(path: Path, *version: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def digest_of(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:32]
