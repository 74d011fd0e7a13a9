"""Training the one-to-one Gaussianizer, on the exact likelihood."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from spacefill.base.seeds import key
from spacefill.kernels.flow.likelihood import LikelihoodBatch, likelihood_scratch
from spacefill.kernels.runtime.ahead import compile_ahead
from spacefill.kernels.runtime.jit import read_only
from spacefill.kernels.search.nearest import nearest_other
from spacefill.kernels.vector.simd import LANES
from spacefill.model.flow.maps import ColumnMaps
from spacefill.model.flow.network import Flow
from spacefill.model.flow.wiring import wire
from spacefill.model.network import Network
from spacefill.spec.gaussianize_settings import GaussianizeSettings
from spacefill.tables import Schema
from spacefill.training.gradient.optimizers import fresh_state, layer_scales
from spacefill.training.gradient.schedule import with_optimizer
from spacefill.training.gradient.stepper import Stepper
from spacefill.training.splitting import Split
from spacefill.training.task import Outcome, Stopping
from spacefill.training.trainer import Arrays, Job, next_multiple

from .copula import cell_intervals, fit_maps, levels_in
from .normalizer import Normalizer, Rows
from .review import review
from .triangular import FreeParameters

# For tables up to so many columns: the units in a group, and the hidden layers.
SHAPES = {4: (16, 4), 12: (12, 4), 24: (8, 3), 100: (4, 2), math.inf: (4, 1)}
# Larger steps learn less for their time, and parts of fewer rows cost more for each.
BATCH, PARTS, CLIP = 64, 4, 10.0
# The default length, unless that would take more than WORK multiply-adds.
EPOCHS, FEWEST_STEPS, MOST_STEPS = 125, 2000, 10_000
WORK, FEWEST_WIDE_STEPS = 2.5e11, 200
# The rate grows with the rows, since long steps on few of them only fit their noise.
RATE_PER_ROW, LEAST_RATE, MOST_RATE = 3e-6, 0.006, 0.025
STOPPING = Stopping(checks=30, tolerance=1.0, patience=5, proof=1.0)
# Given columns are never drawn, so their own density need only tell a wrong context.
GIVEN_EMPHASIS = 0.1
# They often all but fix the rest, and so sharp a law gains from steps long after others overfit.
GIVEN_STEPS = 25_000
SCORED_ROWS = 1000  # Training rows that show whether a run is memorising, or only noisy.
TRUSTED_ROWS = 30  # Fewer validation rows must show a clearer gain over the copula.
# The result is a running mean of the parameters, which has less of the steps' noise. It takes in
# this share of them, this many times in a run.
AVERAGING, AVERAGES = 0.15, 120


@dataclass(frozen=True, eq=False, kw_only=True)
class RawRows(Rows):
    """All three sets of rows are in the table's own units. `given` has places in the table."""

    given: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))

    @property
    def stopping(self) -> Stopping:
        return STOPPING._replace(proof=max(TRUSTED_ROWS / len(self.validation), 1.0))

    def losses(self, net: Network, seed: int) -> np.ndarray:
        assert isinstance(net, Flow)
        return -net.log_density(self.validation, key(seed, "validation"))

    def training_loss(self, net: Network, seed: int) -> float:
        assert isinstance(net, Flow)
        rows = self.training[: max(len(self.validation), SCORED_ROWS)]
        return -float(net.log_density(rows, key(seed, "training")).mean())

    def intervals(self, maps: ColumnMaps) -> np.ndarray:
        """Those of the training rows, worked out once: every network of a run has the same maps."""
        if "_intervals" not in vars(self):
            vars(self)["_intervals"] = cell_intervals(maps, self.training)
        return vars(self)["_intervals"]

    def restored(self, net: Network) -> Flow:
        """Outputs spread wider on unseen rows, so each is narrowed as validation rows show."""
        assert isinstance(net, Flow)
        maps, twin = net.maps, net.copy()
        squares = np.square(net(self.validation, 0)[:, maps.order], dtype=np.float64)
        excess = np.maximum(np.nan_to_num(squares.mean(axis=0)) - 1, 1e-9)
        # An excess that chance or one outlier explains counts for nothing.
        sure = np.maximum(excess - np.nan_to_num(squares.var(axis=0)) / len(squares) / excess, 0)
        factors = np.where(maps.fixed | maps.all_levels, 1, 1 / np.sqrt(1 + sure))
        twin.weights[-1][:] *= factors[:, None]
        twin.biases[-1][:] *= factors
        return twin

    def outcome(self, net: Network, seed: int) -> Outcome:
        assert isinstance(net, Flow)
        copula = _copula(net, self.intervals(net.maps))
        return review(
            self.restored(net),
            self.restored(copula),
            self.held_out,
            self.training,
            key(seed, "report"),
        )


