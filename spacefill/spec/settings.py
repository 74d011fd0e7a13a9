"""The settings of the GA and of descent."""

import functools
import math
from dataclasses import dataclass
from typing import Any, ClassVar

from spacefill.base import checks

from .activations import ACTIVATIONS
from .fields import Needs, Settings, both, setting, when
from .optimizers import OPTIMIZERS

ON_SF, ON_PAIRS, STRETCHING = (when("objective", name) for name in ("sf", "proxy", "stretch"))
DENSE_CROSSOVER = when("crossover", "dense")
ISLANDS = Needs("two or more islands", lambda s: s.islands > 1)
POLISH = Needs("polish", lambda s: s.polish > 0)
COOLING = Needs("adapt or polish", lambda s: s.adapt or s.polish > 0)
FAMILIES = when("algorithm", "families")
# Even `crossover="sparse"`, which is a default, asks for an operator that families do not have.
CLASSIC = when("algorithm", "classic")._replace(strict=True)
LEAD_IN = "Share of the run that squares the distance, so as to reach rare rows."
STAGES = (
    "Stand-ins to train on first, each as NxOUTPUTS:STEPS, such as 100x32:500,1000x32:200; or none."
)

_classic = functools.partial(setting, needs=CLASSIC)


def _taken(name: str) -> Needs:
    return when("optimizer", *(key for key, row in OPTIMIZERS.items() if name in row.takes))


@dataclass(frozen=True, kw_only=True)
class NetworkSettings(Settings):
    """How a trainer builds its network from layer widths."""

    activation: str | None = setting(
        None, f"Of the hidden layers: {', '.join(ACTIVATIONS)}. By default, tanh."
    )
    output_activation: str | None = setting(
        None, "The last layer's. By default the same, or identity if that suits the targets."
    )
    init: str | None = setting(
        None,
        "auto (the default on SF), taught, spread, smooth, original, xavier, kaiming or normal.",
    )
    bias: str | None = setting(
        None, "Starting biases. With none they stay zero.", options=("zero", "random", "none")
    )


@dataclass(frozen=True, kw_only=True)
class TableSettings(Settings):
    """Which rows of the user's own targets a trainer sees."""

    holdout: float | None = setting(
        None, "Share of the data's rows kept for the score alone.", 0, 0.4
    )
    validation: float | None = setting(None, "Share of the rows that tells when to stop.", 0, 0.4)
    keep_wild: bool | None = setting(
        None, "Train on outliers too: isolated rows far from the rest."
    )


