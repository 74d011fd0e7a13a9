import numpy as np
import pytest

import spacefill as sf
from spacefill.training.genetic import method
from spacefill.training.methods import job_for

SQUARED = sf.Problem(power=2)
SMALL = {"pop": 24, "generations": 30, "sets": 2}


def test_default_run_gets_far_below_its_start_and_stays_above_the_bound():
    result = sf.evolve((1, 10, 2), SQUARED, pop=100, generations=300, sets=2, rng=0)
    assert result.success
    assert sf.lower_bound(2, SQUARED) < result.sf.value < 0.013
    assert (result.nit, result.nfev, result.seed) == (300, 300 * 96, 0)  # Whole broods of 12.
    assert {len(column) for column in result.history.values()} == {300}


def test_reported_sf_is_not_the_training_score():
    noisy = {"generations": 40, "sets": 1, "targets": 8, "init": "spread"}
    noisy["algorithm"] = "classic"
    result = sf.evolve((1, 10, 2), SQUARED, pop=200, rng=1, **noisy)
    check = sf.estimate_sf(result.network, SQUARED, "fresh", 50_000, rng=7)
    assert abs(result.sf.value - check.value) < 4 * np.hypot(result.sf.stderr, check.stderr)
    assert np.median(result.history["loss"]) < 0.7 * result.sf.value


@pytest.mark.parametrize(("layers", "median"), [((1, 10, 2), 0.138), ((5, 10, 25), 2.41)])
def test_original_preset_lands_near_the_originals_median(layers, median):
    runs = [sf.evolve(layers, preset="original", pop=200, rng=seed) for seed in range(15)]
    # The original reports its last leader, which is what `watch` follows.
    assert np.median([run.watch["sf"][-1] for run in runs]) == pytest.approx(median, rel=0.1)


def test_given_arguments_override_the_preset():
    settings = sf.evolve((1, 4, 2), preset="original", mutation="dense", generations=2).settings
    assert (settings["pop"], settings["generations"], settings["objective"]) == (512, 2, "proxy")
    assert (settings["mutation_shrink"], settings["mutation_noise"]) == (0.95, 0.2)


def test_a_good_start_is_never_lost():
    start = sf.descend((1, 10, 2), SQUARED, steps=4000, rng=0).network
    before = start.params.copy()
    result = sf.evolve(start, SQUARED, algorithm="classic", mutation_noise=5, rng=0, **SMALL)
    assert np.array_equal(result.network.params, before)
    assert np.array_equal(start.params, before)


@pytest.mark.parametrize(
    "rng", [None, 5, np.random.default_rng(1), np.random.SeedSequence(2), [3, 4]]
)
def test_the_recorded_seed_repeats_the_run(rng):
    first = sf.evolve((2, 5, 3), rng=rng, **SMALL)
    again = sf.evolve((2, 5, 3), rng=first.seed, **SMALL)
    assert np.array_equal(first.network.params, again.network.params)
    assert first.sf == again.sf


def test_polishing_helps():
    options = {"init": "spread", "algorithm": "classic", "rng": 0, **SMALL}
    runs = [sf.evolve((5, 10, 25), SQUARED, polish=k, **options) for k in (0, 4)]
    assert runs[1].sf.value < runs[0].sf.value - 0.02


@pytest.mark.parametrize(
    "options", [{}, {"preset": "original"}, {"polish": 2, "algorithm": "classic"}]
)
def test_no_biases_means_none_at_the_end(options):
    net = sf.evolve((2, 5, 3), bias="none", pop=24, generations=30, rng=0, **options).network
    assert not np.concatenate(net.biases).any()


def test_classic_ask_and_tell_follow_evolve():
    ga, losses = (
        sf.GeneticAlgorithm((2, 5, 3), sf.Problem(), rng=3, algorithm="classic", **SMALL),
        [],
    )
    for _ in range(30):
        losses.append(ga.objective(ga.ask()))
        ga.tell(losses[-1])
    expected = sf.evolve((2, 5, 3), rng=3, algorithm="classic", **SMALL).history["loss"]
    assert np.array_equal(np.min(losses, axis=1), expected)


@pytest.mark.parametrize("disguise", [lambda x: x, lambda x: x + 100, lambda x: -1 / x, np.log])
def test_ask_and_tell_minimise_any_loss(disguise):
    ga = sf.GeneticAlgorithm((1, 3, 2), pop=60, generations=200, rng=0)
    for _ in range(200):
        ga.tell(disguise(np.sum((ga.ask().astype(float) - 0.5) ** 2, axis=1)))
    assert np.sum((ga.best.params - 0.5) ** 2) < 1e-6


def test_best_is_the_best_of_all_that_were_told():
    ga = sf.GeneticAlgorithm((1, 3, 2), pop=10, rng=0)
    first = ga.ask()
    for losses in (np.arange(10.0)[::-1], np.arange(10.0) + 1, np.full(10, np.nan)):
        ga.tell(losses)
        assert np.array_equal(ga.best.params, first[9])


