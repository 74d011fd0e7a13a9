"""The generators, against published vectors, the reference and their distributions."""

import numpy as np
import pytest
import reference
from numba import njit
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import spacefill as sf
from spacefill import kernels
from spacefill.kernels.vector.pointers import bit_vectors, vectors
from spacefill.kernels.vector.rng import FILL_BLOCK, next_bits, splitmix, to_normals
from spacefill.kernels.vector.simd import LANES

# Outputs of the authors' C programs: SplitMix64 from 1234567, and xoshiro128++ from (1, 2, 3, 4).
SPLITMIX = [
    6457827717110365317, 3203168211198807973, 9817491932198370423,
    4593380528125082431, 16408922859458223821,
]  # fmt: skip
XOSHIRO = [
    641, 1573767, 3222811527, 3517856514, 836907274,
    4247214768, 3867114732, 1355841295, 495546011, 621204420,
]  # fmt: skip
SIGNIFICANCE = 1e-4


def filled(fill, count, seed=0, stream=0):
    out = np.empty(count, np.float32)
    fill(seed, stream, out)
    return out


def drawn_sets(problem, sets, m, width, even):
    x, y = np.empty((sets, 3, 2), np.float32), np.empty((sets, m, width), np.float32)
    kernels.draw_sets(kernels.target_law(problem, width, even), 5, 0, x, y)
    return x, y


def assert_uncorrelated(columns):
    """Neither the columns nor their squares correlate by more than 5 standard errors."""
    both = np.hstack([columns, columns**2])
    correlations = np.corrcoef(both.T) - np.eye(both.shape[1])
    own_square = np.eye(both.shape[1], k=columns.shape[1], dtype=bool)
    assert np.abs(correlations[~(own_square | own_square.T)]).max() < 5 / np.sqrt(len(both))


