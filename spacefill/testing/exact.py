"""SF by float64 quadrature, for the networks where that is possible. It uses none of spacefill.

A layer computes act(W x + b), with W stored as (out, in). `clip=None` means no clip.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

Array = np.ndarray
Arrays = Sequence[ArrayLike]
Layers = list[tuple[Array, Array, str]]

ACTIVATIONS: dict[str, Any] = {"identity": lambda x: x, "tanh": np.tanh, "sine": np.sin}
# Normal tails beyond this many standard deviations hold less than 1e-16.
REACH = 8.5


def constant_sf(output: ArrayLike, *, power: int, scale: float, clip: float | None) -> float:
    """SF of a network that always gives `output`, for any n."""
    point = np.atleast_1d(np.asarray(output, float))
    mean_square = point @ point + point.size * _target_variance(scale, clip)
    if power == 2:
        return float(mean_square)
    return _mean_root(lambda u: _target_transform(u, point, scale, clip), mean_square)


def single_sf(
    weights: Arrays, biases: Arrays, activation: str, output_activation: str,
    *, power: int, scale: float, clip: float | None,
) -> float:  # fmt: skip
    """SF at n = 1. The network must have one input, or be affine (and unclipped at power 1)."""
    layers = _layers(weights, biases, activation, output_activation)
    if all(name == "identity" for _, _, name in layers) and (power == 2 or clip is None):
        return _affine_sf(layers, power, scale, clip)
    if layers[0][0].shape[1] != 1:
        raise ValueError("no exact value: the network needs one input, or to be affine")
    if any(name not in ACTIVATIONS for _, _, name in layers):
        raise ValueError("no exact value: the quadrature needs smooth activations")
    step = 0.025 if power == 1 else 0.005
    x = np.arange(-REACH, REACH, step / max(1.0, _steepness(layers) / 2))
    masses = _density(x) / _density(x).sum()
    outputs = _forward(layers, x[:, None])
    mean_square = masses @ (outputs**2).sum(1) + outputs.shape[1] * _target_variance(scale, clip)
    if power == 2:
        return float(mean_square)
    if outputs.shape[1] == 1:  # the clip's atoms would put corners in the integrand over x
        return _scalar_single_sf(layers, scale, clip)
    return _mean_root(lambda u: _target_transform(u, outputs, scale, clip) @ masses, mean_square)


def monotone_sf(
    weights: Arrays, biases: Arrays, activation: str, output_activation: str,
    *, n: int, power: int, scale: float, clip: float | None,
) -> float:  # fmt: skip
    """SF of a chain of single tanh or identity units with nonzero weights."""
    layers = _layers(weights, biases, activation, output_activation)
    for weight, _, name in layers:
        if weight.shape != (1, 1) or weight[0, 0] == 0 or name not in ("tanh", "identity"):
            raise ValueError("no exact value: not a strictly monotone chain of single units")
    sign = math.prod(np.sign(weight[0, 0]) for weight, _, _ in layers)

    def cdf(z: Array) -> Array:
        for weight, bias, name in reversed(layers):
            with np.errstate(divide="ignore"):
                z = np.arctanh(np.clip(z, -1, 1)) if name == "tanh" else z
            z = (z - bias[0]) / weight[0, 0]
        return special.ndtr(sign * z)

    # Panels end at quantiles of the output, so they are short wherever its cdf changes fast.
    scores = np.array([-REACH, -6, -4.5, *np.arange(-3.5, 3.6, 0.5), 4.5, 6, REACH])
    knots = np.sort(_forward(layers, scores[:, None])[:, 0])
    edge = min(clip or math.inf, REACH * scale)
    cuts = np.append(np.linspace(-edge, edge, 9), knots[np.abs(knots) < edge])
    y, masses = _panels(np.unique(cuts), 10)
    masses = np.append(masses * _density(y / scale) / scale, [special.ndtr(-edge / scale)] * 2)
    y = np.append(y, [-edge, edge])[:, None]

    # More panels close in on the nearest output, where (1 - p)^n falls off ever faster with n.
    distances = np.abs(y - knots)
    first = np.maximum(np.maximum(knots[0] - y, y - knots[-1]), 0)
    halvings = np.ptp(knots) * 0.5 ** np.arange(1, 7 + math.log2(n))
    t, lengths = _panels(np.sort(np.hstack([0 * y, distances, first + halvings])), 10)
    missed = (1 - cdf(y + t) + cdf(y - t)) ** n
    return float(masses @ (lengths * power * t ** (power - 1) * missed).sum(1))


def embedding_sf(
    inputs: int, outputs: int, gain: float, *, n: int, power: int, scale: float
) -> float:
    """SF of x -> (gain x, 0, ..., 0), from `inputs` to `outputs` dimensions, with no clip."""
    rest, spread = outputs - inputs, abs(gain) / scale
    if rest < 0 or spread == 0:
        raise ValueError("no exact value: an embedding needs outputs >= inputs and a nonzero gain")
    # In units of the scale: s is the target's norm in the plane, and t the distance within it.
    top = math.sqrt(special.chdtri(inputs, 1e-13))
    cuts = np.append(np.linspace(0, top, 7), spread * np.arange(1, 6))
    s, masses = _panels(np.unique(np.minimum(cuts, top)), 8)
    masses *= s ** (inputs - 1) * _density(s)
    s = s[:, None]

    levels = -np.expm1(-np.array([1e-10, 1e-6, 1e-3, 0.05, 0.5, 2, 6, 13, 25]) / n)
    cuts = spread * np.sqrt(special.chndtrix(levels, inputs, (s / spread) ** 2))
    t, lengths = _panels(np.hstack([0 * s, cuts]), 8)
    missed = (1 - special.chndtr((t / spread) ** 2, inputs, (s / spread) ** 2)) ** n
    floor: float
    slope: Any
    if power == 2:
        floor, slope = rest, 2 * t
    elif rest == 0:
        floor, slope = 0.0, 1.0
    else:  # E sqrt(t^2 + chi^2) at t = 0, and its derivative in t
        floor, slope = math.sqrt(2) * special.poch(rest / 2, 0.5), _hypotenuse_slope(t, rest)
    in_plane = np.average((lengths * slope * missed).sum(1), weights=masses)
    return float(scale**power * (floor + in_plane))


def _hypotenuse_slope(t: Array, degrees: int) -> Array:
    """E t / sqrt(t^2 + chi^2), from 1 / sqrt(w) = integral of exp(-u w) / sqrt(pi u)."""
    u = np.exp(np.arange(-44, 30, 0.5))
    weights = 0.5 * np.sqrt(u / np.pi) * (1 + 2 * u) ** (-degrees / 2)
    return t * (np.exp(-np.minimum(t[..., None] ** 2 * u, 100)) @ weights)


def _scalar_single_sf(layers: Layers, scale: float, clip: float | None) -> float:
    """E |net(X) - Y| for one input and one output, with panels that end at the corners."""
    edge = min(clip or math.inf, REACH * scale)
    x = np.linspace(-REACH, REACH, 20001)
    excess = np.abs(_forward(layers, x[:, None])[:, 0]) - edge
    before = np.flatnonzero(np.diff(excess > 0))
    corners = x[before] - excess[before] * (x[1] - x[0]) / np.diff(excess)[before]
    x, lengths = _panels(np.unique(np.append(x[::25], corners)), 6)
    z = np.abs(_forward(layers, x[:, None])[:, 0])

    def overshoot(level: Any) -> Any:  # E (Y - level)+ without the clip
        return scale * _density(level / scale) - level * special.ndtr(-level / scale)

    return float(
        lengths * _density(x) @ (z + 2 * (overshoot(np.minimum(z, edge)) - overshoot(edge)))
    )


def _affine_sf(layers: Layers, power: int, scale: float, clip: float | None) -> float:
    size = layers[0][0].shape[1]
    mean = _forward(layers, np.zeros(size))
    gain = _forward(layers, np.eye(size)) - mean
    mean_square = mean @ mean + (gain**2).sum() + mean.size * _target_variance(scale, clip)
    if power == 2:
        return float(mean_square)
    variances, axes = np.linalg.eigh(gain.T @ gain + scale**2 * np.eye(mean.size))
    return _mean_root(lambda u: _normal_transform(u, mean @ axes, variances).prod(-1), mean_square)


def _mean_root(transform: Callable[[Array], Array], mean: Any) -> float:
    """E sqrt(W), from E W and u -> E exp(-u W), by the trapezoid rule in log u."""
    step = 0.5
    rates = np.exp(np.arange(-15, 42, step))
    # Subtracting the transform of the constant E W makes the integrand vanish at both ends.
    difference = np.exp(-rates) - transform(rates / mean)
    return float(math.sqrt(mean) * (1 + step * difference @ rates**-0.5 / math.sqrt(4 * math.pi)))


def _normal_transform(u: Array, mean: Any, variance: Any) -> Array:
    """E exp(-u V^2) for V ~ N(mean, variance), with u along a new first axis."""
    u = u.reshape(-1, *[1] * mean.ndim)
    return np.exp(-u * mean**2 / (1 + 2 * u * variance)) / np.sqrt(1 + 2 * u * variance)


def _target_transform(u: Array, points: Array, scale: float, clip: float | None) -> Array:
    """E exp(-u |Y - point|^2), with u along the first axis."""
    factors = _normal_transform(u, points, scale**2)
    if clip is not None:
        u = u.reshape(-1, *[1] * points.ndim)
        variance = scale**2 / (1 + 2 * u * scale**2)
        mean, deviation = 2 * u * variance * points, np.sqrt(variance)
        inside = special.ndtr((clip - mean) / deviation) - special.ndtr((-clip - mean) / deviation)
        atoms = np.exp(-u * (points - clip) ** 2) + np.exp(-u * (points + clip) ** 2)
        factors = factors * inside + special.ndtr(-clip / scale) * atoms
    return factors.prod(-1)


def _target_variance(scale: float, clip: float | None) -> float:
    if clip is None:
        return scale**2
    k = clip / scale
    return scale**2 * (1 - 2 * (1 - k**2) * special.ndtr(-k) - 2 * k * _density(k))


def _density(x: Any) -> Any:
    return np.exp(-np.square(x) / 2) / math.sqrt(2 * math.pi)


_gauss_rule = cache(np.polynomial.legendre.leggauss)


def _panels(cuts: Array, order: int) -> tuple[Array, Array]:
    """Gauss-Legendre nodes and weights between neighbouring cuts along the last axis."""
    nodes, weights = _gauss_rule(order)
    half = np.diff(cuts)[..., None] / 2
    shape = (*cuts.shape[:-1], -1)
    points = cuts[..., :-1, None] + half * (1 + nodes)
    return points.reshape(shape), (half * weights).reshape(shape)


def _layers(weights: Arrays, biases: Arrays, activation: str, output_activation: str) -> Layers:
    names = [activation] * (len(weights) - 1) + [output_activation]
    return [
        (np.asarray(weight, float), np.asarray(bias, float), name)
        for weight, bias, name in zip(weights, biases, names, strict=True)
    ]


def _forward(layers: Layers, x: Any) -> Array:
    for weight, bias, name in layers:
        x = ACTIVATIONS[name](x @ weight.T + bias)
    return x


def _steepness(layers: Layers) -> float:
    """The largest slope that any unit can have in the single input."""
    slopes, largest = np.ones(1), 0.0
    for weight, _, _ in layers:
        slopes = np.abs(weight) @ slopes
        largest = max(largest, slopes.max())
    return largest
