import numpy as np
import pytest
import reference

import spacefill as sf

ON_ALL = {"holdout": 0, "validation": 0}


@pytest.mark.parametrize(("inputs", "outputs"), [(2, 3), (3, 5), (17, 20)])
def test_steps_follow_the_definition(inputs, outputs):
    rng = np.random.default_rng(0)
    x, y = rng.standard_normal((64, inputs)), rng.standard_normal((64, outputs))
    start = sf.Network.random((inputs, outputs), activation="identity", bias="random", rng=rng)
    rows = np.column_stack([x, np.ones(len(x))])
    wanted = reference.soap(
        lambda w: (rows @ w.T - y).T @ rows / len(x),
        np.column_stack([start.weights[0], start.biases[0]]).astype(float), 0.03, 40,
    )  # fmt: skip
    plain = {"steps": 40, "rate": 0.03, "schedule": "constant", "layer_rates": "equal"}
    soap, adam = (
        sf.descend(start, pairs=(x, y), optimizer=name, **plain, **ON_ALL).network
        for name in ("soap", "adam")
    )
    errors = [abs(np.column_stack([*n.weights, *n.biases]) - wanted).max() for n in (soap, adam)]
    assert errors[0] < errors[1] / 20


def test_it_fits_a_curve_far_closer_than_adam():
    x = np.linspace(-2, 2, 256)[:, None]
    y = np.hstack([np.sin(5 * x), np.cos(7 * x)])
    soap, adam = (
        np.mean((sf.descend((1, 24, 24, 2), pairs=(x, y), optimizer=o, rng=0).network(x) - y) ** 2)
        for o in ("soap", "adam")
    )
    assert soap < adam / 3


@pytest.mark.parametrize(("inputs", "outputs"), [(3, 260), (150, 140)])
def test_the_first_step_moves_every_parameter_of_every_block_by_the_rate(inputs, outputs, rng):
    x, y = rng.standard_normal((64, inputs)), rng.standard_normal((64, outputs))
    start = sf.Network((inputs, outputs), activation="identity")
    plain = {"steps": 1, "rate": 1e-3, "schedule": "constant", "layer_rates": "equal"}
    net = sf.descend(start, pairs=(x, y), optimizer="soap", **plain, **ON_ALL).network
    for moved, downhill in (net.weights[0], y.T @ x / 64), (net.biases[0], y.mean(axis=0)):
        clear = np.abs(downhill) > 0.01
        np.testing.assert_allclose(moved[clear], 1e-3 * np.sign(downhill[clear]), rtol=0.01)


def test_a_layer_of_several_blocks_trains():
    x = np.random.default_rng(0).standard_normal((400, 150))
    y = x[:, :140] - x[:, 10:]
    fit = sf.descend((150, 140), pairs=(x, y), optimizer="soap", steps=400, rng=0, **ON_ALL)
    assert np.mean((fit.network(x) - y) ** 2) < 1e-3
