"""What a stage is.

The code that a stage runs: its module, and all of ours that it imports.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from inspect import signature
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Self

from coterie.study.artifacts.catalogue import CODE_FINGERPRINTS
from coterie.study.artifacts.formats import Artifact, Content, digest_of, fingerprint


@dataclass(frozen=True)
class Stage:
    """One step of a study: a plain function, with the settings and artifacts that it uses.

    The function takes by name any of the artifacts that it `reads`, and of `settings`, `map_tasks`,
    `identity` and `results`. It returns the values of those that it `writes`, in that order.
    """

    kind: str  # its name in dvc.yaml and in stored results
    function: str  # a dotted path below coterie; imported only when the stage runs
    settings: str = ""  # sections or dotted names, separated by spaces
    reads: Sequence[Artifact[Any]] = ()
    writes: Sequence[Artifact[Any]] = ()
    always: bool = False  # it looks outside the results, so it is never skipped
    per_method: bool = False
    method: str = ""

    @property
    def module(self) -> str:
        return self.function.rpartition(".")[0]

    @property
    def name(self) -> str:
        return f"{self.kind}@{self.method}" if self.method else self.kind

    @property
    def inputs(self) -> list[str]:
        code = [] if self.always else [CODE_FINGERPRINTS.of(self.kind)]
        return [artifact.path for artifact in (*code, *self.reads)]

    @property
    def outputs(self) -> list[str]:
        return [artifact.path for artifact in self.writes]

    def of(self, method: str) -> Self:
        return replace(self, method=method, writes=[own.of(method) for own in self.writes])

    def compute(self, folder: Path, offers: Mapping[str, Callable[[], Any]]) -> dict[str, Content]:
        """Call the function with what it asks for, and encode what it returns."""
        function = resolve_name(f"coterie.{self.function}")
        wanted = signature(function).parameters
        arguments = {name: offer() for name, offer in offers.items() if name in wanted}
        arguments |= {own.name: own.read(folder) for own in self.reads if own.name in wanted}
        returned = function(**arguments)
        values = [returned] if len(self.writes) == 1 else returned
        pairs = zip(self.writes, values, strict=True)
        return {artifact.path: artifact.format.encode(value) for artifact, value in pairs}


PACKAGE = Path(__file__).parents[2]

_IMPORT = re.compile(r"^ *from coterie\.?([\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_LOADED_BY_NAME = re.compile(r'import_module\(f"coterie\.([\w.]+)\.\{')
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
    for package in _LOADED_BY_NAME.findall(source):
        needed |= {*_file_of(package).parent.glob("*.py")}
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
