"""Training the one-to-one Gaussianizer, on the exact likelihood."""

import dataclasses
import math
from collections.abc import Iterator, Sequence

import numpy as np

from spacefill.kernels.flow.likelihood import LikelihoodBatch, likelihood_scratch
from spacefill.kernels.runtime.jit import read_only
from spacefill.kernels.vector.simd import LANES
from spacefill.measure.normality import ROUND_TRIP, Report, normality_report
from spacefill.model.flow import Flow
from spacefill.model.knots import fit_column_maps
from spacefill.model.network import Network
from spacefill.model.whitening import column_label
from spacefill.spec.gaussianize_settings import GaussianizeSettings
from spacefill.training.gradient.optimizers import fresh_state, layer_scales
from spacefill.training.gradient.schedule import with_optimizer
from spacefill.training.gradient.stepper import Stepper
from spacefill.training.trainer import Arrays, Job

from .copula import spread_ties, tie_intervals, whitening
from .normalizer import Normalizer
from .triangular import copula, masks_for, starting_free, with_free, with_white_outputs

# For tables up to so many columns: the units in a group, and the hidden layers.
SHAPES = {4: (16, 4), 12: (12, 4), 24: (8, 3), 100: (4, 2), math.inf: (4, 1)}
MOST_MAPPED_ROWS = 250_000  # More would refine the column maps by less than the network can.
BATCH, PARTS, CLIP = 128, 2, 10.0
# The default length, unless that would take more than WORK multiply-adds.
EPOCHS, FEWEST_STEPS, MOST_STEPS = 125, 2000, 10_000
WORK, FEWEST_WIDE_STEPS = 1.6e11, 200
# The rate grows with the rows, since long steps on few of them only fit their noise.
RATE_PER_ROW, LEAST_RATE, MOST_RATE = 1.8e-6, 0.003, 0.025
# In standard errors on the validation rows: a network is kept if it is SURE better than the copula,
# and not TOLERANCE worse than the best so far. A run ends after PATIENCE checks that are worse.
SURE, TOLERANCE, PATIENCE = 1.0, 2.0, 5
TRUSTED_ROWS = 60  # Fewer validation rows must show a clearer gain.
# A table's rare outliers should map far out, so they do not count against the map.
WILD, WILD_SHARE = 6, 0.002
# A column's spread, over what is left of it given the earlier ones.
NEARLY_DERIVED = 100


def arrange(
    training: np.ndarray, validation: np.ndarray, widths: Sequence[int] | None,
    names: Sequence[str] | None, settings: GaussianizeSettings, rng: np.random.Generator,
) -> tuple[Flow, Arrays]:  # fmt: skip
    """The network's shape with its column maps, and the rows as those maps place them.

    Training starts from, and is judged against, a whitening that no validation row has shaped. If
    it gains nothing, the result is the copula of all the rows.
    """
    both = np.vstack([validation, training])
    maps, width = fit_column_maps(both[:MOST_MAPPED_ROWS]), both.shape[1]
    units, depth = next(shape for most, shape in SHAPES.items() if width <= most)
    ties = tie_intervals(maps, both)
    u = spread_ties(ties, rng)
    return Flow(maps, widths or (width, *[units * width] * depth, width), None, names), {
        "ties": ties[len(validation) :],
        "validation": u[:, : len(validation)].astype(np.float32),
        "matrix": whitening(u[:, len(validation) :], maps.fixed),
        "copula": whitening(u, maps.fixed),
    }


def fit_copula(rows: np.ndarray, names: Sequence[str] | None, rng: np.random.Generator) -> Flow:
    """The column maps and whitening alone, for rows too few to train and validate on."""
    shape = Flow(fit_column_maps(rows), (rows.shape[1],) * 2, None, names)
    u = spread_ties(tie_intervals(shape.maps, rng.permutation(rows)), rng)
    return copula(shape, masks_for(shape), whitening(u, shape.maps.fixed))


def _work(net: Network, rows: int) -> float:
    """About the multiply-adds in a gradient, with each tanh counted as fifty."""
    return rows * (1.5 * len(net.params) + 50 * sum(net.layers))


def defaults(job: Job) -> GaussianizeSettings:
    s, rows = job.settings.filled(batch=BATCH, parts=PARTS), len(job.arrays["ties"])
    wanted = max(EPOCHS * rows / (s.batch * s.parts), FEWEST_STEPS)
    affordable = max(WORK / _work(job.network, s.batch * s.parts), FEWEST_WIDE_STEPS)
    rate = min(max(RATE_PER_ROW * rows, LEAST_RATE), MOST_RATE)
    s = s.filled(steps=math.ceil(min(wanted, affordable, MOST_STEPS)))
    return with_optimizer(s, 1.0 if s.optimizer == "adadelta" else rate)