@njit
def run_workers(seeds, state, bits, quantiles):
    for i in range(len(seeds)):
        seeds[i] = splitmix(1234567, i)
    for i in range(len(bits)):
        bit_vectors(vectors(bits))[i] = next_bits(vectors(state))
    to_normals(vectors(quantiles), len(quantiles) // LANES)


def workers_on(words=()):
    seeds, bits = np.empty(5, np.int64), np.empty((10, LANES), np.float32)
    state = np.repeat(np.arange(1, 6, dtype=np.uint32), LANES).view(np.float32)
    quantiles = np.array(words, np.uint32).view(np.float32)
    run_workers(seeds, state, bits, quantiles)
    return seeds.view(np.uint64), bits.view(np.uint32), quantiles


def test_reference_gives_the_published_vectors():
    assert reference.take(reference.splitmix64(1234567), 5) == SPLITMIX
    assert reference.take(reference.xoshiro128pp([1, 2, 3, 4]), 10) == XOSHIRO


def test_kernels_give_the_published_vectors_in_every_lane():
    seeds, bits, _ = workers_on()
    assert seeds.tolist() == SPLITMIX
    assert bits.T.tolist() == [XOSHIRO] * LANES


def test_normal_quantile_is_accurate_out_to_the_last_bit():
    lower = np.append(0, np.geomspace(1, 2**31 - 1, 100 * LANES - 1)).astype(np.int64)
    words = np.append(lower, 2**32 - 1 - lower)
    assert_allclose(workers_on(words)[2], special.ndtri((words + 0.5) / 2**32), atol=1e-5)


@pytest.mark.parametrize(("seed", "stream"), [(0, 0), (7, 3), (-1, 1), (2**63 - 1, 100)])
def test_lanes_match_the_reference(seed, stream):
    uniform = filled(kernels.fill_uniform, 3 * FILL_BLOCK, seed, stream).reshape(3, -1, LANES)
    normal = filled(kernels.fill_normal, 3 * FILL_BLOCK, seed, stream).reshape(3, -1, LANES)
    for block, count in enumerate(map(len, uniform)):
        bits = np.array(reference.take(reference.lanes(seed, stream, block), count))
        assert_array_equal(uniform[block], (bits >> 8) / 2**24)
        expected = reference.normals(reference.lanes(seed, stream, block), count)
        assert_allclose(normal[block], expected, atol=1e-5)


@pytest.mark.parametrize("fill", [kernels.fill_normal, kernels.fill_uniform])
@pytest.mark.parametrize("count", [0, 1, 31, 33, 100, FILL_BLOCK - 1, FILL_BLOCK + 1])
def test_a_shorter_fill_is_a_prefix_and_stays_in_its_array(fill, count):
    out = np.full(count + 64, 99, np.float32)
    fill(0, 0, out[:count])
    assert_array_equal(out[:count], filled(fill, 2 * FILL_BLOCK)[:count])
    assert (out[count:] == 99).all()


@pytest.mark.parametrize(
    ("fill", "law"), [(kernels.fill_normal, "norm"), (kernels.fill_uniform, "uniform")]
)
def test_distribution(fill, law):
    assert stats.kstest(filled(fill, 500_000).astype(float), law).pvalue > SIGNIFICANCE


def test_normal_tails():
    draws = filled(kernels.fill_normal, 2**24)
    for depth in (2, 3, 4, 4.5):
        for count in (np.count_nonzero(draws > depth), np.count_nonzero(draws < -depth)):
            assert stats.binomtest(count, len(draws), special.ndtr(-depth)).pvalue > SIGNIFICANCE


def test_lanes_are_independent():
    assert_uncorrelated(filled(kernels.fill_normal, 2**20).reshape(-1, LANES))


def test_lags_are_independent():
    draws = filled(kernels.fill_normal, 2**18)
    lags = [0, 1, LANES, 2 * LANES, 4 * LANES, FILL_BLOCK, 2 * FILL_BLOCK]
    assert_uncorrelated(np.column_stack([np.roll(draws, lag) for lag in lags]))


def test_neighbouring_seeds_and_streams_are_independent():
    keys = [(seed, stream) for seed in range(4) for stream in range(4)]
    assert_uncorrelated(np.column_stack([filled(kernels.fill_normal, 2**15, *k) for k in keys]))


def test_first_draws_of_consecutive_seeds_are_normal():
    firsts = [filled(kernels.fill_normal, 1, seed)[0] for seed in range(3000)]
    assert stats.kstest(firsts, "norm").pvalue > SIGNIFICANCE


@pytest.mark.parametrize(("count", "width"), [(32, 1), (64, 25), (1024, 7), (1024, 1024)])
def test_sobol_table_is_scipys_point_set(count, width):
    tiles = kernels.target_law(sf.Problem(), width, count).sobol
    points = tiles.transpose(0, 2, 1).reshape(count, width) / 2**32
    expected = stats.qmc.Sobol(width, scramble=False).random(count)
    assert_array_equal(points[np.argsort(points[:, 0])], expected[np.argsort(expected[:, 0])])


def test_even_targets_fall_one_in_each_slice():
    _, y = drawn_sets(sf.Problem(scale=1, clip=None), 5, 64, 7, 64)
    slices = np.sort(special.ndtr(y.astype(float)) * 64, axis=1).astype(int)
    assert (slices == np.arange(64)[:, None]).all()


@pytest.mark.parametrize("even", [0, 32, 64])
@pytest.mark.parametrize("place", [0, 5, 40])
def test_each_target_follows_the_law_and_ignores_the_inputs(even, place):
    x, y = drawn_sets(sf.Problem(scale=0.5, clip=None), 10_000, 41, 3, even)
    assert stats.kstest(y[:, place].ravel() / 0.5, "norm").pvalue > SIGNIFICANCE
    assert_uncorrelated(np.hstack([y[:, place], x.reshape(len(x), -1)]))


def test_targets_are_clipped():
    free, clipped = (drawn_sets(sf.Problem(clip=c), 9, 50, 3, 32)[1] for c in (None, 0.25))
    assert_array_equal(clipped, free.clip(-0.25, 0.25))


@pytest.mark.parametrize("even", [0, 64])
def test_data_targets_are_whole_rows_each_as_likely(even):
    data = np.arange(21.0).reshape(7, 3)
    y = drawn_sets(sf.Problem(data=data), 3000, 70, 3, even)[1]
    picks = y[..., 0].astype(int) // 3
    assert_array_equal(y, data[picks])
    for place in (0, 33, 69):
        assert stats.chisquare(np.bincount(picks[:, place], minlength=7)).pvalue > SIGNIFICANCE