@pytest.mark.parametrize("islands", [1, 3])
def test_on_fixed_pairs_the_best_specimen_seen_is_returned(islands):
    options = {"preset": "original", "pop": 12, "generations": 40, "mutation_noise": 2, "rng": 0}
    result = sf.evolve((2, 5, 3), islands=islands, **options)
    losses = result.history["loss"]
    assert sf.batch_objective((2, 5, 3), **options)(result.network.params) == losses.min()
    assert losses.min() < losses[-1]


@pytest.mark.parametrize("winner", range(3))
def test_islands_return_their_best_winner(winner):
    settings = {"islands": 3, "init": "spread", "algorithm": "classic", **SMALL}
    islands = method.trainer(job_for("ga", layers=(1, 4, 2), rng=0, **settings), None)
    state = islands.start()
    for name in state:
        if name.endswith(("population", "elite", "champion")) and int(name[0]) != winner:
            state[name] = 0 * state[name]
    good = sf.descend((1, 4, 2), steps=2000, rng=0).network.params
    state[f"{winner}/elite"][:] = good
    assert np.array_equal(islands.current(state).params, good)
    assert np.array_equal(islands.best(state).params, good)


def test_nan_ranks_last_in_tell():
    ga = sf.GeneticAlgorithm(
        (1, 3, 2), algorithm="classic", pop=10, rng=0, mutation_noise=0, parents=1
    )
    population, losses = ga.ask(), np.full(10, np.nan)
    losses[6] = 1e30
    ga.tell(losses, pressures=(1, 0.6))
    assert np.array_equal(ga.best.params, population[6])
    assert (ga.ask() == population[6]).all()


def test_two_runs_stepped_in_turn_equal_their_solo_runs():
    def step(ga):
        ga.tell(ga.objective(ga.ask()))

    together, alone = (
        [sf.GeneticAlgorithm((2, 4, 2), pop=12, rng=s) for s in (0, 1)] for _ in "ab"
    )
    for ga in together * 10 + [alone[0]] * 10 + [alone[1]] * 10:
        step(ga)
    for a, b in zip(together, alone, strict=True):
        assert np.array_equal(a.ask(), b.ask())


def test_batch_objective_is_an_unbiased_sf():
    net = sf.Network.random((2, 6, 3), rng=0)
    objective = sf.batch_objective(net.layers, rng=0)
    losses = np.array([objective([net.params.astype(float)] * 2) for _ in range(100)])
    assert np.array_equal(losses[:, 0], losses[:, 1])
    expected = sf.estimate_sf(net, rng=1)
    assert abs(losses.mean() - expected.value) < 4 * np.hypot(losses.std() / 10, expected.stderr)
    assert np.isnan(objective(net.params * np.nan))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"pop": 1}, "pop must be at least 2"),
        ({"generations": 2.5}, "generations must be a whole number"),
        ({"objective": "stretch"}, "objective must be one of"),
        ({"preset": "best"}, "preset must be one of"),
        ({"activation": "swish"}, "activation must be one of"),
        ({"mutation_noise": np.nan}, "mutation_noise must be a finite number"),
        ({"pop": 10**12}, "GiB of memory, and the limit here is"),
        ({"problem": sf.Problem(n=np.inf)}, "finite n"),
        ({"rng": -1}, "seed must be at least 0"),
    ],
)
def test_bad_settings_are_named(options, words):
    with pytest.raises(ValueError, match=words):
        sf.evolve((1, 4, 2), **options)


def test_a_misspelt_setting_is_refused():
    with pytest.raises(TypeError, match="unknown setting 'popsize'"):
        sf.evolve((1, 4, 2), popsize=10)


def test_nan_weights_are_refused():
    net = sf.Network.random((1, 4, 2), rng=0)
    net.params[3] = np.nan
    for train in (sf.evolve, sf.descend):
        with pytest.raises(ValueError, match=r"params\[3\] is nan"):
            train(net)


def test_a_population_that_overflows_is_not_a_success():
    result = sf.evolve(
        (1, 4, 4, 2), preset="original", activation="identity", mutation="dense",
        mutation_shrink=1e4, pop=8, rng=0,
    )  # fmt: skip
    assert not result.success
    assert "overflowed" in result.message
    assert np.isfinite(result.network.params).all()


@pytest.mark.parametrize("power", [1, 2])
def test_at_one_draw_the_classic_algorithm_is_no_worse_than_a_constant(power, rng):
    problem = sf.Problem(1, power, data=rng.exponential(size=(500, 3)))
    result = sf.evolve((3, 64, 64, 3), problem, algorithm="classic", generations=20, rng=rng)
    assert result.sf.value < 1.01 * result.collapsed
