"""Training a plain MLP whose outputs are N(0, I), by the sliced or the moment loss.

Such a network may fold the space, so it has no inverse. It is weights and biases alone.
"""

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from spacefill.base import checks
from spacefill.flow.columns.relations import find_relations, is_constant
from spacefill.flow.report.review import OVERFLOWED
from spacefill.kernels.gradient.gaussian_loss import GaussianBatch, gaussian_scratch
from spacefill.kernels.runtime.jit import read_only
from spacefill.kernels.vector.simd import LANES
from spacefill.measure.normality import normal_quantiles, normality_report, sliced_gaps
from spacefill.measure.terms import set_work
from spacefill.model.network import Network
from spacefill.model.whitening import check_spans, column_label, fit_whitening, fold_whitening
from spacefill.spec.gaussianize_settings import GaussianizeSettings
from spacefill.spec.optimizers import OPTIMIZERS
from spacefill.tables import Table
from spacefill.training.gradient.optimizers import fresh_state, layer_scales
from spacefill.training.gradient.schedule import with_optimizer
from spacefill.training.gradient.stepper import Stepper
from spacefill.training.splitting import Split
from spacefill.training.task import Outcome, Stopping, Verdict
from spacefill.training.trainer import Arrays, Job

from .normalizer import Normalizer, Rows

# The directions share their rows, so their errors understate the noise. The loss does not overfit
# for good, so no run ends early.
STOPPING = Stopping(checks=25, tolerance=10.0, patience=math.inf)
# Small tables get fewer steps, because more would only fit their noise.
STEPS_PER_ROW, FEWEST_STEPS, MOST_STEPS = 5, 1000, 4000
FIRST_LAYER_GAIN = 1.5
NO_INVERSE = (
    "This map has no inverse and no density: it may send different rows to one output. The "
    "likelihood, with tanh layers and as many outputs as columns, gives one that has both."
)


@dataclass(frozen=True, eq=False, kw_only=True)
class WhitenedRows(Rows):
    """Training and validation rows are (raw - `mean`) @ `matrix`."""

    mean: np.ndarray
    matrix: np.ndarray

    @property
    def stopping(self) -> Stopping:
        return STOPPING

    def losses(self, net: Network, seed: int) -> np.ndarray:
        """No row has a loss of its own here, so each direction's stands in."""
        return sliced_gaps(net(self.validation))

    def restored(self, net: Network) -> Network:
        return fold_whitening(net, self.mean, self.matrix)

    def outcome(self, net: Network, seed: int) -> Outcome:
        outputs = self.restored(net)(self.held_out)
        if not np.isfinite(outputs).all():
            return Outcome(OVERFLOWED)
        report = normality_report(outputs, (NO_INVERSE, *self._obstacles(net)))
        if report.gaussian is False:
            verdict = Verdict("inadequate", "the result is not Gaussian; see the report")
            return Outcome(verdict, report=report)
        return Outcome(report=report)

    def _obstacles(self, net: Network) -> Iterator[str]:
        """Repeated values stay repeated under any map, and a Gaussian has none."""
        held = self.held_out
        for j in np.flatnonzero(~self.matrix.any(axis=1)):
            yield f"The map ignores {column_label(net.columns, j)}, which is constant or derived."
        repeats = np.array([1 - len(np.unique(column)) / len(held) for column in held.T])
        discrete = np.flatnonzero(repeats > 0.5)
        if net.inputs - len(discrete) < net.outputs:
            labels = ", ".join(column_label(net.columns, index) for index in discrete)
            yield (
                f"Most values repeat in {labels}. Such data cannot be made exactly Gaussian in "
                f"{net.outputs} dimensions: add noise to break the ties, or ask for fewer outputs."
            )


def arrange(
    table: Table, split: Split, widths: Sequence[int] | None, settings: GaussianizeSettings
) -> tuple[Network, WhitenedRows]:  # fmt: skip
    """The network's shape, and whitened rows. Constant and derived columns get no weight."""
    (held_out, validation, training), names = (table.rows[part] for part in split), table.names
    width = training.shape[1]
    varying = [j for j in range(width) if not is_constant(training[:, j])]
    relations = find_relations(training.T, varying)
    free = [j for j in varying if j not in relations]
    hidden = max(64, 2 * width)
    widths = widths or (width, hidden, hidden, max(len(free), 1))
    if len(free) < widths[-1]:
        idle = ", ".join(column_label(names, j) for j in range(width) if j not in free)
        raise ValueError(f"{widths[-1]} outputs are too many, with {idle} constant or derived")
    if len(training) < 2 * widths[-1]:
        raise ValueError(f"too few rows: {len(training)} to train on, for {widths[-1]} outputs")
    labels = [names[j] if names else str(j + 1) for j in free]
    check_spans(training[:, free], labels)
    mean, matrix = training[0].copy(), np.zeros((width, width))
    mean[free], matrix[np.ix_(free, free)] = fit_whitening(training[:, free], widths[-1], labels)
    task = WhitenedRows(
        training=((training - mean) @ matrix).astype(np.float32),
        validation=checks.as_float32("rows", (validation - mean) @ matrix),
        held_out=held_out, mean=mean, matrix=matrix,
    )  # fmt: skip
    return Network(widths, None, settings.activation or "tanh", "identity", columns=names), task


def defaults(job: Job[WhitenedRows]) -> GaussianizeSettings:
    steps = min(max(STEPS_PER_ROW * len(job.task.training), FEWEST_STEPS), MOST_STEPS)
    s = job.settings.filled(steps=steps, batch=1024, parts=2)
    return with_optimizer(s, OPTIMIZERS[s.optimizer].rate * min(50 / max(job.network.layers), 1.0))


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


class SlicedTrainer(Normalizer):
    def __init__(self, job: Job[WhitenedRows]) -> None:
        s, net = job.settings, job.network
        rows = checks.finite_rows("the training rows", job.task.training, net.inputs)
        tiles = max(min(s.batch, len(rows)) // LANES, 2)
        count = tiles * LANES
        batch = GaussianBatch(
            s.parts, gaussian_scratch(tiles, net.outputs, sum(net.layers)), job.key("draws"), tiles,
            s.loss == "moments", s.neighbour_weight, s.noise,
            read_only(rows), read_only(normal_quantiles(count)), sorting_network(count),
        )  # fmt: skip
        work = 3 * s.parts * set_work(net, count, count)
        super().__init__(job, Stepper(net, batch, s, 2, False, work))

    def start(self) -> Arrays:
        net, rng = self.job.network.copy(), np.random.default_rng(self.job.key("start"))
        for layer, (weights, biases) in enumerate(net.split(net.params)):
            weights[:] = rng.standard_normal(weights.shape) / math.sqrt(weights.shape[1])
            if layer == 0:
                weights *= FIRST_LAYER_GAIN
                biases[:] = rng.standard_normal(len(biases))
        s = self.job.settings
        how = "equal" if s.layer_rates == "auto" else s.layer_rates
        return fresh_state(net, layer_scales(net, how), s)

    def current(self, state: Arrays) -> Network:
        return self.job.network.with_params(self.stepper.params(state))
