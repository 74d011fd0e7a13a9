"""Training a network to turn rows of data into N(0, I)."""

import functools
import inspect
import math
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from typing import Any

import numpy as np

from spacefill.base import checks
from spacefill.base.seeds import key
from spacefill.kernels.gradient.gaussian_loss import GaussianBatch, gaussian_scratch
from spacefill.kernels.runtime.jit import read_only
from spacefill.kernels.vector.simd import LANES
from spacefill.measure.normality import MOST_ROWS, normal_quantiles, normality_report, sliced_gap
from spacefill.measure.terms import set_work
from spacefill.model.network import Network
from spacefill.model.whitening import check_columns, column_label, fit_whitening, fold_whitening
from spacefill.spec.fields import Inapplicable
from spacefill.spec.gaussianize_settings import GaussianizeSettings
from spacefill.spec.optimizers import OPTIMIZERS
from spacefill.training.trainer import Advance, Arrays, Job, Trainer, Verdict, next_multiple

from .optimizers import fresh_state, layer_scales
from .schedule import rates, with_optimizer
from .stepper import Stepper

FEWEST_ROWS, FEWEST_SET_ASIDE = 50, 10
VALIDATIONS = 25
# Validation scores are noisy, so a later step wins unless it is this much worse than the best.
TOLERANCE = 1.35
# Small tables get fewer steps, because more would only fit their noise.
STEPS_PER_ROW, FEWEST_STEPS, MOST_STEPS = 5, 1000, 4000
FIRST_LAYER_GAIN = 1.5
KEPT_ROWS = 2000


def prepare(
    layers: Sequence[int] | None, settings: GaussianizeSettings, seed: int, rows: Any,
    columns: Sequence[str] | None = None,
) -> Job:  # fmt: skip
    """Check the data, split it three ways, and whiten it."""
    data, names, labels = rows, columns, list(getattr(rows, "columns", ()))
    if names is None and labels and all(isinstance(label, str) for label in labels):
        names = labels
    if not callable(data) and settings.samples != GaussianizeSettings.samples:
        raise Inapplicable("samples does not apply here: it needs a function as rows")
    rng = np.random.default_rng(key(seed, "data"))
    if callable(data):
        takes_rng = "rng" in inspect.signature(data).parameters
        data = data(settings.samples, **({"rng": rng} if takes_rng else {}))
    rows = checks.finite_rows("rows", data, dtype=np.float64)
    count, width = rows.shape
    checks.fits_in_memory(f"whitening {count:,} rows", 48 * rows.size + 32 * width**2)
    hidden = max(64, 2 * width)
    widths = checks.widths((width, hidden, hidden, width) if layers is None else layers)
    if widths[0] != width:
        raise ValueError(f"layers starts with {widths[0]} inputs, but the data has {width} columns")
    if widths[-1] > min(widths):
        raise ValueError(
            f"{widths[-1]} outputs cannot be Gaussian after a layer of {min(widths)}; "
            "no width may be under the number of outputs"
        )
    shape = Network(widths, None, settings.activation or "tanh", "identity", columns=names)
    needed = max(FEWEST_ROWS, 3 * widths[-1])
    if count < needed:
        raise ValueError(
            f"too few rows: got {count}, and {widths[-1]} outputs need at least {needed}"
        )
    check_columns(rows, names)
    shares = settings.holdout, settings.validation
    sizes = [min(max(round(share * count), FEWEST_SET_ASIDE), MOST_ROWS) for share in shares]
    held, validation, training = np.split(rows[rng.permutation(count)], np.cumsum(sizes))
    mean, matrix = fit_whitening(training, widths[-1], names)
    arrays = {
        "training": ((training - mean) @ matrix).astype(np.float32),
        "validation": checks.as_float32("rows", (validation - mean) @ matrix),
        "held_out": held,
        "mean": mean,
        "matrix": matrix,
    }
    return Job(shape, None, settings, seed, arrays)


def defaults(job: Job) -> GaussianizeSettings:
    steps = min(max(STEPS_PER_ROW * len(job.arrays["training"]), FEWEST_STEPS), MOST_STEPS)
    s = job.settings.filled(activation=job.network.activation, steps=steps)
    return with_optimizer(s, OPTIMIZERS[s.optimizer].rate * min(50 / max(job.network.layers), 1.0))


def trainer(job: Job, executor: Executor | None) -> Trainer:
    return Gaussianizer(job)


