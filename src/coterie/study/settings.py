"""All settings, with their defaults. docs/reference.md explains each."""

from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import BaseModel, ConfigDict, Field, PositiveInt, ValidationError

_PACKAGE = Path(__file__).parents[1]
# A wheel carries the pipeline's files; a checkout has them at its root.
ROOT = _PACKAGE if (_PACKAGE / "dvc.yaml").exists() else _PACKAGE.parents[1]

Auto = Literal["auto"]
Column = Annotated[str, Field(coerce_numbers_to_str=True)]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Split(_Section):
    training: PositiveInt
    optimization: PositiveInt
    validation: PositiveInt
    test: PositiveInt | Literal["rest", "hsf_7"]


class Data(_Section):
    source: str = "mnist_5k"
    target: Column | None = None
    header: bool | None = None
    features: list[str] = Field(default=["contour"], min_length=1)
    damaged_contours: bool = False
    split: Split | Auto = "auto"


class Pool(_Section):
    kind: Literal["subspaces", "models"] | Auto = "auto"
    members: PositiveInt = 100
    features: PositiveInt = 32
    neighbours: PositiveInt = 1
    models: Annotated[list[str], Field(min_length=1)] | Auto = "auto"
    variants: PositiveInt | Auto = "auto"


class References(_Section):
    hidden_sizes: list[PositiveInt] = Field(default=[40, 80, 160], min_length=1)


class Search(_Section):
    population_size: int = Field(default=128, ge=2)
    generations: PositiveInt = 100
    replications: PositiveInt = 10
    optuna_replications: PositiveInt = 4
    max_members: PositiveInt | dict[str, PositiveInt] | None = None
    metric: str = "accuracy"
    global_validation: bool = False


class Preliminary(_Section):
    neighbours: list[PositiveInt] = [1, 3, 5]
    features: list[PositiveInt] = [8, 16, 32, 64]
    prototypes: list[PositiveInt] | Auto = "auto"


class Task(_Section):
    source: str
    name: str | None = None
    target: Column | None = None
    training: PositiveInt | Auto = "auto"
    validation: PositiveInt | Literal["training"] | Auto = "auto"


class Members(_Section):
    tasks: list[Task] | Auto = "auto"
    splits: PositiveInt = 5
    models: Annotated[list[str], Field(min_length=1)] | Auto = "auto"
    trials: PositiveInt = 6


class Fusion(_Section):
    rules: Annotated[list[str], Field(min_length=1)] | Literal["all"] = "all"


class Model(_Section):
    rule: str = "auto"


_PAIRS = ("cardinality", "max_ambiguity", "min_ambiguity")
_METHODS = ["ranked", "stochastic", "ga", *(f"nsga_{goal}" for goal in _PAIRS), "nsga2_cardinality"]
_METHODS += [*(f"optuna_{goal}" for goal in _PAIRS), "greedy", "margin"]


class Settings(_Section):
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


def load_settings(name: str | Path | None, **data: Any) -> Settings:
    """A settings file, or a ready-made one by name, with `data` settings replaced."""
    text = "" if name is None else _find(name).read_text("utf-8-sig")
    settings = parse_settings(text, str(name))
    given = {key: value for key, value in data.items() if value is not None}
    return settings.model_copy(update={"data": settings.data.model_copy(update=given)})


def parse_settings(text: str, origin: str) -> Settings:
    try:
        return Settings.model_validate(yaml.safe_load(text) or {})
    except yaml.YAMLError as error:
        raise ValueError(f"{origin} is not valid YAML: {error}") from None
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
    return isinstance(part, int) or not ("[" in part or part in ("Split", "constrained-int"))


def _find(name: str | Path) -> Path:
    ready = {path.stem: path for path in sorted((ROOT / "pipelines").glob("*.yaml"))}
    if Path(name).is_file():
        return Path(name)
    if Path(name).stem in ready and Path(name).parent in (Path(), Path("pipelines")):
        return ready[Path(name).stem]
    raise ValueError(
        f"there is no settings file {name}; the ready-made ones are {', '.join(ready)}"
    )
