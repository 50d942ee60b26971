"""What counts as the code of a stage."""

import grimp
import pytest
import sklearn

from coterie.papers.stages import study_of
from coterie.study.runner.fingerprints import code_fingerprints, source_files
from coterie.study.settings import load_settings

SETTINGS = load_settings(None)
STAGES = {stage.kind: stage for stage in study_of(SETTINGS)}


def our_files(kind):
    return [path[2:] for path in source_files(code_fingerprints(STAGES[kind], SETTINGS), ".")]


@pytest.fixture(scope="module")
def graph():
    return grimp.build_graph("coterie", exclude_type_checking_imports=True, cache_dir=None)


@pytest.mark.parametrize("kind", STAGES)
def test_a_stages_fingerprints_cover_its_imports(kind, graph):
    entry = f"coterie.{STAGES[kind].module}"
    modules = (path.removesuffix(".py").removesuffix("/__init__") for path in our_files(kind))
    covered = {"coterie", *(f"coterie.{module.replace('/', '.')}" for module in modules)}
    assert {entry} | graph.find_upstream_modules(entry) <= covered


@pytest.mark.parametrize("kind", STAGES)
def test_an_edit_to_a_page_or_a_command_costs_no_computation(kind):
    packages = {path.partition("/")[0] for path in our_files(kind)}
    assert packages & {"report", "cli", "tracking"} == {"report"} & {kind}


def test_code_that_is_loaded_by_name_counts():
    assert "selection/searches/ga.py" in our_files("search")
    assert "report/templates/report.html" in our_files("report")


def test_a_library_counts_where_it_is_used():
    training, report = (code_fingerprints(STAGES[kind], SETTINGS) for kind in ("predict", "report"))
    assert training["library:scikit-learn"] == sklearn.__version__
    assert "library:lightgbm" in training
    assert "library:matplotlib" in report.keys() - training.keys()


@pytest.fixture
def users_code(tmp_path, monkeypatch):
    """The fingerprints of a stage, where the pool names a function in a user's package."""
    sources = {
        "mine/models.py": "import json, rich\nfrom . import steps\nraise SystemExit('it ran')",
        "mine/steps.py": "def step():\n    from shared.words import WORDS",
        "mine/unused.py": "",
        "shared/__init__.py": "",
        "shared/words.py": "import mine.models",
    }
    for name, source in sources.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(source)
    monkeypatch.chdir(tmp_path)
    settings = load_settings(None, {"pool.models": ["tree", "mine.models.make"]})
    return lambda kind: code_fingerprints(STAGES[kind], settings)


def test_a_users_module_counts_with_what_it_imports(users_code):
    files = source_files(users_code("predict"), "ours")
    assert {path for path in files if not path.startswith("ours/")} == {
        "mine/models.py",
        "mine/steps.py",
        "shared/__init__.py",
        "shared/words.py",
    }
    assert "library:rich" in users_code("predict")


def test_a_users_module_does_not_count_for_reading_the_data(users_code):
    assert all(path.startswith("ours/") for path in source_files(users_code("prepare"), "ours"))
