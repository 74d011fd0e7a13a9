"""Training the one-to-one Gaussianizer, on the exact likelihood."""

import math
from collections.abc import Sequence

import numpy as np

from spacefill.base.machine import serial_blas
from spacefill.flow.columns.fitting import fit_column_maps
from spacefill.flow.maps import ColumnMaps
from spacefill.flow.network import Flow
from spacefill.flow.passes import Passes
from spacefill.flow.start.fitting import fit_start
from spacefill.flow.wiring import wire
from spacefill.kernels.flow.likelihood import LikelihoodBatch, likelihood_scratch
from spacefill.kernels.runtime.ahead import compile_ahead
from spacefill.kernels.runtime.jit import read_only
from spacefill.kernels.search.nearest import nearest_other
from spacefill.kernels.vector.simd import LANES
from spacefill.spec.gaussianize_settings import GaussianizeSettings
from spacefill.tables import Schema
from spacefill.training.gradient.optimizers import fresh_state, layer_scales
from spacefill.training.gradient.schedule import with_optimizer
from spacefill.training.gradient.stepper import Stepper
from spacefill.training.splitting import Split
from spacefill.training.trainer import Arrays, Job, next_multiple

from .anchors import anchor_rows
from .normalizer import Normalizer
from .raw_rows import RawRows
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
# Given columns are never drawn, so their own density need only tell a wrong context.
GIVEN_EMPHASIS = 0.1
# Given columns make the other columns' density sharp, so training keeps improving for longer.
GIVEN_STEPS = 25_000
# The result is a running mean of the parameters, which has less of the steps' noise. It takes in
# this share of them, this many times in a run.
AVERAGING, AVERAGES = 0.15, 120


def arrange(
    data: np.ndarray,
    schema: Schema,
    split: Split,
    widths: Sequence[int] | None,
    given: Sequence[int],
    rng: np.random.Generator,
) -> tuple[Flow, RawRows]:
    """The start, in a network of the right shape, and the rows.

    Curves and rules come from every row, so that none of the table's own is impossible. The start's
    regression does not see those that are held out.
    """
    compile_ahead(nearest_other)  # For the review.
    width, rows = data.shape[1], data[np.r_[split.training, split.validation, split.held_out]]
    units, depth = next(shape for most, shape in SHAPES.items() if width <= most)
    fitted = len(rows) - len(split.held_out)
    maps, intervals = start_for(rows, fitted, schema, given, rng)
    training, validation, held_out = np.split(rows, [len(split.training), fitted])
    task = RawRows(
        training=training, validation=validation, held_out=held_out, given=np.array(given, np.int64)
    )
    task.remembered["intervals"] = intervals[: len(training)]
    return Flow(maps, widths or (width, *[units * width] * depth, width), schema), task


def start_for(
    rows: np.ndarray, fitted: int, schema: Schema, given: Sequence[int], rng: np.random.Generator
) -> tuple[ColumnMaps, np.ndarray]:
    """Maps for shuffled rows, with a regression on the first `fitted`, and their intervals."""
    with serial_blas():  # So that the result does not depend on the number of threads.
        maps = fit_column_maps(rows, schema, given)
        intervals = Passes.at_start(maps).packed_intervals(rows[:fitted])
        return fit_start(maps, rows[:fitted], intervals, rng), intervals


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


class LikelihoodTrainer(Normalizer):
    def __init__(self, job: Job[RawRows]) -> None:
        s, shape, rows = job.settings, job.network, job.task.training
        if not isinstance(shape, Flow) or rows.shape[1:] != (shape.inputs,) or not len(rows):
            raise ValueError("its rows do not match its network")
        self.free = free = FreeParameters(shape, len(rows), np.random.default_rng(job.key("start")))
        factors, positive, penalties = (
            np.pad(mask, (0, -len(mask) % LANES))
            for mask in (free.factors, free.positive, free.precisions / len(rows))
        )
        emphasis = np.where(np.isin(shape.maps.order, job.task.given), GIVEN_EMPHASIS, 1)
        self.first, intervals = job.task.start(shape), job.task.intervals(shape)
        anchors, weights = anchor_rows(self.first, rows, job.key("anchors"))
        if len(anchors):
            intervals = np.concatenate([intervals, shape.passes.packed_intervals(anchors)])
        emphases = np.array([emphasis, emphasis * weights], np.float32)
        sizes = s.parts, likelihood_scratch(free.tables, len(factors))
        arrays = map(read_only, (intervals, free.tables, emphases, factors, positive, penalties))
        batch = LikelihoodBatch(*sizes, job.key("draws"), s.batch // LANES, len(rows), *arrays)
        work = _work(shape, s.parts * s.batch)
        super().__init__(job, Stepper(free, batch, s, 2, False, work, CLIP))
        self.interval = math.ceil(self.steps / AVERAGES)
        # On a first run, these compile while another process compiles the descent kernel.
        self.first.inverse(self.first(rows[:1]))

    def start(self) -> Arrays:
        s, free = self.job.settings, self.free
        scales = free.rates
        if s.layer_rates != "auto":
            dense = np.ones_like(free.shape.flat)
            dense[: len(free.shape.params)] = layer_scales(free.shape, s.layer_rates)
            scales = dense[free.positions] * (scales > 0)
        return fresh_state(free, scales, s) | {"average": free.params, "averaged": np.array(0)}

    def boundary(self, step: int) -> int:
        return next_multiple(step, self.interval)

    def at_boundary(self, state: Arrays, step: int) -> Arrays:
        count, average = state["averaged"] + 1, state["average"]
        share = np.float32(max(AVERAGING, 1 / count))
        average = average + share * (self.stepper.params(state) - average)
        return state | {"average": average, "averaged": np.array(count)}

    def current(self, state: Arrays) -> Flow:
        return self.free.network(state["average"]) if state["averaged"] else self.first
