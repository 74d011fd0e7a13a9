"""The default GA, its operators, and the caller's own loop."""

from pathlib import Path

import numpy as np
import pytest
import reference

import spacefill as sf
from spacefill import kernels
from spacefill.training.starts.halving import rounds

SQUARED = sf.Problem(power=2)
X = np.linspace(-2, 2, 64, dtype=np.float32)[:, None]
Y = np.hstack([np.sin(2 * X), X * X / 4]) / 2


def fit_losses(population, net):
    losses = np.empty(len(population))
    kernels.pair_losses(population, net.topology, X, Y, 2, losses)
    return losses


def family_of(net, size, count, ridge=0.0):
    shapes, family = kernels.new_shapes(net.topology), np.empty((count, len(net.params)), "f4")
    kernels.measure_shapes(net.params, net.topology, net.bias, ridge, 0, shapes)
    kernels.mutate_pairs(net.params, net.topology, shapes, np.array(size, float), 1, 0, family)
    return family


@pytest.mark.parametrize("layers", [(3, 5, 4), (2, 7, 40), (40, 35, 3)])
def test_mutations_are_mirrored_and_white_in_the_inputs_of_their_layer(layers, rng):
    net = sf.Network.random(layers, bias="random", rng=0)
    changes = family_of(net, [0.0, 0.1], 2000, 1e-6) - net.params
    np.testing.assert_allclose(changes[::2], -changes[1::2], atol=1e-5)
    assert not changes[:, : net.weights[0].size + layers[1]].any()
    hidden = sf.Network.from_arrays(net.weights[:1], net.biases[:1])
    features = reference.forward(hidden, 1.25 * rng.standard_normal((50_000, layers[0])))
    features = np.column_stack([features, np.ones(len(features))])
    rows = np.vstack([np.column_stack(net.split(change)[1]) for change in changes[::2]])
    root = np.linalg.cholesky(features.T @ features / len(features))
    variances = np.linalg.eigvalsh(np.cov((rows @ root).T)) * len(root) / 0.1**2
    assert variances.min() > 0.4 and variances.max() < 2.5


def test_mutations_leave_absent_biases_alone():
    net = sf.Network.random((2, 5, 3), bias="none", rng=0)
    for mutant in map(net.with_params, family_of(net, [0.1, 0.1], 4, 0.01)):
        assert not np.concatenate(mutant.biases).any()
        assert (mutant.weights[1] != net.weights[1]).all()


def test_a_blend_weighs_each_winner_by_its_lead():
    family, parent = np.float32([[1], [2], [30], [40], [500], [600]]), np.zeros(1, np.float32)
    kernels.blend_pairs(family, np.array([0, 1, 3, 0, 7, 7.0]), parent)
    assert parent[0] == (1 * 2 + 3 * 30) / 4


def test_rounds_halve_the_starts_and_cover_the_run():
    schedule = rounds(11, 1000)
    assert [one.count for one in schedule] == [11, 6, 3, 2, 1]
    assert [one.first for one in schedule] == [0, *(one.end for one in schedule[:-1])]
    assert schedule[-1].end == 1000 and rounds(1, 7) == [(0, 7, 1)]


@pytest.mark.parametrize("train", [sf.evolve, sf.descend])
def test_the_best_start_leads(train):
    length = {"generations" if train is sf.evolve else "steps": 16}
    options = {"init": "normal", **length}

    def first_sf(starts, seed):
        return train((1, 6, 2), starts=starts, rng=seed, **options).watch["sf"][0]

    alone, chosen = np.array([[first_sf(count, seed) for seed in range(6)] for count in (1, 8)])
    assert (chosen < 1.1 * alone).all() and (chosen < alone).any()


def test_mutation_gains_over_least_squares_alone():
    options = {"generations": 1500, "starts": 1, "rng": 0}
    still, moved = (
        sf.evolve((3, 12, 6), SQUARED, mutation_size=size, **options) for size in (0, None)
    )
    assert moved.sf.value - moved.bound < 0.6 * (still.sf.value - still.bound)


def test_a_larger_population_gains():
    options = {"generations": 300, "starts": 1, "rng": 0}
    few, many = (sf.evolve((3, 12, 12, 6), SQUARED, pop=pop, **options) for pop in (12, 400))
    assert many.sf.value - many.bound < 0.9 * (few.sf.value - few.bound)


def test_a_deep_narrow_network_is_trained():
    result = sf.evolve((1, *[4] * 8, 2), SQUARED, generations=3000, rng=0)
    assert result.sf.value < 1.4 * result.bound


def test_the_loss_is_an_unbiased_sf():
    net = sf.descend((2, 6, 3), steps=2000, rng=0).network
    losses = sf.evolve(net, mutation_size=0, generations=2, pop=4000, rng=0).history["loss"]
    assert losses[0] == pytest.approx(sf.estimate_sf(net, rng=0).value, rel=0.01)


@pytest.mark.parametrize(
    "options", [{"crossover": "sparse"}, {"polish": 2}, {"objective": "proxy"}]
)
def test_a_classic_setting_needs_the_classic_algorithm(options):
    with pytest.raises(ValueError, match="needs .?algorithm=.?classic"):
        sf.evolve((2, 4, 3), **options)


def test_an_old_runs_settings_name_its_algorithm():
    saved = sf.load_result(Path(__file__).parents[1] / "data/format-2/ga.npz").settings
    assert sf.evolve((2, 4, 3), rng=0, **saved).settings["algorithm"] == "classic"


@pytest.mark.parametrize("algorithm", ["families", "classic"])
def test_at_one_draw_a_table_gets_its_best_constant(algorithm, rng):
    problem = sf.Problem(n=1, power=2, data=rng.exponential(size=(2000, 3)))
    result = sf.evolve((2, 8, 3), problem, algorithm=algorithm, generations=300, rng=0)
    assert result.start_sf < 3 * result.collapsed
    assert result.sf.value < 1.02 * result.collapsed


def test_under_noise_the_recommendation_beats_the_luckiest_specimen():
    ratios = []
    for seed in range(3):
        ga = sf.GeneticAlgorithm((1, 3, 2), pop=60, generations=150, rng=seed)
        noise = np.random.default_rng(seed)
        for _ in range(150):
            ga.tell(np.sum((ga.ask() - 0.5) ** 2, axis=1) + noise.normal(0, 0.05, 60))
        centre, best = (np.sum((net.params - 0.5) ** 2) for net in (ga.recommendation, ga.best))
        ratios.append(centre / best)
    assert np.median(ratios) < 0.7


@pytest.mark.parametrize("algorithm", ["families", "classic"])
def test_children_inherit_what_the_caller_changed(algorithm):
    ga = sf.GeneticAlgorithm((1, 10, 2), pop=60, generations=200, algorithm=algorithm, rng=0)
    net = ga.objective.network
    for _ in range(200):
        clipped = ga.ask().clip(-1.5, 1.5)
        ga.tell(fit_losses(clipped, net), clipped)
    assert max(np.abs(one.params).max() for one in (ga.best, ga.recommendation)) < 1.51
    assert fit_losses(ga.recommendation.params[None], net)[0] < 0.1 * Y.var(axis=0).sum()


@pytest.mark.parametrize("specimens", [np.zeros((9, 14)), np.full((10, 14), np.nan)])
def test_bad_specimens_are_refused_and_nothing_is_lost(specimens):
    ga = sf.GeneticAlgorithm((1, 3, 2), pop=10, rng=0)
    before = ga.ask()
    with pytest.raises(ValueError, match="specimens"):
        ga.tell(np.arange(10), specimens)
    assert np.array_equal(ga.ask(), before) and ga.generation == 0
