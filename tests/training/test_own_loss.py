"""The GA on a loss that the caller works out."""

import numpy as np
import pytest
from numba import njit, prange

import spacefill as sf
from spacefill.training.genetic.adaptation import rank_weights

LAYERS = (2, 3, 1)  # 13 parameters.
both_algorithms = pytest.mark.parametrize("algorithm", ["families", "classic"])


def noisy_bowl(specimens, seed):
    centre = 0.5 + 0.05 * np.random.default_rng(seed).normal(size=specimens.shape[1])
    return np.sum((specimens - centre) ** 2, axis=1)


def evolved(loss=noisy_bowl, **options):
    return sf.evolve(LAYERS, loss=loss, **{"pop": 20, "generations": 60, "rng": 0} | options)


@pytest.mark.parametrize("distance", [1e-3, 1, 300])
def test_steps_find_their_own_size(distance):
    start = sf.Network(LAYERS)
    result = sf.evolve(
        start, loss=lambda x, _: np.sum((x - distance) ** 2, 1), pop=24, generations=500, rng=0
    )
    assert np.abs(result.network.params / distance - 1).max() < 1e-3
    assert (np.diff(result.history["champion_loss"]) <= 0).all()


def test_a_narrow_slanted_valley_is_learnt(rng):
    axes = np.linalg.qr(rng.normal(size=(13, 13)))[0] * np.geomspace(1, 300, 13)
    result = evolved(lambda x, _: np.sum(((x - 1) @ axes) ** 2, axis=1), generations=700)
    assert np.abs(result.network.params - 1).max() < 1e-2


def test_bold_steps_escape_a_trap_that_fine_ones_settle_in():
    def trap(specimens, seed):
        first = specimens[:, 0]
        return np.where(first > 1.2, -1.0, 0.1 * first**2)

    start = sf.Network(LAYERS)
    found = [sf.evolve(start, loss=trap, pop=32, generations=40, rng=s) for s in range(5)]
    assert sum(run.network.params[0] > 1.2 for run in found) >= 3
    stuck = sf.evolve(start, loss=trap, pop=32, generations=40, mutation_size=0.1, rng=0)
    assert stuck.network.params[0] < 1.2


def test_mutation_size_is_the_root_mean_square_change_of_a_weight():
    ga = sf.GeneticAlgorithm((4, 30, 2), pop=500, mutation_size=0.25, rng=0)
    changes = ga.ask()[2:] - ga.recommendation.params
    assert np.sqrt(np.mean(changes**2)) == pytest.approx(0.25, rel=0.02)


@both_algorithms
def test_each_generation_is_one_call_and_a_resume_repeats_its_seeds(algorithm, tmp_path):
    path, calls = tmp_path / "run.npz", []

    def recording(specimens, seed):
        calls.append((seed, specimens.shape, specimens.dtype))
        if len(calls) == 96:
            raise ZeroDivisionError
        return noisy_bowl(specimens, seed)

    whole = evolved(recording, algorithm=algorithm)
    assert (whole.nit, whole.nfev, whole.sf, whole.success) == (60, 1200, None, True)
    assert len(set(calls)) == 60 and {call[1:] for call in calls} == {((20, 13), np.dtype("f4"))}
    with pytest.raises(ZeroDivisionError):
        evolved(recording, algorithm=algorithm, out=path, callback=lambda progress: None)
    assert sf.load_result(path).nit == 35
    with pytest.raises(ValueError, match="loss="):
        sf.resume(path)
    resumed = sf.resume(path, loss=recording)
    assert calls[96:] == calls[35:60]
    assert np.array_equal(resumed.network.params, whole.network.params)
    np.testing.assert_equal(sf.load_result(path).history, whole.history)


