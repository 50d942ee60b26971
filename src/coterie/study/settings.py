"""A study's settings: what can be set, with the defaults, and how they are read from YAML.

A settings file states only what it changes. docs/reference.md explains each setting, and
`coterie.study.defaults` says what "auto" stands for.
"""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, ValidationError
from ruamel.yaml import YAML, YAMLError

DECISIONS = ("miss_cost", "min_precision", "min_recall")

Auto = Literal["auto"]
Column = Annotated[str, Field(coerce_numbers_to_str=True)]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, serialize_by_alias=True)


class Split(_Section):
    training: PositiveInt
    optimization: PositiveInt
    validation: PositiveInt
    test: PositiveInt | Literal["rest", "hsf_7"]


class Data(_Section):
    source: str = "mnist_5k"
    target: Column | None = None
    header: bool | None = None
    sheet: Column | None = None
    drop: list[Column] = []
    keep: list[Column] = []
    group: Column | None = None
    time: Column | None = None
    weight: Column | None = None
    features: list[str] = Field(default=["contour"], min_length=1)
    damaged_contours: bool = False
    distorted_copies: Annotated[int, Field(ge=0, le=20)] = 0
    split: Split | Auto = "auto"


class Pool(_Section):
    kind: Literal["subspaces", "models"] | Auto = "auto"
    members: PositiveInt = 100
    features: PositiveInt = 32
    neighbours: PositiveInt = 1
    models: Annotated[list[str], Field(min_length=1)] | Auto = "auto"
    variants: PositiveInt | Auto = "auto"
    from_mlflow: Column | list[str] | None = None


class References(_Section):
    hidden_sizes: list[PositiveInt] = Field(default=[40, 80, 160], min_length=1)


class Search(_Section):
    population_size: int = Field(default=128, ge=2)
    generations: PositiveInt = 100
    replications: PositiveInt = 10
    optuna_replications: PositiveInt = 4
    max_members: PositiveInt | dict[str, PositiveInt] | None = None
    metric: str = "accuracy"
    positive: bool | Column | None = None
    miss_cost: PositiveFloat | None = None
    min_precision: Annotated[float, Field(gt=0, le=1)] | None = None
    min_recall: Annotated[float, Field(gt=0, le=1)] | None = None
    global_validation: bool = False
    costs: dict[Column, PositiveFloat] | Literal["measure"] | None = None
    max_cost: PositiveFloat | None = None
    max_latency_ms: PositiveFloat | None = None
    early_exit: Annotated[float, Field(ge=0, lt=1)] | None = None

    @property
    def decision(self) -> dict[str, float] | None:
        """The settings for the threshold, as the library's `decision` takes them."""
        given = self.model_dump(include=set(DECISIONS), exclude_none=True)
        return given or None

    @property
    def timed(self) -> bool:
        return self.costs == "measure" or self.max_latency_ms is not None


class Preliminary(_Section):
    neighbours: list[PositiveInt] = [1, 3, 5]
    features: list[PositiveInt] = [8, 16, 32, 64]
    prototypes: list[PositiveInt] | Auto = "auto"


class FusionTask(_Section):
    source: str
    name: str | None = None
    target: Column | None = None
    training: PositiveInt | Auto = "auto"
    validation: PositiveInt | Literal["training"] | Auto = "auto"


class Members(_Section):
    tasks: list[FusionTask] | Auto = "auto"
    splits: PositiveInt = 5
    models: Annotated[list[str], Field(min_length=1)] | Auto = "auto"
    trials: PositiveInt = 6


class Fusion(_Section):
    rules: Annotated[list[str], Field(min_length=1)] | Literal["all"] = "all"


class Model(_Section):
    rule: str = "auto"
    registered_name: Column | None = Field(default=None, alias="register")


_PAIRS = ("cardinality", "max_ambiguity", "min_ambiguity")
_METHODS = ["ranked", "stochastic", "ga", *(f"nsga_{goal}" for goal in _PAIRS), "nsga2_cardinality"]
_METHODS += [*(f"optuna_{goal}" for goal in _PAIRS), "greedy", "margin", "blend"]


class Settings(_Section):
    study: Literal["full", "short"] = "full"
    seed: int = Field(default=0, ge=0, lt=2**31)
    data: Data = Data()
    pool: Pool = Pool()
    references: References = References()
    methods: list[str] = Field(default=_METHODS, min_length=1)
    search: Search = Search()
    preliminary: Preliminary = Preliminary()
    members: Members = Members()
    fusion: Fusion = Fusion()
    model: Model = Model()

    def flat(self) -> dict[str, Any]:
        """By dotted name, such as "search.metric"."""
        flat: dict[str, Any] = {}
        for name, section in self.model_dump().items():
            if isinstance(section, dict):
                flat |= {f"{name}.{key}": value for key, value in section.items()}
            else:
                flat[name] = section
        return flat

    def differences(self, other: Settings) -> dict[str, tuple[Any, Any]]:
        """Our value and the other's, wherever they differ."""
        theirs = other.flat()
        ours = self.flat()
        return {key: (ours[key], theirs[key]) for key in ours if ours[key] != theirs[key]}


OWN_KEY = "coterie"  # holds our settings in a params.yaml that we share with the user

_PACKAGE = Path(__file__).parents[1]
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
    if any(changes.get(f"search.{name}") is not None for name in DECISIONS):
        values["search"] |= dict.fromkeys(DECISIONS)  # a new decision replaces the old one
    for name, value in changes.items():
        section, _, key = name.rpartition(".")
        if value is not None:
            (values[section] if section else values)[key] = value
    return settings_in(values, "the options")


def parse_yaml(text: str, origin: object) -> Any:
    """YAML 1.2, as DVC reads it: `no` is a word."""
    try:
        content = YAML(typ="safe").load(text) or {}
    except YAMLError as error:
        raise ValueError(f"{origin} is not valid YAML: {error}") from None
    if not isinstance(content, dict):
        raise ValueError(f"{origin} must hold names and their values")
    return content


def is_listed(setting: str, names: Collection[str]) -> bool:
    """Whether a setting's dotted name, or its section, is among the names."""
    return setting in names or setting.partition(".")[0] in names


def settings_in(content: Mapping[str, Any], origin: object) -> Settings:
    try:
        return Settings.model_validate(content.get(OWN_KEY, content))
    except ValidationError as error:
        # Where a setting has several forms, the form that matched furthest names the cause.
        worst = max(
            error.errors(), key=lambda each: (each["type"] == "extra_forbidden", len(each["loc"]))
        )
        place = ".".join(str(key) for key in worst["loc"] if _is_key(key))
        if worst["type"] == "extra_forbidden":
            raise ValueError(f"{origin}: unknown setting {place}") from None
        raise ValueError(f"{origin}: {place} is {worst['input']!r}. {worst['msg']}") from None


def _is_key(part: str | int) -> bool:
    """Pydantic's locations also name the branches of unions."""
    return isinstance(part, int) or not (
        "[" in part or part in ("Split", "constrained-int", "str", "bool")
    )


def _find(name: str | Path) -> Path:
    ready = {path.stem: path for path in sorted(READY_MADE.glob("*.yaml"))}
    if Path(name).is_file():
        return Path(name)
    if Path(name).stem in ready and Path(name).parent in (Path(), Path("pipelines")):
        return ready[Path(name).stem]
    raise ValueError(
        f"there is no settings file {name}; the ready-made ones are {', '.join(ready)}"
    )
