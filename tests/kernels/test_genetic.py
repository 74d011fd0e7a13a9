"""The genetic operators, against their definitions."""

import numba
import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import spacefill as sf
from spacefill import kernels
from spacefill.kernels.genetic.selection import sort_losses
from spacefill.kernels.vector.pointers import scalars

SIGNIFICANCE = 1e-4
SPARSE_MATING = kernels.Mating(3, 49, False, 0.6, 0.4)
SPARSE_MUTATION = kernels.Mutation(False, 0.05, 0.9, 0.1, 0.3)
DENSE_MUTATION = kernels.Mutation(True, 0.0, 0.95, 0.1, 0.2)


def ranked(losses, height=1.953, stretch=0.8, exponent=3.0):
    fitness = np.empty(len(losses))
    kernels.rank(np.argsort(losses), height, stretch, exponent, fitness)
    return fitness


def selected(fitness, stream=0, pressures=(-3.0, 0.2)):
    first_child = np.empty(len(fitness) + 1, np.int64)
    kernels.select(fitness, *pressures, 1, stream, first_child)
    return first_child


def bred(population, fitness, lineage, first_child, mating=SPARSE_MATING):
    out = np.empty_like(population), np.empty_like(lineage), np.empty(len(fitness), np.int64)
    kernels.breed(population, fitness, lineage, first_child, mating, 1, 0, *out)
    return out


def mates_of(lineage, primary, closest, most, seed=0):
    mates = np.empty(most, np.int64)
    found = kernels.find_mates(lineage, primary, closest, seed, mates)
    assert (mates[found:] == -1).all()
    return mates[:found].tolist()


def family_history(size, generations, rng, pressures=(-3.0, 0.2)):
    """Each generation's lineage, beside the same specimens in the naive tree."""
    lineage, living = kernels.new_lineage(size, 7), [reference.Specimen() for _ in range(size)]
    for generation in range(generations):
        fitness = ranked(rng.random(size))
        first_child = selected(fitness, generation, pressures)
        _, lineage, primaries = bred(np.zeros((size, 1), "f"), fitness, lineage, first_child)
        assert_array_equal(primaries, np.repeat(np.arange(size), np.diff(first_child)))
        living = [reference.Specimen(living[primary]) for primary in primaries]
        yield lineage, living


def mutated(layers, mutation, start, count=20_000, size=1.0, scales=1.0):
    net = sf.Network(layers)
    population = np.full((count, len(net.params)), start, np.float32)
    kernels.mutate(
        population, net.topology, mutation, size, np.ones_like(net.params) * scales, 1, 0
    )
    return population.astype(float)


def assert_mean(samples, expected):
    """Each column's mean is within 4.5 standard errors of what is expected."""
    error = samples.std(axis=0) / np.sqrt(len(samples))
    assert (np.abs(samples.mean(axis=0) - expected) <= 4.5 * error + 1e-12).all()


@pytest.mark.parametrize("size", [1, 2, 7, 512])
def test_rank_follows_the_originals_formula(size, rng):
    losses = rng.random(size)
    place = size - stats.rankdata(losses)
    assert_allclose(ranked(losses), 1.953 * (0.8 * (2 * place - size) / size) ** 3)


@pytest.mark.parametrize("exponent", [0.0, 0.5, 1.0, 2.0])
def test_rank_keeps_the_sign_for_any_exponent(exponent):
    x = 0.5 * (2 * np.arange(10) - 10) / 10
    assert_allclose(ranked(-np.arange(10), 2.0, 0.5, exponent), 2 * np.sign(x) * abs(x) ** exponent)


@pytest.mark.parametrize("pressures", [(-3.0, 0.2), (0.0, 0.2), (-0.5, -2.0)])
def test_selection_probabilities(pressures, rng):
    fitness, (a, b) = ranked(rng.random(24)), pressures
    counts = np.diff([selected(fitness, stream, pressures) for stream in range(10_000)])
    assert (counts.sum(axis=1) == 24).all() and counts.min() == 0
    assert counts[:, fitness.argmax()].min() == 1
    assured, wheel = ((fitness - a) / (fitness.max() - a)).clip(0), (fitness - b).clip(0)
    assert_mean(counts, assured + (24 - assured.sum()) * wheel / wheel.sum())
    assert counts[:, wheel == 0].max(initial=0) <= 1


