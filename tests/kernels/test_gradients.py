"""Gradients, against central differences of float64 losses.

Descent follows the gradient of loss / power, so one plain SGD step at rate 1 shows that gradient.
"""

import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import cKDTree

import spacefill as sf
from spacefill import kernels
from spacefill.flow.training.sliced import sorting_network
from spacefill.kernels.gradient.gaussian_loss import SOFTENING, GaussianBatch, gaussian_scratch
from spacefill.kernels.runtime.jit import read_only
from spacefill.measure.normality import normal_quantiles
from spacefill.training.gradient.batches import pair_batch, sf_batch, stretch_batch
from spacefill.training.gradient.optimizers import fresh_state
from spacefill.training.gradient.stepper import Stepper

PLAIN = {"optimizer": "sgd", "momentum": 0.0, "schedule": "constant", "layer_rates": "equal"}
SEED = 11
both_powers = pytest.mark.parametrize("power", [1, 2])
every_activation = pytest.mark.parametrize("activation", reference.ACTIVATIONS)


def network(layers, activation="tanh", last=None):
    return sf.Network.random(layers, activation, last, bias="random", rng=3)


def pairs(net, count, rng):
    return (rng.standard_normal((count, width), np.float32) for width in (net.inputs, net.outputs))


def backward(net, x, y, power, to_params=True, to_inputs=True):
    losses = np.full(len(x), np.nan, np.float32)
    gradient = np.full(len(net.params) * to_params, np.nan, np.float32)
    input_gradient = np.full((len(x) * to_inputs, net.inputs), np.nan, np.float32)
    kernels.backward(net.params, net.topology, x, y, power, losses, gradient, input_gradient)
    return losses, gradient, input_gradient


def assert_close(found, expected, tolerance=2e-5):
    assert np.abs(expected).max() > 0
    assert_allclose(found, expected, rtol=0, atol=tolerance * np.abs(expected).max() + 2e-7)


def sgd(net, batch, power, step, rates=(1.0,)):
    """How far the parameters fall, and the loss at the first step."""
    settings = sf.GDSettings(**PLAIN)
    stepper = Stepper(net, batch, settings, power, False, 1e9)
    done = stepper.run(fresh_state(net, np.ones_like(net.params), settings), step, np.array(rates))
    assert done.failure is None
    return net.params.astype(float) - stepper.params(done.state), done.history["loss"][0]


def assert_descends(net, batch, power, step, loss, divisor=None, tolerance=2e-5):
    fall, reported = sgd(net, batch, power, step)
    assert reported == pytest.approx(loss(net.params), rel=tolerance)
    assert_close(fall, reference.slopes(loss, net.params) / (divisor or power), tolerance)


def assert_backward_matches(net, x, y, power):
    losses, gradient, input_gradient = backward(net, x, y, power)
    assert_close(losses, reference.pair_losses(net, x, y, power))
    assert_close(
        gradient,
        reference.slopes(lambda p: reference.pair_losses(net, x, y, power, p).sum(), net.params),
    )
    for column, move in enumerate(1e-6 * np.eye(net.inputs)):
        up, down = (reference.pair_losses(net, x + s * move, y, power) for s in (1, -1))
        assert_close(input_gradient[:, column], (up - down) / 2e-6)


@both_powers
@every_activation
@pytest.mark.parametrize("layers", [(2, 3), (1, 10, 2), (5, 7, 3, 9), (3, *[4] * 5, 2)], ids=str)
def test_backward(layers, activation, power, rng):
    net = network(layers, activation, activation)
    assert_backward_matches(net, *pairs(net, 37, rng), power)


@pytest.mark.parametrize("count", [1, 31, 32, 128, 129, 257, 700, 9000])
def test_backward_at_awkward_row_counts(count, rng):
    net = network((2, 3, 1), "sine", "identity")
    assert_backward_matches(net, *pairs(net, count, rng), 2)


def test_backward_through_wide_layers(rng):
    net = network((17, 33, 13))
    assert_backward_matches(net, *pairs(net, 3, rng), 1)


