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
from spacefill.model.whitening import column_label
from spacefill.spec.gaussianize_settings import GaussianizeSettings
from spacefill.training.trainer import Arrays, Job

from .copula import copula_whitening, tie_intervals
from .normalizer import Normalizer
from .optimizers import fresh_state, layer_scales
from .schedule import with_optimizer
from .stepper import Stepper
from .triangular import copula, masks_for, starting_free, with_free

K = dict(
    depth=4,
    width=80,
    kmax=16,
    kmin=4,
    epochs=100,
    fewest=1000,
    work=6e10,
    rate=0.015,
    patience=8,
    sure=2.0,
    avg=0.5,
)
BATCH, PARTS = 128, 2


def default_layers(width: int) -> tuple[int, ...]:
    units = min(max(K["width"] // width // 4 * 4, 8 if width <= 16 else K["kmin"]), K["kmax"])
    depth = K["depth"] if width <= 32 else 2 if width <= 128 else 1
    return (width, *[units * width] * depth, width)


def arrange(
    training: np.ndarray, validation: np.ndarray, widths: Sequence[int] | None,
    names: Sequence[str] | None, settings: GaussianizeSettings, rng: np.random.Generator,
) -> tuple[Flow, Arrays]:  # fmt: skip
    """The network's shape with its column maps, and the rows as those maps place them.

    The copula sees the validation rows too. It is the better for them, and the harder to beat.
    """
    both = np.vstack([validation, training])
    maps = fit_column_maps(both)
    return Flow(maps, widths or default_layers(both.shape[1]), None, names), {
        "ties": tie_intervals(maps, training),
        "validation": maps.spread(validation.T, rng).astype(np.float32),
        "matrix": copula_whitening(maps, both, rng),
    }


def _work(net: Flow, rows: int) -> float:
    """About the multiply-adds in a gradient, with each tanh counted as twenty."""
    return rows * (1.5 * len(net.params) + 50 * sum(net.layers))


def defaults(job: Job) -> GaussianizeSettings:
    s = job.settings.filled(batch=BATCH, parts=PARTS)
    drawn = s.batch * s.parts
    wanted = max(K["epochs"] * len(job.arrays["ties"]) / drawn, K["fewest"])
    s = s.filled(steps=math.ceil(max(min(wanted, K["work"] / _work(job.network, drawn)), 200)))
    return with_optimizer(s, K["rate"])


class Gaussianizer(Normalizer):
    checks = 40

    def __init__(self, job: Job) -> None:
        s, arrays, shape = job.settings, job.arrays, job.network
        ties, matrix = arrays["ties"], arrays["matrix"]
        if not isinstance(shape, Flow) or not len(ties) or (
            (ties.shape[1:], matrix.shape) != ((shape.inputs, 2), (shape.inputs, shape.inputs))
        ):  # fmt: skip
            raise ValueError("its rows do not match its network")
        self.shape, self.masks = shape, masks_for(shape)
        self.copula = copula(shape, self.masks, matrix)
        self._copula_scores = self.copula.normal_density(arrays["validation"])
        factors, own = (
            read_only(np.pad(mask, (0, -len(mask) % LANES)))
            for mask in (self.masks.factors, self.masks.own)
        )
        units, tiles = sum(shape.layers), s.batch // LANES
        batch = LikelihoodBatch(
            s.parts, likelihood_scratch(units, len(own)), job.key("draws"), tiles, units,
            read_only(ties), read_only(matrix.astype(np.float32)), shape.blocks, factors, own,
        )  # fmt: skip
        super().__init__(job, Stepper(shape, batch, s, 2, False, _work(shape, s.parts * s.batch)))

    def start(self) -> Arrays:
        s, rng = self.job.settings, np.random.default_rng(self.job.key("start"))
        free = self.shape.with_params(starting_free(self.shape, self.masks, rng))
        scales = layer_scales(free, "equal" if s.layer_rates == "auto" else s.layer_rates)
        return fresh_state(free, scales * self.masks.trained, s) | {
            "kept": self.copula.params,
            "kept_gain": np.array(0.0),
            "average": free.params,
            "best_gain": np.array(-math.inf),
            "waited": np.array(0),
        }

    def at_boundary(self, state: Arrays, step: int) -> Arrays:
        free = self.stepper.network(state).params
        average = K["avg"] * state["average"] + (1 - K["avg"]) * free
        state = {**state, "average": average, "waited": state["waited"] + 1}
        log = []
        for candidate in (free, average):
            net = with_free(self.shape, self.masks, candidate, self.job.arrays["matrix"])
            gain, error = _mean(
                net.normal_density(self.job.arrays["validation"]) - self._copula_scores
            )
            log.append(round(gain, 3))
            if gain > state["best_gain"]:
                state |= {"best_gain": np.array(gain), "waited": np.array(0)}
            if gain > max(state["kept_gain"], K["sure"] * error):
                state |= {"kept": net.params, "kept_gain": np.array(gain)}
        if K.get("log"):
            print(step, log, end="; ")
        return state

    def is_done(self, state: Arrays) -> bool:
        return bool(state["waited"] >= K["patience"])

    def current(self, state: Arrays) -> Flow:
        return self.shape.with_params(state["kept"])

    def report(self, state: Arrays) -> Report | None:
        net, held, rng = self.current(state), self.job.arrays["held_out"], self.job.key("report")
        outputs = net(held, rng)
        if not np.isfinite(outputs).all():
            return None
        gain, error = _mean(net.log_density(held, rng) - self.copula.log_density(held, rng))
        spreads = np.where(net.maps.fixed, np.inf, held.std(axis=0))
        misses = (np.abs(net.inverse(outputs) - held) / np.where(spreads > 0, spreads, 1)).max(
            axis=1
        )
        return dataclasses.replace(
            normality_report(outputs, tuple(self._notes(state))),
            gain=gain, gain_error=error, round_trip=float(misses.max()),
            returned=float(np.mean(misses <= ROUND_TRIP)),
        )  # fmt: skip

    def _notes(self, state: Arrays) -> Iterator[str]:
        maps, names = self.shape.maps, self.shape.columns
        sources = dict(zip(maps.derived.tolist(), maps.relations, strict=True))
        for j in np.flatnonzero(maps.fixed).tolist():
            fact = "is constant"
            if j in sources:
                others = ", ".join(column_label(names, i) for i in np.flatnonzero(sources[j]))
                copied = (
                    sources[j][sources[j] != 0].tolist() == [1] and not maps.value[maps.starts[j]]
                )
                fact = f"{'duplicates' if copied else 'is derived from'} {others}"
            yield f"Note: {column_label(names, j)} {fact}, so its output is 0 unless ties are spread."
        if state["kept_gain"] == 0:
            yield "No step surely beat the copula, so the map is the column maps and whitening alone."


def _mean(values: np.ndarray) -> tuple[float, float]:
    """The mean and its standard error."""
    return float(values.mean()), float(values.std(ddof=1) / math.sqrt(len(values)))