@both_algorithms
def test_ask_and_tell_breed_as_evolve_does(algorithm):
    def bowl(specimens, seed=None):
        return np.sum((specimens - 0.5) ** 2, axis=1)

    ga = sf.GeneticAlgorithm(LAYERS, pop=20, algorithm=algorithm, rng=0)
    for _ in range(60):
        ga.tell(bowl(ga.ask()))
    expected = evolved(bowl, algorithm=algorithm).network
    assert np.array_equal(ga.recommendation.params, expected.params)


@both_algorithms
def test_ask_and_tell_go_on_past_their_generations(algorithm):
    ga = sf.GeneticAlgorithm(LAYERS, pop=40, generations=5, algorithm=algorithm, rng=0)
    for goal in (0.5, -1.0):
        for _ in range(300):
            ga.tell(np.sum((ga.ask() - goal) ** 2, axis=1))
        assert np.abs(ga.recommendation.params - goal).max() < 0.1


@pytest.mark.parametrize("seed", range(4))
def test_a_short_loop_on_sf_never_spoils_a_trained_start(seed):
    problem = sf.Problem(power=2)
    start = sf.descend((1, 10, 2), problem, steps=3000, rng=seed).network
    ga = sf.GeneticAlgorithm(start, problem, pop=50, rng=seed)
    for _ in range(20):
        ga.tell(ga.objective(ga.ask()))
    change = sf.compare_sf([start, ga.recommendation], problem, rng=0).differences[1]
    assert change.value < 0.02 * sf.lower_bound(2, problem)


def test_a_compiled_loss_runs_on_islands_and_to_a_time():
    @njit(parallel=True)
    def bowl(specimens, seed):
        losses = np.empty(len(specimens))
        for i in prange(len(specimens)):
            losses[i] = np.sum((specimens[i] - 0.5) ** 2)
        return losses

    here = evolved(bowl, islands=2, epoch=40, generations=160)
    with sf.open_executor(workers=2) as executor:
        there = evolved(bowl, islands=2, epoch=40, generations=160, executor=executor)
    assert np.array_equal(here.network.params, there.network.params)
    assert np.abs(here.network.params - 0.5).max() < 0.01
    timed = evolved(bowl, generations=None, seconds=0.2)
    assert np.array_equal(evolved(bowl, **timed.settings).network.params, timed.network.params)


def test_a_loss_that_workers_cannot_import_still_reaches_them():
    def bowl(specimens, seed):
        return np.sum((specimens - 0.5) ** 2, axis=1)

    small = {"islands": 2, "pop": 4}  # Only the classic algorithm needs more than `migrants`.
    with sf.open_executor(workers=1) as executor:
        there = evolved(bowl, executor=executor, **small)
    assert np.array_equal(there.network.params, evolved(bowl, **small).network.params)


def test_weights_follow_ranks_alone():
    better, worse = rank_weights(np.array([np.nan, 7, -3, 7, 1e300, 0.0]), -1)
    first, second, third = np.log(3.5 / np.array([1, 2, 3])) / np.log(3.5**3 / 6)
    np.testing.assert_allclose(better, [0, third / 2, first, third / 2, 0, second])
    assert worse.argmax() == 0 and worse.sum() == pytest.approx(1)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"loss": lambda x, seed: 1.0}, r"losses must have shape \(20,\)"),
        ({"problem": sf.Problem()}, "replaces SF"),
        ({"pop": 40, "starts": 30}, "each of 30 starts needs two specimens"),
        ({"sets": 3}, "sets does not apply"),
        ({"algorithm": "classic", "polish": 2}, "polish takes gradients"),
    ],
)
def test_bad_arguments_are_named(options, words):
    with pytest.raises(ValueError, match=words):
        evolved(**options)


def test_ask_and_tell_refuse_too_many_starts():
    with pytest.raises(ValueError, match="each of 30 starts needs two specimens"):
        sf.GeneticAlgorithm(LAYERS, pop=40, starts=30)


def test_a_loss_that_is_always_nan_is_no_success():
    assert evolved(lambda x, seed: np.full(len(x), np.nan)).status == "diverged"
