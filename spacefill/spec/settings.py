"""Every trainer's settings, declared once for the Python API, the CLI and saved files."""

import dataclasses
import math
import typing
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

from spacefill.base import checks

S = TypeVar("S", bound="Settings")


def setting(
    default: Any, help: str, least: float = 0, most: float = math.inf, options: tuple[str, ...] = ()
) -> Any:
    limits = {"least": least, "most": most, "options": options}
    return dataclasses.field(default=default, metadata={"help": help, **limits})


def kind_of(field: dataclasses.Field[Any]) -> type:
    """A setting's type, leaving out None, which means "chosen to suit the job"."""
    return (typing.get_args(field.type) or (field.type,))[0]


@dataclass(frozen=True)
class Settings:
    PRESETS: ClassVar[dict[str, dict[str, Any]]] = {}

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            name, value, kind = field.name, getattr(self, field.name), kind_of(field)
            least, most = field.metadata["least"], field.metadata["most"]
            if value is None:
                continue
            if kind is int:
                value = checks.whole(name, value, least, min(most, 2**53))
            elif kind is float:
                value = checks.real(name, value, least, most)
            elif kind is bool:
                value = bool(checks.choice(name, value, (False, True)))
            elif field.metadata["options"]:
                checks.choice(name, value, field.metadata["options"])
            object.__setattr__(self, name, value)

    @classmethod
    def resolve(cls: type[S], preset: str | None, given: dict[str, Any]) -> S:
        """What is given, then the preset, then the defaults. None counts as not given."""
        given = {name: value for name, value in given.items() if value is not None}
        names = [field.name for field in dataclasses.fields(cls)]
        for name in given.keys() - names:
            raise TypeError(f"unknown setting {name!r}; the settings are {', '.join(names)}")
        if preset is None:
            return cls(**given)
        base = cls.PRESETS[checks.choice("preset", preset, cls.PRESETS)]
        return cls(**{**base, **cls.preset_variant(given), **given})

    @classmethod
    def preset_variant(cls, given: dict[str, Any]) -> dict[str, Any]:
        """The preset's constants that follow from other choices."""
        return {}


@dataclass(frozen=True)
class NetworkSettings(Settings):
    """How a trainer builds its network from layer widths."""

    activation: str | None = setting(
        None, "tanh (the default), sine, relu, leaky_relu or identity."
    )
    output_activation: str | None = setting(
        None, "The last layer's. By default the same, or identity if that cannot reach the targets."
    )
    init: str | None = setting(
        None, "spread (the default), smooth, original, xavier, kaiming or normal."
    )
    bias: str | None = setting(
        None, "Starting biases. With none they stay zero.", options=("zero", "random", "none")
    )


@dataclass(frozen=True)
class GASettings(NetworkSettings):
    pop: int = setting(200, "Specimens (on each island).", 2)
    generations: int = setting(1000, "Generations.", 1)
    objective: str = setting("sf", "SF itself, or the original's pairs.", options=("sf", "proxy"))
    sets: int | None = setting(None, "Sets of n inputs drawn each generation.", 1)
    targets: int | None = setting(None, "Targets for each set.", 1)
    n_pairs: int = setting(200, "Pairs in the proxy task.", 1)
    mutation: str = setting("dense", "Change a few entries, or all.", options=("sparse", "dense"))
    mutation_rate: float = setting(0.05, "Share of entries that sparse mutation draws.", 0, 1)
    mutation_shrink: float = setting(1.0, "Mean factor on a mutated entry.")
    mutation_jitter: float = setting(0.0, "Deviation of that factor.")
    mutation_noise: float = setting(0.02, "Deviation of what is added to a mutated entry.")
    adapt: bool = setting(True, "Scale mutations by layer, and steer their size during the run.")
    loss_gap: float | None = setting(
        None, "Relative gap between median and top-tenth loss that adapting aims at, at first."
    )
    final_gap: float = setting(0.02, "Share of that gap left at the last generation.", 0, 1)
    rank_height: float = setting(1.953, "Fitness is height * (stretch * place)^exponent.")
    rank_stretch: float = setting(0.8, "See rank_height; place runs from -1 to 1.")
    rank_exponent: float = setting(3.0, "See rank_height.", 0, 50)
    survival_pressure: float = setting(0.0, "Fitness below which no child is assured.", -math.inf)
    roulette_pressure: float = setting(0.2, "Fitness below which no roulette is won.", -math.inf)
    tree_depth: int = setting(8, "Generations kept in the phylogenetic tree.", 1, 1000)
    consanguinity: int = setting(0, "Relatives this close or closer do not mate.")
    clone_generations: int = setting(0, "First generations in which children are clones.")
    parents: int = setting(50, "Most parents of a child, the primary included.", 1)
    crossover: str = setting("sparse", "Pick genes, or blend them.", options=("sparse", "dense"))
    crossover_decay: float = setting(0.6, "Dense crossover weighs a mate by (1 + depth)^-decay.")
    crossover_reach: float = setting(0.4, "The larger of its positive and negative weight sums.")
    polish: int = setting(0, "Gradient steps on each specimen in each generation.")
    polish_rate: float | None = setting(None, "Adam's starting rate for those steps.")
    islands: int = setting(1, "Separate populations, joined in a ring.", 1, 10**4)
    epoch: int = setting(50, "Generations between migrations.", 1)
    migrants: int = setting(4, "Specimens that each island sends to the next.")

    PRESETS: ClassVar = {
        "original": {
            "pop": 512, "generations": 200, "objective": "proxy", "init": "original",
            "mutation": "sparse", "mutation_shrink": 0.9, "mutation_jitter": 0.1,
            "mutation_noise": 0.3, "adapt": False, "survival_pressure": -3.0,
            "consanguinity": 2, "clone_generations": 7,
        }
    }  # fmt: skip

    @classmethod
    def preset_variant(cls, given: dict[str, Any]) -> dict[str, Any]:
        dense = given.get("mutation") == "dense"
        return {"mutation_shrink": 0.95, "mutation_noise": 0.2} if dense else {}


