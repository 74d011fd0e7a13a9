"""Slow, plain float64 versions of what the kernels compute. Independent of spacefill.

`net` is anything with `layers`, `params` and `activations`.
"""

import itertools

import numpy as np
from scipy.special import expit, ndtr, ndtri

ACTIVATIONS = {
    "tanh": np.tanh,
    "sine": np.sin,
    "relu": lambda x: np.maximum(x, 0),
    "leaky_relu": lambda x: np.maximum(x, 0.01 * x),
    "leaky_relu:-0.5": lambda x: np.where(x > 0, x, -0.5 * x),
    "identity": lambda x: x,
    "sigmoid": expit,
    "silu": lambda x: x * expit(x),
    "gelu": lambda x: x * ndtr(x),
    "gelu_tanh": lambda x: x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))) / 2,
}
LANES = 32


def forward(net, x, params=None):
    rest = np.asarray(net.params if params is None else params, float)
    names = net.activations
    x = np.asarray(x, float)
    for (fan_in, fan_out), name in zip(itertools.pairwise(net.layers), names, strict=True):
        weights, biases, rest = np.split(rest, [fan_in * fan_out, (fan_in + 1) * fan_out])
        x = ACTIVATIONS[name](x @ weights.reshape(fan_out, fan_in).T + biases)
    return x


def squared_distances(points, targets):
    """(..., targets, points), from (..., points, width) and (..., targets, width)."""
    gaps = np.asarray(targets, float)[..., :, None, :] - np.asarray(points, float)[..., None, :, :]
    return (gaps**2).sum(-1)


def nearest(points, targets):
    squared = squared_distances(points, targets)
    return squared.min(-1), squared.argmin(-1)


def nearest_other(rows):
    squared = squared_distances(rows, rows)
    np.fill_diagonal(squared, np.inf)
    return squared.min(-1), squared.argmin(-1)


def pair_losses(net, x, y, power, params=None):
    return np.linalg.norm(forward(net, x, params) - y, axis=-1) ** power


def sf_losses(net, x, y, power, params=None):
    """Each set's mean, for inputs (sets, n, inputs) and targets (sets, m, outputs)."""
    return (nearest(forward(net, x, params), y)[0] ** (power / 2)).mean(-1)


def draw_targets(problem, shape, rng):
    limit = problem.clip or np.inf
    return np.clip(problem.scale * rng.standard_normal(shape), -limit, limit)


def sf(net, problem, count, rng):
    """SF by its definition, from `count` targets: the mean and its standard error."""
    x = rng.standard_normal((count, problem.n, net.layers[0]))
    y = draw_targets(problem, (count, 1, net.layers[-1]), rng)
    terms = sf_losses(net, x, y, problem.power)
    return terms.mean(), terms.std(ddof=1) / np.sqrt(count)


def sliced_loss(z, directions):
    """The mean squared gap between sorted projections and normal quantiles."""
    projections = np.sort(z @ (directions / np.linalg.norm(directions, axis=0)), axis=0)
    quantiles = ndtri((np.arange(len(z)) + 0.5) / len(z))
    return np.mean((projections - quantiles[:, None]) ** 2)


def neighbour_loss(z, softening):
    """KL from N(0, I) per coordinate, up to a constant, with neighbours from other tiles."""
    tile = np.arange(len(z)) // LANES
    squared = np.where(tile[:, None] == tile, np.inf, squared_distances(z, z)).min(1)
    return (np.mean(z**2) - np.log(squared + softening).mean()) / 2


def moment_loss(z, softening):
    """Each coordinate's KL from N(0, 1), plus the squared off-diagonal covariances."""
    covariance = np.atleast_2d(np.cov(z.T, bias=True))
    variances = np.diag(covariance) + softening
    divergence = (z.mean(0) ** 2 + variances - 1 - np.log(variances)).sum() / 2
    return divergence + (np.triu(covariance, 1) ** 2).sum() * 2


def slopes(function, at, step=1e-6):
    """The gradient of a scalar function, by central differences."""
    at = np.asarray(at, float)
    moves = step * np.eye(at.size).reshape(-1, *at.shape)
    gaps = [function(at + move) - function(at - move) for move in moves]
    return np.reshape(gaps, at.shape) / (2 * step)


class Specimen:
    """A node of the phylogenetic tree, which points at its primary parent."""

    def __init__(self, parent=None):
        self.parent = parent

    def kinship(self, other):
        """Generations back to the closest common ancestor, or infinity if there is none."""
        own, depth = self, 0
        while own is not other:
            own, other, depth = own.parent, other.parent, depth + 1
            if own is None:
                return np.inf
        return depth


def relatives(living, primary, closest, farthest):
    """The kinship of each specimen that may mate with `primary`, by index."""
    depths = enumerate(living[primary].kinship(other) for other in living)
    return {index: depth for index, depth in depths if max(closest, 1) <= depth <= farthest}


def splitmix64(seed):
    while True:
        z = seed = (seed + 0x9E3779B97F4A7C15) % 2**64
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
        yield z ^ z >> 31


def xoshiro128pp(state):
    """Outputs from four 32-bit words, or from four rows of them, one generator to a column."""

    def rotated(word, by):
        return (word << by | word >> 32 - by) % 2**32

    a, b, c, d = np.asarray(state, np.int64)
    while True:
        yield (rotated((a + d) % 2**32, 7) + a) % 2**32
        shifted = (b << 9) % 2**32
        c, d = c ^ a, d ^ b
        b, a = b ^ c, a ^ d
        c, d = c ^ shifted, rotated(d, 11)


def take(generator, count):
    return list(itertools.islice(generator, count))


def lanes(seed, stream, item):
    """Vectors of random bits, as the kernels draw them for one item of a stream."""
    for index in (0, stream, item):
        seed = take(splitmix64(seed), index + 1)[-1]
    words = np.array(take(splitmix64(seed), 2 * LANES), "<u8").view("<u4")
    return xoshiro128pp(words.reshape(4, LANES))


def normals(bits, count):
    """The next `count` vectors of a generator from `lanes`, as normal draws (count, LANES)."""
    return ndtri((np.array(take(bits, count)) + 0.5) / 2**32)


def soap(gradient, weights, rate, steps):
    """SOAP on one matrix, with its moments and factors held in the original basis."""
    bases = [np.eye(size) for size in weights.shape]
    factors, first, second = [0, 0], 0, 0
    for step in range(1, steps + 1):
        g, (left, right) = gradient(weights), bases
        if step % 2:
            factors = [0.95 * factors[0] + g @ g.T, 0.95 * factors[1] + g.T @ g]
        first, second = 0.9 * first + 0.1 * g, 0.99 * second + 0.01 * (left.T @ g @ right) ** 2
        turned = left.T @ first @ right / (1 - 0.9**step) / np.sqrt(second / (1 - 0.99**step))
        weights = weights - rate * left @ turned @ right.T
        if step % 12 == 0:
            bases = [
                np.linalg.qr(factor @ basis[:, np.argsort(-np.diag(basis.T @ factor @ basis))])[0]
                for factor, basis in zip(factors, bases, strict=True)
            ]
            second = (bases[0].T @ left) ** 2 @ second @ (right.T @ bases[1]) ** 2
    return weights
