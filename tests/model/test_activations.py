"""Each activation's values and slopes, and a choice of activation for each layer."""

from pathlib import Path

import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose

import spacefill as sf
from spacefill import kernels
from spacefill.spec.activations import ACTIVATIONS, record

SIZES = np.append(np.linspace(1e-3, 45, 50_000), np.geomspace(1e-3, 3e38, 5_000))
X = np.append(SIZES, -SIZES).astype(np.float32)[:, None]
GATED = ["sigmoid", "silu", "gelu", "gelu_tanh"]


def unit(activation):
    return sf.Network.from_arrays([[[1.0]]], None, [activation])


def test_every_activation_has_a_reference_and_a_row_in_the_manual():
    manual = (Path(__file__).parents[2] / "docs" / "pytorch.md").read_text()
    for name, row in ACTIVATIONS.items():
        assert name in reference.ACTIVATIONS and f"| `{name}` | {row.formula} |" in manual


@pytest.mark.parametrize("name", GATED)
def test_values_are_within_a_millionth_at_any_size(name):
    expected = reference.ACTIVATIONS[name](X.astype(float))
    assert_allclose(unit(name)(X), expected, rtol=3e-7, atol=3e-7)
    assert expected.min() == pytest.approx(record(name).least, abs=1e-4)
    ends = unit(name)([-np.inf, np.inf, np.nan])[:, 0]
    assert_allclose(ends, [0, record(name).most, np.nan])


def test_a_leak_may_be_steeper_than_one():
    assert unit("leaky_relu:3")([-2, 2]).tolist() == [[-6], [2]]


@pytest.mark.parametrize("name", [*GATED, "leaky_relu:-0.5"])
def test_slopes_are_within_two_millionths(name):
    net, x = unit(name), X[np.abs(X[:, 0]) < 1e5]
    losses, slopes = np.empty(len(x), np.float32), np.empty_like(x)
    kernels.backward(net.params, net.topology, x, net(x) - 1, 1, losses, losses[:0], slopes)
    up, down = (reference.ACTIVATIONS[name](x + np.array([move])) for move in (1e-4, -1e-4))
    assert_allclose(slopes, (up - down) / 2e-4, rtol=0, atol=2e-6)


@pytest.mark.parametrize(
    ("given", "output"),
    [
        (["gelu", "leaky_relu:-0.50", "sigmoid"], None),
        (("gelu", "leaky_relu:-0.5"), "sigmoid"),
        ("gelu, leaky_relu:-5e-1", "sigmoid"),
    ],
)
def test_each_layer_has_its_own_activation(given, output, rng, tmp_path):
    net = sf.Network.random((3, 6, 5, 2), given, output, init="spread", rng=0)
    net.save(tmp_path / "net.npz")
    again = sf.Network(net.layers, net.params, net.activation, net.output_activation)
    x = rng.standard_normal((40, 3))
    for twin in (net, again, sf.load(tmp_path / "net.npz")):
        assert twin.activations == ("gelu", "leaky_relu:-0.5", "sigmoid")
        assert_allclose(twin(x), reference.forward(net, x), atol=1e-5)


@pytest.mark.parametrize(
    ("given", "output", "message"),
    [
        (["tanh"] * 4, None, "each of 2 hidden layers"),
        (["tanh"] * 3, "relu", "ends in tanh"),
        ([], None, "must be one of"),
        (None, None, "must be one of"),
        ("relu:0.1", None, "no slope"),
        ("leaky_relu:nan", None, "a number"),
        ("tanh", "leaky_relu:", "output_activation needs a number"),
    ],
)
def test_bad_activations_are_named(given, output, message):
    with pytest.raises(ValueError, match=message):
        sf.Network((1, 2, 2, 1), None, given, output)
