"""The triangular network's kernels, against a dense float64 network and finite differences."""

import numpy as np
import pytest
from scipy.special import ndtri
from spacefill.model.knots import fit_column_maps

import spacefill as sf
from spacefill.kernels.flow.passes import flow_inverse
from spacefill.kernels.gradient.updates import PARAMS
from spacefill.model.flow.network import Flow
from spacefill.training import methods
from spacefill.training.gaussian.likelihood import Gaussianizer
from spacefill.training.gaussian.triangular import masks_for, starting_free, with_free

SHAPES = [(1, 5, 1), (3, 3), (2, 16, 16, 2), (3, 7, 3, 31, 3), (5, 64, 13, 5)]


def dense(net, params, u):
    """The outputs and the log of the Jacobian's determinant, knowing nothing of any blocks."""
    jacobian = np.eye(net.inputs)
    for layer, (weights, biases) in enumerate(net.split(params.astype(float)), 2):
        u, jacobian = u @ weights.T + biases, weights @ jacobian
        if layer < len(net.layers):
            u = np.tanh(u)
            jacobian = jacobian * (1 - u * u)[:, :, None]
    return u, np.linalg.slogdet(jacobian)[1]


def bent(layers, rng):
    shape = Flow(fit_column_maps(rng.random((50, layers[0]))), layers)
    masks = masks_for(shape)
    free = starting_free(shape, masks, rng) + rng.normal(0, 0.4, len(shape.params))
    return with_free(shape, masks, free, np.eye(shape.inputs))


@pytest.mark.parametrize("layers", SHAPES)
def test_forward_matches_a_dense_network_and_its_determinant(layers, rng):
    net, u = bent(layers, rng), rng.standard_normal((75, layers[0]))
    for found, expected in zip(net.from_normal(u.T), dense(net, net.params, u), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("layers", SHAPES)
@pytest.mark.parametrize("reach", [1, 1000])
def test_the_inverse_solves_the_dense_network_whatever_rows_share_a_tile(layers, reach, rng):
    net = bent(layers, rng)
    z = dense(net, net.params, reach * rng.standard_normal((75, layers[0])))[0].astype(np.float32)
    u, alone = np.empty_like(z), np.empty_like(z[:1])
    flow_inverse(net.params, net.blocks, sum(layers), z, u)
    flow_inverse(net.params, net.blocks, sum(layers), z[40:41], alone)
    np.testing.assert_allclose(dense(net, net.params, u)[0], z, atol=2e-4 * np.abs(z).max())
    assert np.array_equal(alone[0], u[40])


@pytest.mark.parametrize("layers", SHAPES)
def test_a_step_follows_the_exact_likelihood(layers, rng):
    """A step draws as many rows as there are, so it sees each of them once."""
    rows = rng.exponential(size=(400, layers[0])).cumsum(axis=1)
    given = {"optimizer": "sgd", "momentum": 0.0, "layer_rates": "equal", "batch": 160, "parts": 2}
    job = methods.prepared("gaussianize", {"rows": rows, "layers": layers, "rng": 0, **given})
    trainer = Gaussianizer(methods.settled("gaussianize", job, given))
    trainer.stepper.rule = trainer.stepper.rule._replace(clip=np.inf)
    shape, masks, count = trainer.shape, trainer.masks, len(job.network.params)
    u = ndtri((job.arrays["ties"][..., 0] + 0.5) / 2**32) @ job.arrays["matrix"].T

    def loss(free):
        weights = np.where(masks.own > 0, np.exp(4 * np.arcsinh(free / 4)), free) * masks.factors
        z, logs = dense(shape, weights, u)
        return np.mean((z * z).sum(axis=1) / 2 - logs) + masks.precisions @ free**2 / 2 / len(u)

    state = trainer.start()
    state["slots"][PARAMS, :count] += rng.normal(0, 0.1, count) * (masks.rates > 0)
    done = trainer.stepper.run(state, 0, np.ones(1))
    free = state["slots"][PARAMS, :count].astype(float)
    gradient = free - done.state["slots"][PARAMS, :count]
    assert done.history["loss"][0] == pytest.approx(loss(free), rel=1e-4, abs=1e-4)
    assert not gradient[masks.factors == 0].any()
    for i in rng.choice(np.flatnonzero(masks.rates), 60):
        nudge = 1e-5 * (np.arange(count) == i)
        slope = (loss(free + nudge) - loss(free - nudge)) / 2e-5
        assert gradient[i] == pytest.approx(slope, rel=2e-3, abs=1e-4 * np.abs(gradient).max())


def test_threads_change_no_bits(rng):
    rows, results = rng.poisson(3, (300, 3)) * [1, 0.5, 1] + rng.random((300, 3)) * [0, 0, 1], []
    before = sf.get_threads()
    for threads in (1, 2):
        sf.set_threads(threads)
        net = sf.gaussianize(rows, steps=40, rng=0).network
        results.append((net.params, net.sample(25_000, 0), net(np.tile(rows, (80, 1)), 0)))
    sf.set_threads(before)
    assert all(map(np.array_equal, *results))
