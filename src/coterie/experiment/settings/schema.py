"""All settings, with their defaults. docs/reference.md explains each."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt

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
    global_validation: bool = False
    costs: dict[Column, PositiveFloat] | Literal["measure"] | None = None
    max_cost: PositiveFloat | None = None
    max_latency_ms: PositiveFloat | None = None
    early_exit: Annotated[float, Field(ge=0, lt=1)] | None = None

    @property
    def timed(self) -> bool:
        return self.costs == "measure" or self.max_latency_ms is not None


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

    def differences(self, other: "Settings") -> dict[str, tuple[Any, Any]]:
        """Our value and the other's, wherever they differ."""
        theirs = other.flat()
        return {key: (own, theirs[key]) for key, own in self.flat().items() if own != theirs[key]}
