"""Nearest-point searches, population losses and estimator terms, against float64."""

import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose, assert_array_equal

import spacefill as sf
from spacefill import kernels

both_powers = pytest.mark.parametrize("power", [1, 2])


def search(kernel, *arrays):
    arrays = [np.asarray(array, np.float32) for array in arrays]
    squared, index = np.empty(len(arrays[-1]), np.float32), np.empty(len(arrays[-1]), np.int64)
    kernel(*arrays, squared, index)
    return squared, index


def losses(kernel, population, net, x, y, power):
    out = np.empty(len(population))
    kernel(population, net.topology, x, y, power, out)
    return out


def specimens(layers, rng, activation="tanh"):
    net = sf.Network(layers, None, activation)
    return net, 0.5 * rng.standard_normal((5, len(net.params)), np.float32)


@pytest.mark.parametrize("width", [1, 2, 3, 4, 7, 25, 33])
@pytest.mark.parametrize(("n", "m"), [(1, 1), (2, 33), (3, 32), (7, 31), (101, 70), (1000, 5)])
def test_nearest(n, m, width, rng):
    points, targets = (rng.standard_normal((count, width), np.float32) for count in (n, m))
    squared, index = search(kernels.nearest, points, targets)
    expected, winners = reference.nearest(points, targets)
    assert_allclose(squared, expected, rtol=1e-5)
    assert_array_equal(index, winners)


def test_nearest_gives_ties_to_the_lower_index(rng):
    points, targets = rng.integers(3, size=(50, 2)), rng.integers(4, size=(40, 2))
    assert_array_equal(search(kernels.nearest, points, targets), reference.nearest(points, targets))


def test_nearest_keeps_small_distances_far_from_the_origin():
    squared, index = search(kernels.nearest, [[1000.5], [1000.0]], [[1000 + 2**-10]])
    assert (squared[0], index[0]) == (2**-20, 1)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_nearest_marks_what_is_not_finite(bad, rng):
    good, spoilt = rng.standard_normal((2, 41, 3))
    spoilt[35, 1] = bad
    assert np.isnan(search(kernels.nearest, spoilt, good)[0]).all()
    squared, index = search(kernels.nearest, good, spoilt)
    assert np.flatnonzero(np.isnan(squared)).tolist() == [35]
    assert 0 <= index[35] < len(good)


@pytest.mark.parametrize("width", [1, 3, 8])
@pytest.mark.parametrize("count", [1, 2, 31, 32, 33, 64, 65, 203])
def test_nearest_other(count, width, rng):
    rows = rng.standard_normal((count, width), np.float32)
    squared, index = search(kernels.nearest_other, rows)
    expected, winners = reference.nearest_other(rows)
    assert_allclose(squared, expected, rtol=1e-5)
    assert_array_equal(index, winners)


def test_nearest_other_finds_a_repeated_row_but_never_itself(rng):
    rows = np.tile(rng.standard_normal((37, 2)), (2, 1))
    squared, index = search(kernels.nearest_other, rows)
    assert not squared.any()
    assert_array_equal(index, (np.arange(74) + 37) % 74)


@both_powers
@pytest.mark.parametrize("activation", reference.ACTIVATIONS)
@pytest.mark.parametrize("count", [1, 32, 33, 200])
def test_pair_losses(count, activation, power, rng):
    net, population = specimens((3, 7, 5), rng, activation)
    x, y = (rng.standard_normal((count, width), np.float32) for width in (3, 5))
    expected = [reference.pair_losses(net, x, y, power, p).mean() for p in population]
    assert_allclose(losses(kernels.pair_losses, population, net, x, y, power), expected, rtol=1e-5)


@both_powers
@pytest.mark.parametrize("layers", [(1, 10, 2), (5, 9, 25), (4, 1)], ids=str)
@pytest.mark.parametrize(("sets", "n", "m"), [(1, 1, 1), (40, 1, 3), (3, 32, 32), (5, 101, 33)])
def test_sf_losses(sets, n, m, layers, power, rng):
    net, population = specimens(layers, rng)
    x = rng.standard_normal((sets, n, net.inputs), np.float32)
    y = rng.standard_normal((sets, m, net.outputs), np.float32)
    expected = [reference.sf_losses(net, x, y, power, p).mean() for p in population]
    found = losses(kernels.sf_losses, population, net, x, y, power)
    assert_allclose(found, expected, rtol=1e-5, atol=1e-6)


@both_powers
@pytest.mark.parametrize("place", ["population", "x", "y"])
@pytest.mark.parametrize("kernel", [kernels.sf_losses, kernels.pair_losses])
def test_nan_in_gives_nan_out(kernel, place, power, rng):
    net, population = specimens((2, 4, 2), rng, "relu")
    x, y = rng.standard_normal((2, 1, 40, 2) if kernel is kernels.sf_losses else (2, 40, 2), "f")
    {"population": population, "x": x, "y": y}[place].flat[3] = np.nan
    spoilt = np.isnan(losses(kernel, population, net, x, y, power))
    assert spoilt.tolist() == [True] + [place != "population"] * 4


@both_powers
@pytest.mark.parametrize("sizes", [[1], [100], [1, 2, 31, 32, 33, 300]], ids=str)
@pytest.mark.parametrize(("m", "even"), [(1, 0), (16, 16), (70, 64)])
def test_shared_terms_score_the_draws_of_draw_sets(m, even, sizes, power):
    net = sf.Network.random((3, 7, 5), rng=0)
    law = kernels.target_law(sf.Problem(), 5, even)
    x, y = np.empty((6, sizes[-1], 3), np.float32), np.empty((6, m, 5), np.float32)
    kernels.draw_sets(law, 8, 2, x, y)
    terms = np.empty((6, len(sizes)))
    kernels.shared_terms(net.params, net.topology, law, np.array(sizes), power, m, 8, 2, terms)
    expected = [reference.sf_losses(net, x[:, :n], y, power) for n in sizes]
    assert_allclose(terms.T, expected, rtol=1e-5)


@both_powers
def test_fresh_terms_give_each_target_inputs_of_its_own(power):
    net, sizes = sf.Network.random((3, 7, 5), rng=0), np.array([1, 8, 9, 21])
    terms = np.empty((50, len(sizes)))
    law = kernels.target_law(sf.Problem(), 5)
    kernels.fresh_terms(net.params, net.topology, law, sizes, power, 8, 2, terms)
    for tile, found in enumerate((terms[:32], terms[32:])):
        bits = reference.lanes(8, 2, tile)
        y = (0.3 * reference.normals(bits, 5)).clip(-1, 1).T[:, None]
        x = reference.normals(bits, 21 * 3).T.reshape(-1, 21, 3)
        expected = np.transpose([reference.sf_losses(net, x[:, :n], y, power) for n in sizes])
        assert_allclose(found, expected[: len(found)], rtol=5e-5)
