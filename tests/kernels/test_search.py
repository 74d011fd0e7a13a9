"""Every method of the search gives what a plain scan gives, on points that are hard for it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import cKDTree

import spacefill as sf
from spacefill import kernels
from spacefill.kernels.runtime.processor import IS_X86
from spacefill.kernels.search import finder
from spacefill.kernels.search.finder import PRUNED, SCREENED, plan
from spacefill.kernels.search.sets import _scan_across_sets, nearest_in_sets


def curve(rng, count, width):
    return np.sin(rng.standard_normal((count, 1)) * np.arange(1, width + 1) / 3)


def wild(rng, count, width):
    return rng.standard_normal((count, width)) * np.where(np.arange(count) == 7, 1e7, 1)[:, None]


CLOUDS = {
    "normal": lambda rng, *shape: rng.standard_normal(shape),
    "ties": lambda rng, *shape: rng.integers(3, size=shape),
    "one point": lambda rng, *shape: np.ones(shape),
    "many scales": lambda rng, *shape: np.exp(6 * rng.standard_normal(shape)),
    "offset": lambda rng, *shape: 1e5 + rng.standard_normal(shape),
    "underflow": lambda rng, *shape: 1e-23 * rng.standard_normal(shape),
    "overflow": lambda rng, *shape: 3e38 * rng.uniform(-1, 1, shape),
    "curve": curve,
    "wild": wild,
}
SIZES = [
    (2500, 2, PRUNED),
    (33_001, 3, PRUNED),
    (1001, 25, SCREENED),
    (25_000, 8, PRUNED + SCREENED),
]
TARGETS = 3000
every_case = pytest.mark.parametrize(("n", "width", "methods"), SIZES)


def nearest(points, targets):
    squared, index = np.empty(len(targets), np.float32), np.empty(len(targets), np.int64)
    kernels.nearest(points, targets, squared, index)
    return squared, index


def scanned(points, targets):
    assert plan(len(points), 32, points.shape[1]) == 0
    pieces = [nearest(points, targets[start : start + 32]) for start in range(0, len(targets), 32)]
    return [np.concatenate(column) for column in zip(*pieces, strict=True)]


@every_case
@pytest.mark.parametrize("cloud", CLOUDS)
def test_indexes_give_the_bits_of_a_scan(cloud, n, width, methods, rng):
    assert plan(n, TARGETS, width) == (methods if IS_X86 else methods & PRUNED)
    points, targets = (
        CLOUDS[cloud](rng, count, width).astype(np.float32) for count in (n, TARGETS)
    )
    targets[40], targets[99, 0] = np.nan, np.inf
    for found, expected in zip(nearest(points, targets), scanned(points, targets), strict=True):
        assert_array_equal(found, expected)


@every_case
def test_other_processors_prune_but_never_screen(n, width, methods, monkeypatch):
    monkeypatch.setattr(finder, "IS_X86", False)
    assert plan(n, TARGETS, width) == methods & PRUNED


@every_case
@pytest.mark.parametrize("spread", [3, 10, 70, 1e4])
def test_targets_far_outside_the_points_give_the_bits_of_a_scan(spread, n, width, methods, rng):
    points = rng.standard_normal((n, width), np.float32)
    targets = spread * rng.standard_normal((TARGETS, width), np.float32)
    for found, expected in zip(nearest(points, targets), scanned(points, targets), strict=True):
        assert_array_equal(found, expected)


@every_case
@pytest.mark.parametrize("fault", [np.nan, np.inf])
def test_a_point_that_is_not_finite_spoils_every_distance(fault, n, width, methods, rng):
    points, targets = (rng.standard_normal((count, width), np.float32) for count in (n, TARGETS))
    points[n // 3, 1] = fault
    squared, index = nearest(points, targets)
    assert np.isnan(squared).all()
    assert_array_equal(index, scanned(points, targets)[1])


@every_case
@pytest.mark.parametrize("cloud", ["normal", "ties", "curve"])
def test_nearest_other_agrees_with_a_kd_tree(cloud, n, width, methods, rng):
    rows = CLOUDS[cloud](rng, min(n, 4001), width).astype(np.float32)
    squared, index = np.empty(len(rows), np.float32), np.empty(len(rows), np.int64)
    kernels.nearest_other(rows, squared, index)
    assert_allclose(squared, cKDTree(rows).query(rows, 2)[0][:, 1] ** 2, rtol=1e-5)
    assert_allclose(((rows[index] - rows) ** 2).sum(axis=1), squared, rtol=1e-5)
    assert (index != np.arange(len(rows))).all()


@every_case
def test_estimators_and_fitness_agree_with_a_kd_tree(n, width, methods):
    net, problem = sf.Network.random((2, 9, width), rng=0), sf.Problem(n, 2)
    law, terms, losses = kernels.target_law(problem, width), np.empty((2, 2)), np.empty(1)
    x, y = np.empty((2, n, 2), np.float32), np.empty((2, TARGETS, width), np.float32)
    kernels.draw_sets(law, 1, 2, x, y)
    sizes = np.array([n // 3, n])
    expected = [
        [np.mean(cKDTree(net(x[k, :size])).query(y[k])[0] ** 2) for size in sizes] for k in (0, 1)
    ]
    kernels.shared_terms(net.params, net.topology, law, sizes, 2, TARGETS, 1, 2, terms)
    kernels.sf_losses(net.params[None], net.topology, x, y, 2, losses)
    assert_allclose(terms, expected, rtol=1e-5)
    assert_allclose(losses, np.mean(expected, axis=0)[1], rtol=1e-5)


@pytest.mark.parametrize(("n", "m", "width"), [(1, 1, 1), (20, 33, 3), (3000, 700, 2)])
def test_sets_are_searched_in_the_pairs_given(n, m, width, rng):
    points, targets = (rng.standard_normal((3, size, width), np.float32) for size in (n, m))
    points[2, 0, 0], pairs = np.nan, np.array([[1, 0, 0, 2], [0, 2, 1, 1]])
    squared, index = np.empty((4, m), np.float32), np.empty((4, m), np.int64)
    nearest_in_sets(points, pairs[0], targets, pairs[1], squared.ravel(), index.ravel())
    for row, (own, wanted) in enumerate(pairs.T[:3]):
        distances, winners = cKDTree(points[own]).query(targets[wanted])
        np.testing.assert_allclose(squared[row], distances**2, rtol=1e-5)
        assert np.array_equal(index[row], winners)
    assert np.isnan(squared[3]).all()


@pytest.mark.parametrize("order", ["in turn", "one set of targets", "shuffled"])
@pytest.mark.parametrize(("n", "m", "width"), [(1, 1, 1), (7, 3, 3), (45, 2, 7), (6, 1, 150)])
def test_a_lane_for_each_set_gives_the_bits_of_a_search_of_each(n, m, width, order, rng):
    # Tenths make ties, and 70 sets leave the last tile part empty.
    points, targets = (rng.integers(9, size=(70, size, width)).astype("f") / 10 for size in (n, m))
    points[3, -1, -1], points[66, 0, 0], targets[5, 0, 0] = np.inf, np.nan, np.inf
    own = rng.permutation(70) if order == "shuffled" else np.arange(70)
    wanted = np.ones(70, np.int64) if order == "one set of targets" else own
    squared, index = np.empty((2, 70, m), np.float32), np.empty((2, 70, m), np.int64)
    _scan_across_sets(points, own, targets, wanted, squared[0].ravel(), index[0].ravel())
    for pair in range(70):
        kernels.nearest(points[own[pair]], targets[wanted[pair]], squared[1, pair], index[1, pair])
    np.testing.assert_array_equal(*squared)
    np.testing.assert_array_equal(*index[:, np.isfinite(squared[0])])
    assert ((index[0] >= 0) & (index[0] < n)).all()
