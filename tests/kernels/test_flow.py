"""The triangular network's kernels, against a dense float64 network and finite differences."""

import numpy as np
import pytest
from scipy.stats import norm

import spacefill as sf
from spacefill.flow.training.likelihood import LikelihoodTrainer
from spacefill.kernels.gradient.updates import PARAMS
from spacefill.training import methods

SHAPES = [(1, 5, 1), (3, 3), (2, 16, 16, 2), (3, 7, 3, 31, 3), (5, 64, 13, 5)]


def smooth_rows(width, rng):
    return rng.exponential(size=(400, width)).cumsum(axis=1) * rng.choice([-1, 1], (400, width))


def mixed_rows(width, rng):
    """In turn: levels with gaps, a column with an atom and gaps, many levels, and smooth ones."""
    rows = smooth_rows(5, rng)
    rows[:, 0] = rng.choice([0, 1, 2, np.nan], 400)
    rows[:, 1] *= rng.choice([0, 1, 1, np.nan], 400)
    rows[:, 2] = rng.integers(0, 10, 400)
    return rows[:, :width]


def trainer_for(rows, layers):
    """A step draws as many rows as there are, so it sees each of them once."""
    given = {"optimizer": "sgd", "momentum": 0.0, "layer_rates": "equal", "batch": 160, "parts": 2}
    job = methods.prepared("gaussianize", {"rows": rows, "layers": layers, "rng": 0, **given})
    trainer = LikelihoodTrainer(methods.settled("gaussianize", job, given))
    trainer.stepper.rule = trainer.stepper.rule._replace(clip=np.inf)
    return trainer


def bent(free, rng, size=0.3):
    return (free.params + rng.normal(0, size, len(free.params)) * (free.rates > 0)).astype(
        np.float32
    )


def dense(net, u):
    """The outputs and the log of the Jacobian's determinant, knowing nothing of any groups."""
    jacobian = np.eye(net.inputs)
    for layer, (weights, biases) in enumerate(net.split(net.params.astype(float)), 2):
        u, jacobian = u @ weights.T + biases, weights @ jacobian
        if layer < len(net.layers):
            u = np.tanh(u)
            jacobian = jacobian * (1 - u * u)[:, :, None]
    return u, np.linalg.slogdet(jacobian)[1]


@pytest.mark.parametrize("layers", SHAPES)
def test_without_heads_it_is_a_dense_network_after_the_start(layers, rng):
    rows = smooth_rows(layers[0], rng)
    free = trainer_for(rows, layers).free
    net, start = free.network(bent(free, rng)), free.shape
    net.flat[len(net.params) :] = 0
    u = start(rows).astype(float)
    z, logs = dense(net, u[:, net.maps.order])
    np.testing.assert_allclose(net(rows)[:, net.maps.order], z, rtol=1e-3, atol=1e-3)
    gain = (norm.logpdf(z) - norm.logpdf(u)).sum(axis=1) + logs
    np.testing.assert_allclose(
        net.log_density(rows) - start.log_density(rows), gain, rtol=2e-3, atol=5e-3
    )


@pytest.mark.parametrize("layers", SHAPES)
@pytest.mark.parametrize("draw", [smooth_rows, mixed_rows])
def test_the_inverse_undoes_the_map_whatever_rows_share_a_tile(layers, draw, rng):
    rows = draw(layers[0], rng)
    free = trainer_for(rows, layers).free
    net = free.network(bent(free, rng, 0.1))
    z = net(rows, rng)
    back = net.inverse(z)
    assert np.isclose(back, rows, rtol=5e-3, atol=5e-3, equal_nan=True).all(axis=1).mean() > 0.99
    assert np.array_equal(net.inverse(z[40]), back[40], equal_nan=True)


def test_a_level_owns_an_interval_as_long_as_its_probability(rng):
    rows = mixed_rows(2, rng)
    free = trainer_for(rows, (2, 8, 8, 2)).free
    net = free.network(bent(free, rng))
    back = net.inverse(rng.standard_normal((100_000, 2)))
    for cells in ([0, 0], [2, np.nan], [np.nan, 0]):
        share = np.isclose(back, cells, 0, 0, equal_nan=True).all(axis=1).mean()
        assert np.exp(net.log_density(cells)) == pytest.approx(share, abs=0.007)


@pytest.mark.parametrize("layers", SHAPES)
def test_the_loss_is_the_likelihood_but_for_a_constant(layers, rng):
    trainer = trainer_for(smooth_rows(layers[0], rng), layers)
    free, rows, state, rests = trainer.free, trainer.job.task.training, trainer.start(), []
    for _ in range(2):
        params = state["slots"][PARAMS, : len(free.params)] = bent(free, rng, 0.1)
        loss = trainer.stepper.run(state, 0, np.ones(1)).history["loss"][0]
        prior = free.precisions @ params**2 / 2 / len(rows)
        rests.append(loss - prior + free.network(params).log_density(rows).mean())
    assert rests[0] == pytest.approx(rests[1], abs=2e-3)


@pytest.mark.parametrize("layers", SHAPES)
@pytest.mark.parametrize("draw", [smooth_rows, mixed_rows])
def test_a_step_follows_the_slope_of_its_loss(layers, draw, rng):
    trainer = trainer_for(draw(layers[0], rng), layers)
    free, state = trainer.free, trainer.start()
    start, own = bent(free, rng, 0.1), np.s_[PARAMS, : len(free.params)]

    def step(params):
        state["slots"][own] = params
        done = trainer.stepper.run(state, 0, np.ones(1))
        return float(done.history["loss"][0]), params - done.state["slots"][own]

    gradient = step(start)[1]
    assert not gradient[free.factors == 0].any()
    for i in rng.permutation(np.flatnonzero(free.rates))[:150]:
        nudge = np.float32(0.01) * (np.arange(len(start)) == i)
        slope = (step(start + nudge)[0] - step(start - nudge)[0]) / 0.02
        assert gradient[i] == pytest.approx(slope, rel=0.02, abs=1e-3)


def test_threads_change_no_bits(rng):
    rows, results = rng.poisson(3, (300, 3)) * [1, 0.5, 1] + rng.random((300, 3)) * [0, 0, 1], []
    before = sf.get_threads()
    for threads in (1, 2):
        sf.set_threads(threads)
        net = sf.gaussianize(rows, steps=40, rng=0).network
        results.append((net.flat, net.sample(25_000, 0), net(np.tile(rows, (80, 1)), 0)))
    sf.set_threads(before)
    assert all(map(np.array_equal, *results))