@dataclass(frozen=True)
class OptimizerSettings(Settings):
    steps: int | None = setting(None, "Steps. By default, more for smaller networks.", 1)
    optimizer: str = setting(
        "adam", "lipschitz needs no rate.", options=("sgd", "adam", "adadelta", "lipschitz")
    )
    rate: float | None = setting(None, "Peak learning rate. By default it suits the network.")
    schedule: str | None = setting(None, "How the rate changes.", options=("cosine", "constant"))
    momentum: float | None = setting(
        None, "Adam's first beta, SGD's momentum, or the cap on that of lipschitz (0: none).", 0, 1
    )
    smoothing: float | None = setting(None, "Adam's second beta, or Adadelta's rho.", 0, 0.999999)
    weight_decay: float = setting(0.0, "Share of each weight lost in a step.", 0, 1)
    bias_decay: float = setting(0.0, "Share of each bias lost in a step.", 0, 1)
    layer_rates: str = setting(
        "auto",
        "auto suits each layer's size; fan_out divides by the units that a layer feeds.",
        options=("auto", "equal", "fan_out"),
    )
    fold_rate: bool = setting(False, "Multiply the rate into the output delta (sgd, lipschitz).")
    forbid_flips: bool = setting(False, "Skip any update that would flip a parameter's sign.")
    backtrack: bool = setting(False, "Redo a step that was longer than 1 / L (lipschitz).")
    smooth_secant: bool = setting(True, "At power 1, take L from the squared loss (lipschitz).")


@dataclass(frozen=True)
class GDSettings(OptimizerSettings, NetworkSettings):
    objective: str = setting(
        "sf", "SF itself, fixed pairs, or anchored stretching.", options=("sf", "proxy", "stretch")
    )
    starts: int | None = setting(None, "Starts that share the first half of the steps.", 1, 1000)
    sets: int = setting(4, "Sets of n inputs in a step. Threads work on different sets.", 1)
    targets: int | None = setting(None, "Targets for each set.", 1)
    n_pairs: int = setting(2000, "Pairs in the proxy task.", 1)
    batch: int | None = setting(None, "Pairs in a step: all by default, 1 for online.", 1)
    candidates: int = setting(25, "Inputs from which stretching picks the nearest.", 1, 32)
    anchors: int = setting(10, "Anchors around the picked input.", 1, 31)
    anchor_spread: float = setting(0.1, "Their deviation from it.")
    anchor_rate: float = setting(0.8, "Their rate, over that of the pull.")

    PRESETS: ClassVar = {
        "original": {
            "objective": "proxy", "init": "original", "optimizer": "sgd", "rate": 0.11,
            "momentum": 0.0, "schedule": "constant", "layer_rates": "equal", "steps": 1000,
        }
    }  # fmt: skip

    @classmethod
    def preset_variant(cls, given: dict[str, Any]) -> dict[str, Any]:
        variant: dict[str, Any] = {}
        if given.get("objective") == "stretch":
            variant = {
                "activation": "sine", "bias": "none", "init": "kaiming",
                "optimizer": "adadelta", "rate": 0.001, "steps": None,
            }  # fmt: skip
        elif "batch" in given:
            # As many epochs as the full batch gets, each moving about as far.
            pairs = checks.whole("n_pairs", given.get("n_pairs", cls.n_pairs))
            batches = -(-pairs // checks.whole("batch", given["batch"]))
            variant = {"steps": 1000 * batches, "rate": 0.11 / batches}
        usual = variant.get("optimizer", "sgd")
        if given.get("optimizer", usual) != usual:
            variant |= {"rate": None, "momentum": None}
        return variant


@dataclass(frozen=True)
class GaussianizeSettings(OptimizerSettings):
    activation: str | None = setting(None, "Of the hidden layers; tanh by default.")
    loss: str = setting(
        "sliced",
        "Sliced Wasserstein with a nearest-neighbour KL, or moments: the KL + covariance term.",
        options=("sliced", "moments"),
    )
    batch: int = setting(1024, "Rows in each batch, if the table has as many.", 64, 4096)
    parts: int = setting(2, "Batches in a step. Threads work on different ones.", 1, 1024)
    neighbour_weight: float = setting(0.05, "Weight of the nearest-neighbour term.")
    noise: float = setting(0.0, "Deviation of noise added to the whitened rows in training.")
    validation: float = setting(0.1, "Share of rows that pick the best step.", 0.01, 0.4)
    holdout: float = setting(0.1, "Share of rows kept for the report alone.", 0.01, 0.4)
    samples: int = setting(200_000, "Rows to draw, if the data is a function.", 1)
