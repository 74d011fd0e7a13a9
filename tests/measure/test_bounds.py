"""The lower bound must be below everything achievable, and close to the best of it."""

import math

import numpy as np
import pytest

from spacefill.measure.bounds import bound_certificate, collapsed_sf, lower_bound
from spacefill.spec.problem import Problem
from spacefill.testing import exact

# From an independent implementation, at scale 0.3.
# power, dim, n, unclipped covering bound, unclipped i.i.d. bound, clipped bound, collapsed
ROWS = [
    (1, 2, 20, 0.08407, 0.1407, 0.1405, 0.3759),
    (1, 2, 100, 0.03759, 0.06666, 0.06653, 0.3759),
    (1, 8, 100, 0.4625, 0.5390, 0.5384, 0.8220),
    (1, 25, 100, 1.235, 1.304, 1.302, 1.484),
    (2, 2, 20, 0.009000, 0.02893, 0.02872, 0.1797),
    (2, 2, 100, 0.001800, 0.006622, 0.006489, 0.1797),
    (2, 8, 100, 0.2276, 0.3133, 0.3121, 0.7188),
    (2, 25, 100, 1.556, 1.737, 1.732, 2.246),
]


@pytest.mark.parametrize("power, dim, n, covering, iid, clipped, collapsed", ROWS)
def test_reference_values(power, dim, n, covering, iid, clipped, collapsed):
    problem, free = Problem(n=n, power=power), Problem(n=n, power=power, clip=None)
    assert lower_bound(dim, problem) == pytest.approx(clipped, rel=0.005)
    assert lower_bound(dim, free) == pytest.approx(iid, rel=0.005)
    assert bound_certificate(dim, free).covering == pytest.approx(covering, rel=0.001)
    assert collapsed_sf(dim, problem) == pytest.approx(collapsed, rel=0.001)


def sampled_sf(outputs, problem, rng):
    """Mean and standard error of SF, for outputs of shape (replicates, n, dim)."""
    targets = problem.scale * rng.normal(size=(len(outputs), 32, outputs.shape[2]))
    if problem.clip is not None:
        targets = targets.clip(-problem.clip, problem.clip)
    squares = (outputs**2).sum(2)[:, None] - 2 * targets @ outputs.transpose(0, 2, 1)
    nearest = np.maximum(squares.min(2) + (targets**2).sum(2), 0)
    scores = (nearest ** (problem.power / 2)).mean(1)
    return scores.mean(), scores.std() / math.sqrt(len(scores))


