"""Fingerprints of the code that a stage runs, so that it runs again when that code changes.

The code is the stage's module and all of ours that it imports, the libraries that shape its
results, and any module of the user's that `pool.models` names. DVC follows no imports, so the
first stage writes these fingerprints to files, and every other stage depends on its file.
"""

import ast
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib import metadata
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path

from coterie.study.artifacts.formats import digest_of, fingerprint
from coterie.study.runner.stage import Stage
from coterie.study.settings import Settings

PACKAGE = Path(__file__).parents[2]
_USER_FILE = "file:"  # begins the key of a user's source file; ours are paths below the package

# The libraries whose version can change a result, by the name that imports each. Those that only
# move data or messages about, such as MLflow, are left out: an upgrade should not cost a search.
_ALWAYS_USED = ("numpy", "scipy", "scikit-learn")
_LIBRARIES = {
    "bs4": ["beautifulsoup4"],
    "catboost": ["catboost"],
    "dateutil": ["python-dateutil"],
    "lightgbm": ["lightgbm"],
    "matplotlib": ["matplotlib"],
    "numba": ["numba", "llvmlite"],
    "optuna": ["optuna"],
    "pandas": ["pandas", "pyarrow"],
    "PIL": ["pillow"],
    "python_calamine": ["python-calamine"],
    "xgboost": ["xgboost", "xgboost-cpu"],
}

# Our own imports are found by patterns, since parsing the whole package would slow every run.
_IMPORT = re.compile(r"^ *(?:from|import) ([\w.]+)(?: import (\([^)]*\)|.*))?", re.MULTILINE)
_LOADED_BY_NAME = re.compile(r'import_module\(f"coterie\.([\w.]+)\.\{')
_FOR_TYPES_ONLY = re.compile(r"^if TYPE_CHECKING:\n(?: .*\n|\n)*", re.MULTILINE)


def code_fingerprints(stage: Stage, settings: Settings) -> dict[str, str]:
    """The hash of each source file that the stage runs, and the version of each library."""
    files = our_files(stage.module)
    fingerprints = {path.relative_to(PACKAGE).as_posix(): _hashed(path) for path in files}
    imported = {module.partition(".")[0] for path in files for module, _ in _imports(path)}
    libraries = {*_ALWAYS_USED, *(name for top in imported for name in _LIBRARIES.get(top, []))}
    if stage.uses("pool.models"):
        user_files, user_libraries = user_code(settings)
        libraries |= user_libraries
        for path in user_files:
            fingerprints[_USER_FILE + Path(os.path.relpath(path)).as_posix()] = _hashed(path)
    versions = {f"library:{name}": version for name in libraries if (version := _version(name))}
    return dict(sorted((fingerprints | versions).items()))


def source_files(fingerprints: dict[str, str], package: str) -> dict[str, str]:
    """The hashes among stored fingerprints, by path from a project with our code in `package`."""
    files = {}
    for key, digest in fingerprints.items():
        if key.startswith(_USER_FILE):
            files[key.removeprefix(_USER_FILE)] = digest
        elif ":" not in key:
            files[f"{package}/{key}"] = digest
    return files


@cache
def package_fingerprint() -> str:
    """One hash of all our source, by which two processes tell that they run the same."""
    sources = (path for path in PACKAGE.rglob("*.py") if path.parent.name != "pipelines")
    return digest_of(sorted(map(_hashed, sources)))


def our_files(module: str) -> set[Path]:
    """The file of a module below `coterie`, and all our files that it needs, however indirectly."""
    found: set[Path] = set()
    waiting = [_file_of(module)]
    while waiting:
        found.add(path := waiting.pop())
        waiting += _needed_by(path) - found
    return found


def user_code(settings: Settings) -> tuple[set[Path], set[str]]:
    """The user's files, and the installed libraries, behind the import paths in `pool.models`.

    Nothing is imported, so none of the user's code runs.
    """
    models = settings.pool.models
    waiting = [name for name in models if "." in name] if isinstance(models, list) else []
    files: set[Path] = set()
    libraries: set[str] = set()
    while waiting:
        name = waiting.pop()
        top = name.partition(".")[0]
        if top == "coterie" or top in sys.stdlib_module_names:
            continue
        if (root := _users_root(top)) is None:
            libraries.update(_distributions().get(top, []))
            continue
        for path in set(_files_along(root, name)) - files:
            files.add(path)
            waiting += _names_imported_by(path, root)
    return files, libraries


@cache
def _needed_by(path: Path) -> set[Path]:
    """Our files that one of ours imports, loads by name, or fills in as templates."""
    needed = set()
    for module, names in _imports(path):
        top, _, below = module.partition(".")
        if top == "coterie":
            needed.add(_file_of(below))
            needed.update(_file_of(f"{below}.{name}") for name in re.findall(r"\w+", names))
    for package in _LOADED_BY_NAME.findall(_source(path)):
        needed.update(_file_of(package).parent.glob("*.py"))
    if "PackageLoader(" in _source(path):
        needed.update(path.parent.glob("templates/*"))
    return {file for file in needed if file.is_file() and file != PACKAGE / "__init__.py"}


@cache
def _imports(path: Path) -> list[tuple[str, str]]:
    """Each module that one of our files imports, with the text that lists the names it takes."""
    return _IMPORT.findall(_source(path))


@cache
def _source(path: Path) -> str:
    return _FOR_TYPES_ONLY.sub("", path.read_text("utf-8")) if path.suffix == ".py" else ""


def _file_of(module: str) -> Path:
    """A folder without __init__.py is no package: git leaves such folders behind, with bytecode."""
    path = PACKAGE.joinpath(*module.split("."))
    return path / "__init__.py" if (path / "__init__.py").is_file() else path.with_suffix(".py")


def _users_root(top: str) -> Path | None:
    """The folder that holds a top-level module, unless that module is an installed library."""
    spec = PathFinder.find_spec(top, [str(Path.cwd()), *sys.path]) or find_spec(top)
    place = spec and next(iter(spec.submodule_search_locations or []), spec.origin)
    if not place or {"site-packages", "dist-packages"} & set(Path(place).parts):
        return None
    return Path(place).parent


def _files_along(root: Path, name: str) -> Iterator[Path]:
    """The files that run when a dotted name is imported: those of its packages, and its own."""
    for part in name.split("."):
        root = root / part
        yield from filter(Path.is_file, [root / "__init__.py", root.with_name(f"{root.name}.py")])


def _names_imported_by(path: Path, root: Path) -> Iterable[str]:
    """The dotted names that a user's file imports, with relative imports made absolute."""
    names = []
    package = path.parent.relative_to(root).parts
    with suppress(SyntaxError):  # importing the file will report it
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                parents = package[: len(package) - node.level + 1] if node.level else ()
                module = [*parents, node.module] if node.module else [*parents]
                names += [".".join([*module, alias.name]) for alias in node.names]
    return names


_distributions = cache(metadata.packages_distributions)


@cache
def _version(library: str) -> str | None:
    try:
        return metadata.version(library)
    except metadata.PackageNotFoundError:
        return None


@cache
def _hashed(path: Path) -> str:
    with path.open("rb") as file:
        return fingerprint(file)