@functools.lru_cache(maxsize=4)
def sorting_network(count: int) -> np.ndarray:
    """The comparators of Batcher's odd-even merge sort, depth first so as to stay in cache."""

    def merge(first: int, size: int, gap: int) -> Iterator[tuple[int, int]]:
        if 2 * gap >= size:
            yield first, first + gap
            return
        yield from merge(first, size, 2 * gap)
        yield from merge(first + gap, size, 2 * gap)
        yield from ((i, i + gap) for i in range(first + gap, first + size - gap, 2 * gap))

    def sort(first: int, size: int) -> Iterator[tuple[int, int]]:
        if size > 1:
            yield from sort(first, size // 2)
            yield from sort(first + size // 2, size // 2)
            yield from merge(first, size, 1)

    pairs = [pair for pair in sort(0, 1 << (count - 1).bit_length()) if pair[1] < count]
    return read_only(np.array(pairs, np.int64).ravel())


class Gaussianizer(Trainer):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        s: GaussianizeSettings = job.settings
        net = job.network
        rows = checks.finite_rows("the training rows", job.arrays["training"], net.inputs)
        tiles = max(min(s.batch, len(rows)) // LANES, 2)
        count = tiles * LANES
        batch = GaussianBatch(
            s.parts, gaussian_scratch(tiles, net.outputs, sum(net.layers)), job.key("draws"), tiles,
            s.loss == "moments", s.neighbour_weight, s.noise,
            read_only(rows), read_only(normal_quantiles(count)), sorting_network(count),
        )  # fmt: skip
        self.stepper = Stepper(net, batch, s, 2, False, 3 * s.parts * set_work(net, count, count))
        self.evaluations_per_step = self.stepper.gradients_per_update
        self.interval = -(-self.steps // VALIDATIONS)

    def start(self) -> Arrays:
        net, rng = self.job.network.copy(), np.random.default_rng(self.job.key("start"))
        for layer, (weights, biases) in enumerate(net.split(net.params)):
            weights[:] = rng.standard_normal(weights.shape) / math.sqrt(weights.shape[1])
            if layer == 0:
                weights *= FIRST_LAYER_GAIN
                biases[:] = rng.standard_normal(len(biases))
        s = self.job.settings
        how = "equal" if s.layer_rates == "auto" else s.layer_rates
        state = fresh_state(net, layer_scales(net, how), s)
        return {**state, "kept": net.params, "least_gap": np.array(math.inf)}

    def run(self, state: Arrays, step: int, count: int) -> Advance:
        return self.stepper.run(state, step, rates(self.job.settings, step, count, self.steps))

    def boundary(self, step: int) -> int:
        return next_multiple(step, self.interval)

    def at_boundary(self, state: Arrays, step: int) -> Arrays:
        net = self.stepper.network(state)
        gap, least = sliced_gap(net(self.job.arrays["validation"])), float(state["least_gap"])
        if not gap <= TOLERANCE * least:
            return state
        return {**state, "kept": net.params, "least_gap": np.array(min(gap, least))}

    def current(self, state: Arrays) -> Network:
        net = self.job.network.with_params(state["kept"])
        return fold_whitening(net, self.job.arrays["mean"], self.job.arrays["matrix"])

    def held_out(self) -> np.ndarray:
        return self.job.arrays["held_out"][:KEPT_ROWS].copy()

    def review(self, state: Arrays) -> Verdict:
        held = self.job.arrays["held_out"]
        outputs = self.current(state)(held)
        if not np.isfinite(outputs).all():
            return Verdict("diverged", "diverged: the outputs overflow; lower the rate")
        report = normality_report(outputs, tuple(self._obstacles()))
        if report.gaussian:
            return Verdict(report=report)
        return Verdict("inadequate", "the result is not Gaussian; see the report", report)

    def _obstacles(self) -> Iterator[str]:
        """Repeated values stay repeated under any map, and a Gaussian has none."""
        held, net = self.job.arrays["held_out"], self.job.network
        repeats = np.array([1 - len(np.unique(column)) / len(held) for column in held.T])
        discrete = np.flatnonzero(repeats > 0.5)
        if net.inputs - len(discrete) < net.outputs:
            labels = ", ".join(column_label(net.columns, index) for index in discrete)
            yield (
                f"Most values repeat in {labels}. Such data cannot be made exactly Gaussian in "
                f"{net.outputs} dimensions: add noise to break the ties, or ask for fewer outputs."
            )
