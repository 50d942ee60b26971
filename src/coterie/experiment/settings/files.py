"""Settings from YAML. A file states what it changes; the rest keep their defaults."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from ruamel.yaml import YAML, YAMLError

from coterie.experiment.settings.schema import Settings

OWN_KEY = "coterie"  # holds our settings in a params.yaml that we share with the user

_PACKAGE = Path(__file__).parents[2]
# A wheel carries the ready-made files; a checkout has them at its root.
READY_MADE = (_PACKAGE if (_PACKAGE / "pipelines").exists() else _PACKAGE.parents[1]) / "pipelines"
SHORT_STUDY = READY_MADE / "short.yaml"  # that `fit` runs


def load_settings(name: str | Path | None, changes: Mapping[str, Any] | None = None) -> Settings:
    """A settings file, or a ready-made one by name, with `changes` by dotted name."""
    stated = {} if name is None else parse_yaml(_find(name).read_text("utf-8-sig"), name)
    return changed(settings_in(stated, name), changes or {})


def changed(settings: Settings, changes: Mapping[str, Any]) -> Settings:
    """A change to None is no change: it is an option that was not given."""
    values = settings.model_dump()
    for name, value in changes.items():
        section, _, key = name.rpartition(".")
        if value is not None:
            (values[section] if section else values)[key] = value
    return settings_in(values, "the options")


def parse_yaml(text: str, origin: object, *, editable: bool = False) -> Any:
    """YAML 1.2, as DVC reads it: `no` is a word. An `editable` result keeps its comments."""
    reader = YAML(typ="rt" if editable else "safe")
    reader.preserve_quotes = True
    try:
        content = reader.load(text) or {}
    except YAMLError as error:
        raise ValueError(f"{origin} is not valid YAML: {error}") from None
    if not isinstance(content, dict):
        raise ValueError(f"{origin} must hold names and their values")
    return content


def settings_in(content: Mapping[str, Any], origin: object) -> Settings:
    try:
        return Settings.model_validate(content.get(OWN_KEY, content))
    except ValidationError as error:
        # Where a setting has several forms, the form that matched furthest names the cause.
        worst = max(
            error.errors(), key=lambda own: (own["type"] == "extra_forbidden", len(own["loc"]))
        )
        place = ".".join(str(key) for key in worst["loc"] if _is_key(key))
        if worst["type"] == "extra_forbidden":
            raise ValueError(f"{origin}: unknown setting {place}") from None
        raise ValueError(f"{origin}: {place} is {worst['input']!r}. {worst['msg']}") from None


def _is_key(part: str | int) -> bool:
    """Pydantic's locations also name the branches of unions."""
    return isinstance(part, int) or not ("[" in part or part in ("Split", "constrained-int", "str"))


def _find(name: str | Path) -> Path:
    ready = {path.stem: path for path in sorted(READY_MADE.glob("*.yaml"))}
    if Path(name).is_file():
        return Path(name)
    if Path(name).stem in ready and Path(name).parent in (Path(), Path("pipelines")):
        return ready[Path(name).stem]
    raise ValueError(
        f"there is no settings file {name}; the ready-made ones are {', '.join(ready)}"
    )