@dataclass(frozen=True, kw_only=True)
class GASettings(TableSettings, NetworkSettings):
    """The settings of `evolve`. The reference of settings describes each."""

    pop: int = setting(200, "Specimens (on each island).", 2)
    generations: int | None = setting(
        None, "Generations. By default, more for smaller networks.", 1
    )
    objective: str = setting(
        "sf",
        "SF itself, the original's pairs, or in Python a loss of your own.",
        options=("sf", "proxy", "loss"),
    )
    algorithm: str = setting(
        "families",
        "An evolution strategy, or the classic operators of RECURSIVE_NODES.",
        options=("families", "classic"),
    )
    starts: int | None = setting(None, "Families that compete at first.", 1, 1000, needs=FAMILIES)
    sets: int | None = setting(None, "Sets of n inputs that score a specimen.", 1, needs=ON_SF)
    targets: int | None = setting(None, "Targets for each set.", 1, needs=ON_SF)
    lead_in: float | None = setting(None, LEAD_IN, 0, 1, needs=both(FAMILIES, ON_SF))
    stages: str | None = setting(None, STAGES, needs=both(FAMILIES, ON_SF))
    n_pairs: int = setting(200, "Pairs in the proxy task.", 1, needs=ON_PAIRS)
    mutation_size: float | None = setting(
        None,
        "On SF, how far a mutation first moves the outputs, over a target's distance from them. "
        "With your own loss, the root mean square of the first changes to the weights.",
        needs=FAMILIES,
    )
    mutation: str = _classic("dense", "Change a few entries, or all.", options=("sparse", "dense"))
    mutation_rate: float = setting(
        0.05, "Share of entries that sparse mutation draws.", 0, 1, needs=when("mutation", "sparse")
    )
    mutation_shrink: float = _classic(1.0, "Mean factor on a mutated entry.")
    mutation_jitter: float = _classic(0.0, "Deviation of that factor.")
    mutation_noise: float = _classic(0.02, "Deviation of what is added to a mutated entry.")
    adapt: bool = _classic(True, "Scale mutations by layer, and steer their size during the run.")
    loss_gap: float | None = setting(
        None,
        "Relative gap between median and top-tenth loss that adapting aims at, at first.",
        needs=both(CLASSIC, when("adapt", True)),
    )
    final_gap: float = setting(
        0.02, "Share of that gap left at the last generation.", 0, 1, needs=both(CLASSIC, COOLING)
    )
    rank_height: float = _classic(1.953, "Fitness is height * (stretch * place)^exponent.")
    rank_stretch: float = _classic(0.8, "See rank_height; place runs from -1 to 1.")
    rank_exponent: float = _classic(3.0, "See rank_height.", 0, 50)
    survival_pressure: float = _classic(0.0, "Fitness below which no child is assured.", -math.inf)
    roulette_pressure: float = _classic(0.2, "Fitness below which no roulette is won.", -math.inf)
    tree_depth: int = _classic(8, "Generations kept in the phylogenetic tree.", 1, 1000)
    consanguinity: int = _classic(0, "Relatives this close or closer do not mate.")
    clone_generations: int = _classic(0, "First generations in which children are clones.")
    parents: int = _classic(50, "Most parents of a child, the primary included.", 1)
    crossover: str = _classic("sparse", "Pick genes, or blend them.", options=("sparse", "dense"))
    crossover_decay: float = setting(
        0.6, "Dense crossover weighs a mate by (1 + depth)^-decay.", needs=DENSE_CROSSOVER
    )
    crossover_reach: float = setting(
        0.4, "The larger of its positive and negative weight sums.", needs=DENSE_CROSSOVER
    )
    polish: int = _classic(0, "Gradient steps on each specimen in each generation.")
    polish_rate: float | None = setting(None, "Adam's starting rate for those steps.", needs=POLISH)
    islands: int = setting(1, "Separate populations, joined in a ring.", 1, 10**4)
    epoch: int | None = setting(
        None, "Generations between migrations. By default, enough to keep workers busy.", 1,
        needs=ISLANDS,
    )  # fmt: skip
    migrants: int = setting(
        4, "Specimens that each island sends to the next. Families send one parent.", needs=ISLANDS
    )

    EVERYDAY: ClassVar = ("pop", "seconds", "generations", "objective")
    LENGTH: ClassVar = "generations"
    PRESETS: ClassVar = {
        "original": {
            "algorithm": "classic",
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


@dataclass(frozen=True, kw_only=True)
class OptimizerSettings(Settings):
    steps: int | None = setting(None, "Steps. By default, more for smaller networks.", 1)
    optimizer: str = setting("adam", "lipschitz needs no rate.", options=OPTIMIZERS)
    rate: float | None = setting(
        None, "Peak learning rate. By default it suits the network.", needs=_taken("rate")
    )
    schedule: str | None = setting(None, "How the rate changes.", options=("cosine", "constant"))
    momentum: float | None = setting(
        None,
        "Adam's first beta, SGD's momentum, or the cap on that of lipschitz (0: none).",
        0,
        1,
        needs=_taken("momentum"),
    )
    smoothing: float | None = setting(
        None, "Adam's second beta, or Adadelta's rho.", 0, 0.999999, needs=_taken("smoothing")
    )
    weight_decay: float = setting(0.0, "Share of each weight lost in a step.", 0, 1)
    bias_decay: float = setting(0.0, "Share of each bias lost in a step.", 0, 1)
    layer_rates: str = setting(
        "auto",
        "auto suits each layer's size; fan_out divides by the units that a layer feeds.",
        options=("auto", "equal", "fan_out"),
    )
    fold_rate: bool = setting(
        False, "Multiply the rate into the output delta.", needs=_taken("fold_rate")
    )
    forbid_flips: bool = setting(False, "Skip any update that would flip a parameter's sign.")
    backtrack: bool = setting(
        False, "Redo a step that was longer than 1 / L.", needs=_taken("backtrack")
    )
    smooth_secant: bool = setting(
        True, "At power 1, take L from the squared loss.", needs=_taken("smooth_secant")
    )


@dataclass(frozen=True, kw_only=True)
class GDSettings(TableSettings, OptimizerSettings, NetworkSettings):
    """The settings of `descend`. The reference of settings describes each."""

    objective: str = setting(
        "sf", "SF itself, fixed pairs, or anchored stretching.", options=("sf", "proxy", "stretch")
    )
    optimizer: str | None = setting(  # type: ignore[assignment]
        None, "By default soap, or adam where that is as good.", options=OPTIMIZERS
    )
    starts: int | None = setting(None, "Starts that compete at first.", 1, 1000)
    sets: int | None = setting(None, "Sets of n inputs in a step.", 1, needs=ON_SF)
    targets: int | None = setting(None, "Targets for each set.", 1, needs=ON_SF)
    lead_in: float | None = setting(None, LEAD_IN, 0, 1, needs=ON_SF)
    stages: str | None = setting(None, STAGES, needs=ON_SF)
    n_pairs: int = setting(2000, "Pairs in the proxy task.", 1, needs=ON_PAIRS)
    batch: int | None = setting(
        None, "Pairs in a step: all by default, 1 for online.", 1, needs=ON_PAIRS
    )
    candidates: int = setting(
        25, "Inputs from which stretching picks the nearest.", 1, 32, needs=STRETCHING
    )
    anchors: int = setting(10, "Anchors around the picked input.", 1, 31, needs=STRETCHING)
    anchor_spread: float = setting(0.1, "Their deviation from it.", needs=STRETCHING)
    anchor_rate: float = setting(0.8, "Their rate, over that of the pull.", needs=STRETCHING)

    EVERYDAY: ClassVar = ("seconds", "steps", "objective", "optimizer")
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