def test_the_fittest_takes_every_place_when_no_other_qualifies():
    counts = np.diff(selected(np.array([0.1, 0.5, -1.0]), pressures=(2.0, 2.0)))
    assert counts.tolist() == [0, 3, 0]


@pytest.mark.parametrize(
    ("size", "pressures"), [(2, (-3.0, 0.2)), (45, (-3.0, 0.2)), (45, (0.0, 0.2))]
)
def test_mate_search_agrees_with_a_naive_tree(size, pressures, rng):
    seen = 0
    for lineage, living in family_history(size, 30, rng, pressures):
        for primary in range(size):
            for closest, most in ((3, 49), (3, 4), (1, 10)):
                allowed = reference.relatives(living, primary, closest, 7)
                mates = mates_of(lineage, primary, closest, most, primary)
                assert len(set(mates)) == len(mates)
                assert [allowed[mate] for mate in mates] == sorted(allowed.values())[:most]
                seen += len(mates)
    assert seen > 0


def test_mate_search_starts_at_each_other_branch_equally_often():
    lineage, blank = kernels.new_lineage(8, 7), (np.zeros((8, 1), "f"), np.zeros(8))
    for counts in ([8, 0, 0, 0, 0, 0, 0, 0], [1, 2, 4, 1, 0, 0, 0, 0]):
        lineage = bred(*blank, lineage, np.cumsum([0, *counts]))[1]
    firsts = [mates_of(lineage, 1, 2, 1, seed)[0] for seed in range(3000)]
    heads, counts = np.unique(firsts, return_counts=True)
    assert heads.tolist() == [0, 3, 7]
    assert stats.chisquare(counts).pvalue > SIGNIFICANCE


def test_sparse_crossover_draws_evenly_from_the_primary_and_fitter_mates(rng):
    *_, (lineage, living) = family_history(40, 12, rng)
    fitness = ranked(rng.random(40))
    population = np.arange(40 * 3001, dtype=np.float32).reshape(40, -1)
    children, _, primaries = bred(population, fitness, lineage, selected(fitness))
    parent_counts = set()
    for child, primary in zip(children, primaries, strict=True):
        sources, genes = np.divmod(child.astype(int), 3001)
        assert_array_equal(genes, np.arange(3001))
        mates = reference.relatives(living, primary, 3, 7)
        parents, counts = np.unique(sources, return_counts=True)
        assert set(parents) == {primary} | {m for m in mates if fitness[m] > fitness[primary]}
        assert len(parents) == 1 or stats.chisquare(counts).pvalue > SIGNIFICANCE
        parent_counts.add(len(parents))
    assert 1 in parent_counts and max(parent_counts) > 3


@pytest.mark.parametrize("genes", [5, 32, 77])
def test_dense_crossover_is_the_weighted_sum(genes, rng):
    *_, (lineage, living) = family_history(40, 12, rng)
    fitness, population = ranked(rng.random(40)), rng.standard_normal((40, genes), np.float32)
    mating = SPARSE_MATING._replace(dense=True)
    children, _, primaries = bred(population, fitness, lineage, selected(fitness), mating)
    assert (children != population[primaries]).any()
    for child, primary in zip(children, primaries, strict=True):
        weights = np.zeros(40)
        for mate, depth in reference.relatives(living, primary, 3, 7).items():
            weights[mate] = (1 + depth) ** -0.6 * (fitness[mate] - fitness[primary])
        weights *= 0.4 / (max(weights.clip(0).sum(), (-weights).clip(0).sum()) or 1)
        weights[primary] = 1 - weights.sum()
        assert_allclose(child, weights @ population, atol=2e-6)


