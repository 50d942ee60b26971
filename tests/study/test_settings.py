import pytest
import yaml
from helpers import ROOT

from coterie.study.inputs import check_settings
from coterie.study.settings import Settings, load_settings, parse_settings


@pytest.mark.parametrize(
    "path", [ROOT / "params.yaml", *ROOT.glob("pipelines/*.yaml")], ids=lambda path: path.name
)
def test_ready_made_files_are_valid_and_complete(path):
    settings = load_settings(path)
    check_settings(settings)
    assert settings.model_dump() == yaml.safe_load(path.read_text())


def test_the_papers_protocol():
    settings = load_settings("sd19", source="digits.npz")
    search = settings.search
    assert 5 * search.replications * search.population_size * search.generations == 19_200_000
    assert list(settings.data.split.model_dump().values()) == [5000, 10_000, 10_000, "hsf_7"]
    assert settings.data.source == "digits.npz"


def test_the_reference_explains_every_setting():
    manual = (ROOT / "docs/reference.md").read_text()
    for section, values in Settings().model_dump().items():
        for name in (
            [f"{section}.{key}" for key in values] if isinstance(values, dict) else [section]
        ):
            assert f"`{name}`" in manual


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("search: {generation: 5}", "unknown setting search.generation$"),
        (
            "data: {split: {training: 5, optimization: 5, validation: 5, tests: 5}}",
            "unknown setting data.split.tests",
        ),
        ("search: {generations: 0}", "search.generations is 0"),
        ("search: {generations: 5", "not valid YAML"),
        ("methods: [tabu]", "unknown method 'tabu'"),
        ("methods: [nsga_size]", "unknown objective 'size'"),
        ("methods: [ga, ga]", "listed twice"),
        ("fusion: {rules: [best]}", "unknown fusion rule"),
        ("pool: {features: 133}", "pool.features must be a whole number from 1 to 132"),
        ("search: {metric: log_loss}", "needs probabilities"),
    ],
)
def test_the_cause_is_named(text, message):
    with pytest.raises(ValueError, match=message):
        check_settings(parse_settings(text, "params.yaml"))
