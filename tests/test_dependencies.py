"""pyproject.toml declares all that the source imports, and importing it has no side effects."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions

from helpers import ROOT, sh

DEVELOPMENT_EXTRAS = {"test", "bench"}
USERS_LIBRARIES = {"xgboost", "catboost"}  # imported only to handle a model that the user brings


def imported_modules():
    for path in (ROOT / "src").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module.partition(".")[0]


def normalised(names):
    return {re.sub(r"[-_.]+", "-", name).lower() for name in names}


def declared_packages():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    requirements = project["dependencies"]
    for extra, more in project["optional-dependencies"].items():
        if extra not in DEVELOPMENT_EXTRAS:
            requirements += more
    # Both names in "dask[distributed]" are packages.
    return normalised(re.findall(r"(?:^|\[)([\w.-]+)", "\n".join(requirements), re.MULTILINE))


def test_every_import_is_declared():
    modules = set(imported_modules()) - sys.stdlib_module_names - USERS_LIBRARIES - {"coterie"}
    providers, declared = packages_distributions(), declared_packages()
    assert "sklearn" in modules
    assert {name for name in modules if not normalised(providers.get(name, [])) & declared} == set()


def test_importing_our_modules_leaves_the_environment_alone(tmp_path):
    script = "import os; before = dict(os.environ); import coterie.cli, coterie.tracking.store"
    sh(f"env -u DO_NOT_TRACK python -c '{script}; assert os.environ == before'", tmp_path)


def test_a_command_turns_usage_data_off(tmp_path):
    report = "print([os.environ.get(n) for n in ('MLFLOW_DISABLE_TELEMETRY', 'DVC_NO_ANALYTICS')])"
    script = (
        f"import atexit, os, coterie.cli; atexit.register(lambda: {report}); coterie.cli.main()"
    )
    unset = "env -u MLFLOW_DISABLE_TELEMETRY -u DVC_NO_ANALYTICS"
    assert "['true', '1']" in sh(f'{unset} python -c "{script}" --help', tmp_path)