@pytest.mark.parametrize("dense", [False, True])
def test_without_mates_children_are_clones(dense, rng):
    *_, (related, _) = family_history(40, 12, rng)
    fitness, population = ranked(rng.random(40)), rng.standard_normal((40, 35), np.float32)
    for lineage, most in ((kernels.new_lineage(40, 7), 49), (related, 0)):
        mating = SPARSE_MATING._replace(dense=dense, most_mates=most)
        children, _, primaries = bred(population, fitness, lineage, selected(fitness), mating)
        assert_array_equal(children, population[primaries])


@pytest.mark.parametrize("size", [1.0, 0.25])
@pytest.mark.parametrize("start", [0.0, 3.0])
def test_dense_mutation_has_the_stated_law(start, size):
    genes = mutated((3, 7, 2), DENSE_MUTATION, start, 5000, size)
    scores = (genes - start * (1 - 0.05 * size)) / (size * np.hypot(0.1 * start, 0.2))
    assert_mean(scores, 0)
    assert_mean(scores**2, 1)
    assert stats.kstest(scores.ravel(), "norm").pvalue > SIGNIFICANCE
    assert np.abs(np.corrcoef(scores.T) - np.eye(44)).max() < 5 / np.sqrt(5000)


@pytest.mark.parametrize("rate", [0.05, 0.6])
def test_sparse_mutation_draws_a_binomial_count_for_each_matrix_and_vector(rate):
    halving = kernels.Mutation(False, rate, 0.5, 0.0, 0.0)
    hits = -np.log2(mutated((10, 7, 3), halving, 1.0))
    assert_mean(hits, rate)
    for block in np.split(hits, [70, 77, 98], axis=1):
        k, entries = block.sum(axis=1), block.shape[1]
        assert_mean(k, entries * rate)
        assert_mean((k - entries * rate) ** 2, entries * rate * (1 - rate))


def test_sparse_mutation_has_the_stated_factors_and_additions():
    added = mutated((10, 7), SPARSE_MUTATION._replace(shrink=1.0, jitter=0.0), 0.0)
    assert_mean(added, 0)
    assert_mean(added**2, 0.05 * 0.3**2)
    # An entry is hit Binomial(entries, rate / entries) times.
    scaled = mutated((10, 7), SPARSE_MUTATION._replace(noise=0.0), 1.0)[:, :70]
    for order, moment in ((1, 0.9), (2, 0.9**2 + 0.1**2)):
        assert_mean((scaled**order).mean(axis=1), (1 + 0.05 / 70 * (moment - 1)) ** 70)


def test_sparse_mutation_picks_its_two_entries_independently():
    genes = mutated((1, 8), kernels.Mutation(False, 0.1, 0.5, 0.0, 1e-3), 1.0)[:, :8]
    halvings = np.round(-np.log2(genes))
    once = halvings.sum(axis=1) == 1
    noisy = np.abs(genes - 0.5**halvings)[once].argmax(axis=1)
    table = np.bincount(8 * halvings[once].argmax(axis=1) + noisy, minlength=64)
    assert stats.chisquare(table).pvalue > SIGNIFICANCE


@pytest.mark.parametrize("mutation", [SPARSE_MUTATION, DENSE_MUTATION], ids=["sparse", "dense"])
def test_scales_set_each_genes_noise(mutation):
    scales = np.arange(44, dtype=np.float32) % 3
    plain = mutated((3, 7, 2), mutation, 0.0, 500)
    assert plain.any(axis=0).all()
    assert_array_equal(mutated((3, 7, 2), mutation, 0.0, 500, scales=scales), plain * scales)


@pytest.mark.parametrize("size", [1, 7, 256, 257, 1500])
def test_losses_are_ordered_as_by_a_stable_sort(size, rng):
    @numba.njit
    def ordered(losses, runs):
        sort_losses(
            scalars(losses), size, scalars(runs), scalars(runs) + size, scalars(runs) + 2 * size
        )
        return runs[0]

    losses = rng.choice([*rng.normal(size=size // 2), 0.0, -0.0, np.inf, -np.inf, np.nan], size)
    order = ordered(losses, np.empty((3, size), np.int64))
    assert np.array_equal(order, np.argsort(losses, kind="stable"))
