import pytest
import yaml
from dvc.utils.serialize import loads_yaml
from helpers import ROOT

from coterie.study.check import check_settings
from coterie.study.settings import Settings, load_settings, parse_yaml, settings_in


def test_params_yaml_is_complete():
    path = ROOT / "params.yaml"
    assert load_settings(path).model_dump() == yaml.safe_load(path.read_text())


@pytest.mark.parametrize("path", sorted(ROOT.glob("pipelines/*.yaml")), ids=lambda path: path.name)
def test_ready_made_files_are_valid_and_state_only_their_changes(path):
    check_settings(settings := load_settings(path))
    stated = yaml.safe_load(path.read_text())
    names = {
        f"{name}.{key}" for name, own in stated.items() if isinstance(own, dict) for key in own
    }
    names |= {name for name, own in stated.items() if not isinstance(own, dict)}
    assert names == settings.differences(Settings()).keys()
    assert "methods" in names  # DVC needs that one before any stage can add it


@pytest.mark.parametrize("word", ["no", "010", "on", "1e3x"])
def test_yaml_is_read_as_dvc_reads_it(word):
    text = f"data: {{target: {word}}}"
    expected = str(loads_yaml(text)["data"]["target"])
    assert settings_in(parse_yaml(text, ""), "").data.target == expected


def test_the_papers_protocol():
    settings = load_settings("sd19", {"data.source": "digits.npz"})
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
        check_settings(settings_in(parse_yaml(text, "params.yaml"), "params.yaml"))