@pytest.mark.parametrize(
    "dim, n, power", [(1, 3, 1), (1, 30, 1), (2, 20, 2), (2, 100, 1), (8, 100, 1), (25, 100, 2)]
)
def test_the_certificates_own_law_attains_the_bound(dim, n, power):
    rng = np.random.default_rng(0)
    problem = Problem(n=n, power=power, clip=None)
    certificate = bound_certificate(dim, problem)
    outputs = rng.normal(size=(200_000 // n, n, dim))
    radii = rng.choice(certificate.radii, size=(len(outputs), n, 1), p=certificate.weights)
    outputs *= radii / np.linalg.norm(outputs, axis=2, keepdims=True)
    value, error = sampled_sf(outputs, problem, rng)
    assert certificate.value - 4 * error < value < 1.005 * certificate.value + 4 * error
    assert certificate.gap < 0.005 * certificate.value


@pytest.mark.parametrize(
    "dim, n, power", [(1, 2, 2), (1, 12, 1), (1, 100, 2), (2, 1000, 2), (2, 10_000, 1), (5, 100, 2)]
)
def test_just_below_the_best_gaussian_outputs(dim, n, power):
    gains = np.linspace(0.14, 0.56, 15)
    best = min(exact.embedding_sf(dim, dim, gain, n=n, power=power, scale=0.3) for gain in gains)
    assert 0.9 * best < lower_bound(dim, Problem(n=n, power=power, clip=None)) < best


@pytest.mark.parametrize("n, power", [(2, 2), (12, 1), (100, 2)])
@pytest.mark.parametrize("scale", [0.3, 1.0, 5.0])
def test_below_clipped_monotone_networks(n, power, scale):
    target = {"n": n, "power": power, "scale": scale, "clip": 1.0}
    best = min(
        exact.monotone_sf([[[gain]]], [[0.0]], "tanh", "tanh", **target)
        for gain in np.geomspace(0.1, 10, 15)
    )
    assert 0 < lower_bound(1, Problem(**target)) < best


@pytest.mark.parametrize("power", [1, 2])
@pytest.mark.parametrize("scale", [1.0, 100.0])
def test_heavy_clipping_keeps_a_useful_bound(power, scale):
    rng = np.random.default_rng(1)
    problem = Problem(power=power, scale=scale)
    corners = rng.choice([-1.0, 1.0], size=(300, 100, 25))
    best = min(sampled_sf(size * corners, problem, rng)[0] for size in (0.3, 0.4, 0.5))
    assert 0.65 * best < lower_bound(25, problem) < best


@pytest.mark.parametrize("power", [1, 2])
def test_outputs_on_every_corner_leave_nothing_to_bound(power):
    # The targets are almost all on 4 corners, and 100 draws from those hit each of them.
    assert 0 <= lower_bound(2, Problem(power=power, scale=1e9, clip=1e-9)) < 1e-30


@pytest.mark.parametrize("dim, power", [(1, 2), (2, 1), (3, 2), (7, 1), (8, 2)])
def test_large_n_approaches_the_asymptotic_optimum(dim, power):
    n, ratio = 10**8, power / dim
    ball = math.pi ** (dim / 2) / math.gamma(dim / 2 + 1)
    spread = (2 * math.pi) ** (power / 2) * (1 + ratio) ** ((dim + power) / 2)
    limit = math.gamma(1 + ratio) * (n * ball) ** -ratio * spread
    assert 0.99 * limit < lower_bound(dim, Problem(n=n, power=power, scale=1, clip=None)) < limit


@pytest.mark.parametrize("dim", [1000, 5000])
def test_large_dim_matches_the_best_sphere(dim):
    # On a large sphere of radius r, SF = dim + r^2 - 2 r E(largest of 100 normals), or nearly.
    largest = 2.5076
    bound = lower_bound(dim, Problem(power=2, scale=1, clip=None))
    assert dim - bound == pytest.approx(largest**2, rel=0.02)


@pytest.mark.parametrize("dim", [1, 3, 25])
def test_falls_as_n_grows(dim):
    counts = (1, 2, 12, 13, 100, 10**4, 10**8, math.inf)
    bounds = [lower_bound(dim, Problem(n=n)) for n in counts]
    assert (np.diff(bounds) < 0).all()
    assert bounds[0] == collapsed_sf(dim)
    assert bounds[-1] == 0


@pytest.mark.parametrize("power", [1, 2])
@pytest.mark.parametrize("factor", [1e-6, 1e6])
def test_scales_with_the_target(power, factor):
    scaled = Problem(power=power, scale=0.3 * factor, clip=factor)
    for function in (lower_bound, collapsed_sf):
        assert function(8, scaled) / factor**power == pytest.approx(
            function(8, Problem(power=power))
        )


def test_certificate_adds_up():
    certificate = bound_certificate(25)
    assert certificate.winner == "iid"
    assert certificate.value == pytest.approx(certificate.iid - certificate.clip_correction)
    assert certificate.clip_correction > 0
    assert np.dot(certificate.radii, certificate.weights) == pytest.approx(0.71, abs=0.02)
    assert bound_certificate(25, Problem(scale=3)).winner == "covering"
    assert bound_certificate(1, Problem(scale=1)).winner == "ball"


@pytest.mark.parametrize("dim", [1, 2, 300])
@pytest.mark.parametrize("power", [1, 2])
@pytest.mark.parametrize("clip", [None, 1.0, 0.01])
def test_collapsed_is_the_zero_network(dim, power, clip):
    expected = exact.constant_sf(np.zeros(dim), power=power, scale=0.3, clip=clip)
    assert collapsed_sf(dim, Problem(power=power, clip=clip)) == pytest.approx(expected, rel=1e-7)


def test_collapsed_with_data_is_at_the_mean():
    rows = [[4, 5], [-2, -3], [1, 1]]  # 5, 5 and 0 away from their mean
    assert collapsed_sf(2, Problem(data=rows, standardize=False)) == pytest.approx(10 / 3)
    assert collapsed_sf(2, Problem(power=2, data=rows, standardize=False)) == pytest.approx(50 / 3)
    with pytest.raises(ValueError, match="2 columns"):
        collapsed_sf(3, Problem(data=rows, standardize=False))


def test_no_bound_for_data():
    with pytest.raises(ValueError, match="Gaussian targets"):
        lower_bound(2, Problem(data=np.eye(2)))


@pytest.mark.parametrize("function", [lower_bound, bound_certificate, collapsed_sf])
def test_bad_arguments(function):
    for dim in (0, -1, 2.0, True, "2", None, [2], 10**7):
        with pytest.raises(ValueError, match="dim must be"):
            function(dim)
    with pytest.raises(TypeError, match="Problem"):
        function(2, {"n": 100})


def gain_of_sphere(dim, problem, radius, rng):
    """Collapsed SF less that of outputs on a sphere, with its standard error."""
    gains = []
    for _ in range(100):
        outputs = rng.standard_normal((problem.n, dim), np.float32)
        outputs *= radius / np.linalg.norm(outputs, axis=1, keepdims=True)
        targets = (problem.scale * rng.standard_normal((200, dim), np.float32)).clip(-1, 1)
        squares = np.sum(targets**2, axis=1, dtype=np.float64)
        nearest = squares + radius**2 - 2 * (targets @ outputs.T).max(axis=1)
        gains.append(np.mean(squares ** (problem.power / 2) - nearest ** (problem.power / 2)))
    return np.mean(gains), np.std(gains) / 10


@pytest.mark.parametrize("power", [1, 2])
@pytest.mark.parametrize("dim", [100, 784, 3000])
def test_with_many_outputs_the_bound_allows_little_more_than_a_sphere_gains(dim, power, rng):
    problem = Problem(power=power)
    gain, error = gain_of_sphere(dim, problem, 0.3 * 2.5076, rng)
    allowed = collapsed_sf(dim, problem) - lower_bound(dim, problem)
    assert gain - 4 * error < allowed < 1.06 * gain


@pytest.mark.parametrize("power", [1, 2])
@pytest.mark.parametrize("scale", [0.5, 1.0])
def test_convex_order_holds_under_a_heavy_clip(scale, power, rng):
    problem = Problem(power=power, scale=scale)
    gain, error = gain_of_sphere(200, problem, 2.5 * min(scale, 0.72), rng)
    assert gain - 4 * error < collapsed_sf(200, problem) - lower_bound(200, problem)
    assert lower_bound(25, Problem(power=2, scale=1)) == pytest.approx(9.34, abs=0.01)