class Gaussianizer(Normalizer):
    checks = 30

    def __init__(self, job: Job) -> None:
        s, shape, ties, matrix = job.settings, job.network, job.arrays["ties"], job.arrays["matrix"]
        width, units = shape.inputs, sum(shape.layers)
        found = ties.shape[1:], matrix.shape, len(job.arrays["validation"]), len(ties) > 0
        if not isinstance(shape, Flow) or found != ((width, 2), (width, width), width, True):
            raise ValueError("its rows do not match its network")
        self.shape, self.masks = shape, masks_for(shape)
        factors, own, penalties = (
            read_only(np.pad(mask, (0, -len(mask) % LANES)))
            for mask in (self.masks.factors, self.masks.own, self.masks.precisions / len(ties))
        )
        batch = LikelihoodBatch(
            s.parts, likelihood_scratch(units, len(own)), job.key("draws"), s.batch // LANES, units,
            read_only(ties), read_only(matrix.astype(np.float32)), shape.blocks,
            factors, own, penalties,
        )  # fmt: skip
        work = _work(shape, s.parts * s.batch)
        super().__init__(job, Stepper(shape, batch, s, 2, False, work, CLIP))
        self.copula = copula(shape, self.masks, job.arrays["copula"])
        self._start_scores = copula(shape, self.masks, matrix).normal_density(
            job.arrays["validation"]
        )
        self.copula.inverse(np.zeros(width))  # On a first run, compiles beside the descent kernel.

    def start(self) -> Arrays:
        s, rng = self.job.settings, np.random.default_rng(self.job.key("start"))
        free = self.shape.with_params(starting_free(self.shape, self.masks, rng))
        scales = self.masks.rates
        if s.layer_rates != "auto":
            scales = layer_scales(free, s.layer_rates) * (scales > 0)
        return fresh_state(free, scales, s) | {
            "kept": self.copula.params,
            "average": free.params,
            "best_gains": np.full(len(self._start_scores), -1e9),
            "waited": np.array(0),
        }

    def at_boundary(self, state: Arrays, step: int) -> Arrays:
        """Judge the parameters, and a running mean of them, which has less of the steps' noise."""
        free = self.stepper.network(state).params
        state = state | {"average": (state["average"] + free) / 2, "waited": state["waited"] + 1}
        sure = SURE * max(TRUSTED_ROWS / len(self._start_scores), 1)
        for candidate in (free, state["average"]):
            net = with_free(self.shape, self.masks, candidate, self.job.arrays["matrix"])
            gains = self._gains(net)
            if _exceeds(gains - state["best_gains"], -TOLERANCE):
                state["waited"] = np.array(0)
                state["kept"] = net.params if _exceeds(gains, sure) else state["kept"]
            if gains.mean() > state["best_gains"].mean():
                state["best_gains"] = gains
        return state

    def is_done(self, state: Arrays) -> bool:
        return bool(state["waited"] >= PATIENCE)

    def current(self, state: Arrays) -> Flow:
        return self.shape.with_params(state["kept"])

    def best(self, state: Arrays) -> Flow:
        """A network from before the rate fell is a little off centre, which whitening mends."""
        net = self.current(state)
        if self._is_copula(state):
            return net
        u = spread_ties(self.job.arrays["ties"], np.random.default_rng(self.job.key("whitening")))
        white = with_white_outputs(net, u, self.job.arrays["validation"])
        return white if _exceeds(self._gains(white) - self._gains(net), -TOLERANCE) else net

    def report(self, state: Arrays, net: Flow) -> Report | None:
        held, seed = self.job.arrays["held_out"], self.job.key("report")
        outputs = net(held, seed)
        if not np.isfinite(outputs).all():
            return None
        gain, error = _mean(net.log_density(held, seed) - self.copula.log_density(held, seed))
        spreads = np.hypot.reduce(held - held.mean(axis=0)) / len(held) ** 0.5 * ~net.maps.fixed
        misses = np.abs(net.inverse(outputs) - held) / np.where(spreads > 0, spreads, 1)
        notes, wild = list(self._notes(state)), np.abs(outputs).max(axis=1) > WILD
        if 0 < wild.sum() <= max(WILD_SHARE * len(held), 1):
            notes.append(f"Wild rows, beyond {WILD} deviations and left out above: {wild.sum()}.")
            outputs = outputs[~wild]
        return dataclasses.replace(
            normality_report(outputs, tuple(notes)),
            gain=gain, gain_error=error, round_trip=float(misses.max()),
            returned=float(np.mean(misses.max(axis=1) <= ROUND_TRIP)),
        )  # fmt: skip

    def _gains(self, net: Flow) -> np.ndarray:
        return net.normal_density(self.job.arrays["validation"]) - self._start_scores

    def _is_copula(self, state: Arrays) -> bool:
        return np.array_equal(state["kept"], self.copula.params)

    def _notes(self, state: Arrays) -> Iterator[str]:
        maps, names = self.shape.maps, self.shape.columns
        relations = dict(zip(maps.derived.tolist(), maps.relations, strict=True))
        for j in np.flatnonzero(maps.fixed).tolist():
            fact = "is constant"
            if j in relations:
                sources = np.flatnonzero(relations[j])
                same = relations[j][sources].tolist() == [1] and maps.value[maps.starts[j]] == 0
                others = ", ".join(column_label(names, i) for i in sources)
                fact = f"duplicates {others}" if same else f"is derived from {others}"
            yield f"Output {j + 1} carries nothing: {column_label(names, j)} {fact}."
        for j in np.flatnonzero(np.diag(self.job.arrays["matrix"]) > NEARLY_DERIVED).tolist():
            yield f"Consider leaving out {column_label(names, j)}: earlier columns all but fix it."
        if self._is_copula(state):
            yield "No step clearly beat the copula, so the map is the column maps and whitening."


def _mean(values: np.ndarray) -> tuple[float, float]:
    """The mean and its standard error."""
    return float(values.mean()), float(values.std(ddof=1) / math.sqrt(len(values)))


def _exceeds(values: np.ndarray, errors: float) -> bool:
    mean, error = _mean(values)
    return mean > errors * error