def test_either_gradient_can_be_skipped(rng):
    net = network((3, 7, 2))
    x, y = pairs(net, 300, rng)
    losses, gradient, input_gradient = backward(net, x, y, 1)
    assert_array_equal(backward(net, x, y, 1, to_inputs=False)[1], gradient)
    assert_array_equal(backward(net, x, y, 1, to_params=False)[2], input_gradient)
    assert_array_equal(backward(net, x, y, 1, False, False)[0], losses)


def test_no_rows_give_a_zero_gradient(rng):
    net = network((3, 7, 2))
    assert not backward(net, *pairs(net, 0, rng), 2)[1].any()


@both_powers
@every_activation
def test_a_zero_distance_has_zero_slope(activation, power, rng):
    net = network((3, 7, 2), activation)
    x, y = pairs(net, 40, rng)
    y[10:] = net(x)[10:]
    losses, gradient, input_gradient = backward(net, x, y, power)
    assert not losses[10:].any() and not input_gradient[10:].any()
    assert_close(gradient, backward(net, x[:10], y[:10], power)[1])


@both_powers
@every_activation
def test_nan_reaches_the_loss_and_the_gradient(activation, power, rng):
    net = network((3, 7, 2), activation)
    x, y = pairs(net, 40, rng)
    y[35, 0] = np.nan
    losses, gradient, _ = backward(net, x, y, power)
    assert np.flatnonzero(np.isnan(losses)).tolist() == [35]
    assert np.isnan(gradient).any()


@both_powers
@pytest.mark.parametrize("activation", ["tanh", "sine", "relu"])
@pytest.mark.parametrize(
    ("n", "targets"),
    [(1, 1), (20, 64), (66, 33), (170, 90), (67, 33), (100, 1), (300, 130)],
)
def test_sf_batch(n, targets, activation, power):
    net, problem = network((2, 3, 3), activation), sf.Problem(n=n, power=power)
    x, y = np.empty((2, n, 2), np.float32), np.empty((2, targets, 3), np.float32)
    kernels.draw_sets(kernels.target_law(problem, 3, targets), SEED, 5, x, y)
    batch = sf_batch(net, problem, 2, targets, SEED)
    assert_descends(net, batch, power, 5, lambda p: reference.sf_losses(net, x, y, power, p).mean())


