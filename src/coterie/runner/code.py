"""The code that a stage runs: its module, and all of ours that it imports."""

import re
from functools import cache
from pathlib import Path

from coterie.experiment.fingerprints import digest_of, fingerprint

PACKAGE = Path(__file__).parents[1]

_IMPORT = re.compile(r"^ *from coterie\.?([\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_FOR_TYPES_ONLY = re.compile(r"^if TYPE_CHECKING:\n(?: .*\n|\n)*", re.MULTILINE)


def code_fingerprints(module: str) -> dict[str, str]:
    """By path below the package."""
    found, waiting = set[Path](), [_file_of(module)]
    while waiting:
        found.add(path := waiting.pop())
        waiting += _needed_by(path) - found
    return dict(sorted((own.relative_to(PACKAGE).as_posix(), _hashed(own)) for own in found))


@cache
def package_fingerprint() -> str:
    sources = (path for path in PACKAGE.rglob("*.py") if path.parent.name != "pipelines")
    return digest_of(sorted(map(_hashed, sources)))


@cache
def _needed_by(path: Path) -> set[Path]:
    if path.suffix != ".py":
        return set()
    source = _FOR_TYPES_ONLY.sub("", path.read_text("utf-8"))
    needed = {
        _file_of(name)
        for module, names in _IMPORT.findall(source)
        for name in [module, *(f"{module}.{name}" for name in re.findall(r"\w+", names))]
    }
    if "import_module(" in source:  # a registry, which loads its neighbours by name
        needed |= {*path.parent.glob("*.py")}
    if "PackageLoader(" in source:
        needed |= {*path.parent.glob("templates/*")}
    return {own for own in needed if own.is_file() and own != PACKAGE / "__init__.py"}


def _file_of(module: str) -> Path:
    path = PACKAGE.joinpath(*module.split("."))
    return path / "__init__.py" if path.is_dir() else path.with_suffix(".py")


@cache
def _hashed(path: Path) -> str:
    with path.open("rb") as file:
        return fingerprint(file)