def arrange(
    data: np.ndarray,
    schema: Schema,
    split: Split,
    widths: Sequence[int] | None,
    given: Sequence[int],
    rng: np.random.Generator,
) -> tuple[Flow, RawRows]:
    """The copula, in a network of the right shape, and the rows. No held-out row shapes it."""
    compile_ahead(nearest_other)  # For the review.
    held_out, validation, training = (data[part] for part in split)
    width = training.shape[1]
    units, depth = next(shape for most, shape in SHAPES.items() if width <= most)
    layers = widths or (width, *[units * width] * depth, width)
    maps = fit_maps(np.vstack([validation, training]), schema, given, rng)
    rows = RawRows(
        training=training, validation=validation, held_out=held_out, given=np.array(given, np.int64)
    )
    return Flow(maps, layers, schema), rows


def fit_copula(rows: np.ndarray, schema: Schema, rng: np.random.Generator) -> Flow:
    """The column maps and whitening alone, for rows too few to train and validate on."""
    shape = Flow(fit_maps(rng.permutation(rows), schema, (), rng), (rows.shape[1],) * 2, schema)
    return _copula(shape, cell_intervals(shape.maps, rows))


def _copula(shape: Flow, intervals: np.ndarray) -> Flow:
    return FreeParameters(shape, levels_in(intervals), np.random.default_rng(0)).copula()


def _work(net: Flow, rows: int) -> float:
    """About the multiply-adds in a gradient, with each tanh or exp counted as fifty."""
    wiring = wire(net.maps, net.layers, packed=True)
    return rows * (3 * wiring.embeddings[0] + 50 * wiring.values)


def defaults(job: Job[RawRows]) -> GaussianizeSettings:
    assert isinstance(job.network, Flow)
    s, rows = job.settings.filled(batch=BATCH, parts=PARTS), len(job.task.training)
    wanted = max(EPOCHS * rows / (s.batch * s.parts), FEWEST_STEPS)
    affordable = max(WORK / _work(job.network, s.batch * s.parts), FEWEST_WIDE_STEPS)
    rate = min(max(RATE_PER_ROW * rows, LEAST_RATE), MOST_RATE)
    wanted = GIVEN_STEPS if len(job.task.given) else min(wanted, MOST_STEPS)
    s = s.filled(steps=math.ceil(min(wanted, affordable)))
    return with_optimizer(s, 1.0 if s.optimizer == "adadelta" else rate)


class Gaussianizer(Normalizer):
    def __init__(self, job: Job[RawRows]) -> None:
        s, shape, rows = job.settings, job.network, job.task.training
        if not isinstance(shape, Flow) or rows.shape[1:] != (shape.inputs,) or not len(rows):
            raise ValueError("its rows do not match its network")
        intervals, rng = job.task.intervals(shape.maps), np.random.default_rng(job.key("start"))
        self.free = free = FreeParameters(shape, levels_in(intervals), rng)
        factors, positive, penalties = (
            read_only(np.pad(mask, (0, -len(mask) % LANES)))
            for mask in (free.factors, free.positive, free.precisions / len(rows))
        )
        is_given = np.isin(shape.maps.order, job.task.given)
        emphasis = np.where(is_given, GIVEN_EMPHASIS, 1).astype(np.float32)
        batch = LikelihoodBatch(
            s.parts, likelihood_scratch(free.tables.ints, len(factors)), job.key("draws"),
            s.batch // LANES, read_only(intervals), *free.tables, read_only(emphasis),
            factors, positive, penalties,
        )  # fmt: skip
        work = _work(shape, s.parts * s.batch)
        super().__init__(job, Stepper(free, batch, s, 2, False, work, CLIP))
        self.copula, self.interval = free.copula(), math.ceil(self.steps / AVERAGES)
        # On a first run, these compile while another process compiles the descent kernel.
        self.copula.inverse(self.copula(rows[:1]))

    def start(self) -> Arrays:
        s, free = self.job.settings, self.free
        scales = free.rates
        if s.layer_rates != "auto":
            dense = np.ones_like(free.shape.flat)
            dense[: len(free.shape.params)] = layer_scales(free.shape, s.layer_rates)
            scales = dense[free.places] * (scales > 0)
        return fresh_state(free, scales, s) | {"average": free.params, "averaged": np.array(0)}

    def boundary(self, step: int) -> int:
        return next_multiple(step, self.interval)

    def at_boundary(self, state: Arrays, step: int) -> Arrays:
        count, average = state["averaged"] + 1, state["average"]
        share = np.float32(max(AVERAGING, 1 / count))
        average = average + share * (self.stepper.params(state) - average)
        return state | {"average": average, "averaged": np.array(count)}

    def current(self, state: Arrays) -> Flow:
        return self.free.network(state["average"]) if state["averaged"] else self.copula