@pytest.mark.parametrize(("n", "targets", "slices"), [(330, 170, 3), (2500, 2048, 8)])
def test_a_set_in_slices(n, targets, slices, monkeypatch):
    monkeypatch.setattr("spacefill.training.gradient.batches.WORK_PER_SLICE", 1)
    net, problem = network((2, 3, 2)), sf.Problem(n=n, power=2)
    batch = sf_batch(net, problem, 1, targets, SEED, parts=8)
    assert batch.parts == slices

    def drawn(part):
        """A slice draws its whole tiles as set number `part` would."""
        sizes = [np.diff(np.arange(slices + 1) * -(-c // 32) // slices)[part] for c in (n, targets)]
        x, y = (np.empty((part + 1, 32 * size, 2), np.float32) for size in sizes)
        kernels.draw_sets(kernels.TargetLaw(*batch[-4:]), SEED, 5, x, y)
        return x[part], y[part]

    x, y = (np.concatenate(each)[None] for each in zip(*map(drawn, range(slices)), strict=True))
    x, y = x[:, :n], y[0, :targets]
    winners = x[0, cKDTree(net(x[0])).query(y)[1]]
    assert_descends(net, batch, 2, 5, lambda p: reference.pair_losses(net, winners, y, 2, p).mean())


@both_powers
@pytest.mark.parametrize(
    ("count", "size", "step", "first"),
    [
        (50, 50, 3, 0), (1000, 1000, 0, 0), (50, 1, 37, 37), (50, 1, 52, 2), (100, 7, 4, 28),
        (100, 7, 14, 98), (100, 7, 15, 0), (700, 300, 1, 300), (610, 300, 2, 600),
    ],
)  # fmt: skip
def test_pair_batch(count, size, step, first, power, rng):
    net = network((3, 5, 2))
    x, y = pairs(net, count, rng)
    rows = slice(first, first + size)

    def loss(params):
        return reference.pair_losses(net, x[rows], y[rows], power, params).mean()

    assert_descends(net, pair_batch(net, x, y, size), power, step, loss)


@both_powers
def test_descend_takes_the_originals_step_with_its_two_decays(power, rng):
    net = network((3, 5, 2), last="identity")
    x, y = pairs(net, 70, rng)
    result = sf.descend(
        net, sf.Problem(power=power), objective="proxy", pairs=(x, y), steps=1, rate=0.11,
        weight_decay=0.02, bias_decay=0.05, holdout=0, validation=0, rng=0, **PLAIN,
    )  # fmt: skip
    kept = net.copy()
    for weights, biases in kept.split(kept.params):
        weights *= 0.98
        biases *= 0.95
    slope = reference.slopes(
        lambda p: reference.pair_losses(net, x, y, power, p).mean(), net.params
    )
    assert_allclose(result.network.params, kept.params - 0.11 * slope / power, atol=1e-6)


@both_powers
@pytest.mark.parametrize(("candidates", "anchors"), [(25, 10), (1, 1), (32, 31)])
def test_stretch_pulls_the_nearest_output_and_then_restores_the_anchors(candidates, anchors, power):
    net, rate = network((2, 5, 3), "sine"), 0.1
    bits = reference.lanes(SEED, 4, 0)
    target = (0.3 * reference.normals(bits, 3)[:, 0]).clip(-1, 1)
    tried = reference.normals(bits, 2).T[:candidates]
    losses = reference.pair_losses(net, tried, target, power)
    x = tried[losses.argmin()]
    near = x + 0.1 * reference.normals(bits, 2).T[1 : 1 + anchors]
    noted = reference.forward(net, near)

    def fall(params, x, y):
        slope = reference.slopes(
            lambda p: reference.pair_losses(net, x, y, power, p).mean(), params
        )
        return rate * losses.min() * slope / power

    pull = fall(net.params, x, target)
    back = 0.8 * fall(net.params - pull, near, noted)
    settings = sf.GDSettings(candidates=candidates, anchors=anchors)
    for rates, expected in (([rate], pull), ([rate, rate], pull + back)):
        batch = stretch_batch(net, sf.Problem(power=power), settings, SEED)
        found, loss = sgd(net, batch, power, 4, rates)
        assert loss == pytest.approx(losses.min(), rel=2e-5)
        assert_close(found, expected)


@pytest.mark.parametrize("moments", [False, True], ids=["sliced", "moments"])
@pytest.mark.parametrize(("tiles", "outputs", "parts"), [(2, 1, 1), (3, 3, 2), (5, 2, 1)])
def test_gaussian_batch(tiles, outputs, parts, moments, rng):
    net, count, weight, noise = network((3, 4, outputs), last="identity"), 32 * tiles, 0.05, 0.1
    rows = rng.standard_normal((count, 3), np.float32)  # As many as a batch, so each is drawn once.
    batch = GaussianBatch(
        parts, gaussian_scratch(tiles, outputs, sum(net.layers)), SEED, tiles, moments, weight,
        noise, read_only(rows), read_only(normal_quantiles(count)), sorting_network(count),
    )  # fmt: skip
    draws = []
    for part in range(parts):
        bits = reference.lanes(SEED, 2, part)
        jitter = np.vstack([reference.normals(bits, 3).T for _ in range(tiles)])
        draws.append((rows + noise * jitter, reference.normals(bits, outputs)))

    def part_loss(z, directions):
        if moments:
            return reference.moment_loss(z, SOFTENING)
        neighbours = reference.neighbour_loss(z, SOFTENING)
        return reference.sliced_loss(z, directions) + weight * neighbours

    def loss(params):
        return np.mean([part_loss(reference.forward(net, x, params), d) for x, d in draws])

    # Sorting spends up to eight bits of each projection on the number of its row.
    assert_descends(net, batch, 2, 2, loss, divisor=1, tolerance=2e-5 if moments else 2e-4)
