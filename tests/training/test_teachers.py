import numpy as np
import pytest
import reference

import spacefill as sf
from spacefill.training.starts.teachers import kohonen, spiral
from spacefill.training.starts.warm_start import fit_last_layer

SQUARED = sf.Problem(power=2)
ANGLES = np.linspace(0, 1.5 * np.pi, 2000)
ARC = np.column_stack([np.cos(ANGLES), np.sin(ANGLES), ANGLES / 3])


def excess(function, inputs, outputs, problem):
    value = sf.estimate_sf(function, problem, inputs=inputs, rng=0).value
    return value / sf.lower_bound(outputs, problem)


@pytest.mark.parametrize("power", [1, 2])
def test_a_spiral_is_close_to_the_bound(power):
    problem = sf.Problem(n=300, power=power)
    assert excess(spiral(problem, 200), 1, 2, problem) < 1.1


@pytest.mark.parametrize(("inputs", "outputs"), [(1, 3), (2, 4), (2, 12)])
def test_a_map_is_close_to_the_bound(inputs, outputs):
    teacher = kohonen(SQUARED, inputs, outputs, 300, np.random.default_rng(0))
    assert excess(teacher, inputs, outputs, SQUARED) < 1.15


def test_a_map_follows_the_rows_of_a_table():
    problem = sf.Problem(data=ARC, standardize=False)
    curve = kohonen(problem, 1, 3, 50, np.random.default_rng(0))(np.linspace(-3, 3, 999)[:, None])
    assert np.median(reference.squared_distances(curve, ARC).min(axis=0)) < 0.02**2


def test_least_squares_recovers_a_teacher_that_the_network_can_match():
    rng = np.random.default_rng(0)
    teacher = sf.Network.random((2, 6, 3), "tanh", "identity", bias="random", rng=rng)
    student = teacher.with_params(teacher.params.copy())
    student.weights[-1][:] = 0
    fit_last_layer(student, teacher, rng)
    x = rng.standard_normal((500, 2))
    assert np.std(student(x) - teacher(x)) < 0.01 * teacher(x).std(axis=0).mean()


@pytest.mark.parametrize(("layers", "most"), [((1, 24, 24, 2), 1.3), ((1, 24, 24, 3), 1.45)])
def test_descent_from_a_teacher_comes_close_to_the_bound(layers, most):
    result = sf.descend(layers, sf.Problem(n=500, power=2), rng=0)
    assert result.sf.value < most * result.bound


@pytest.mark.parametrize(("layers", "most"), [((1, 24, 24, 2), 1.16), ((2, 40, 40, 6), 1.05)])
def test_a_short_ga_from_taught_founders_comes_close_to_the_bound(layers, most):
    result = sf.evolve(layers, SQUARED, pop=20, generations=300, rng=0)
    assert result.sf.value < most * result.bound


@pytest.mark.parametrize("stop", [30, 90, 260])
def test_a_run_resumes_within_pretraining_and_after_it(stop, tmp_path):
    job = {"layers": (1, 12, 12, 3), "steps": 400, "starts": 2, "rng": 0}
    path = tmp_path / "run.npz"
    sf.descend(**job, out=path, callback=lambda p: p.step >= stop, callback_every=10)
    np.testing.assert_array_equal(sf.resume(path).network.params, sf.descend(**job).network.params)


@pytest.mark.parametrize("train", [sf.descend, sf.evolve])
@pytest.mark.parametrize("options", [{"bias": "none"}, {"objective": "proxy"}])
def test_a_job_that_cannot_be_taught_says_why(train, options):
    options = options | ({"algorithm": "classic"} if train is sf.evolve else {})
    with pytest.raises(ValueError, match="needs the sf objective, random biases"):
        train((1, 8, 2), init="taught", **options)


@pytest.mark.parametrize("activation", ["gelu", "silu"])
def test_least_squares_stays_sound_where_few_outputs_win(activation):
    problem = sf.Problem(n=1)
    result = sf.evolve((2, 40, 3), problem, activation=activation, pop=20, generations=100, rng=0)
    assert result.sf.value < 1.3 * result.bound
