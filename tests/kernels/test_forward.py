"""The forward pass, against float64."""

import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose, assert_array_equal

import spacefill as sf
from spacefill import kernels

SHAPES = [
    (1, 1), (1, 10, 2), (3, 7, 1), (5, 10, 25), (4, 15, 9, 4), (17, 33, 3), (33, 129, 31, 5),
    (2, 512, 64), (3, *[7] * 20, 2),
]  # fmt: skip
# Wide enough that a single row takes the path with units in the lanes.
WIDE = [(64, 96, 64), (70, 129, 97, 33), (97, 130, 1), (1, 200, 200, 3)]
every_activation = pytest.mark.parametrize("activation", reference.ACTIVATIONS)


def network(layers, activation):
    return sf.Network.random(layers, activation, activation, bias="random", rng=1)


def forward(net, x):
    """The outputs and the finite flag. Also checks that nothing is written past the outputs."""
    x = np.asarray(x, np.float32)
    out = np.full((len(x) + 32, net.outputs), 99, np.float32)
    finite = kernels.forward(net.params, net.topology, x, out[: len(x)])
    assert (out[len(x) :] == 99).all()
    return out[: len(x)], finite


def elementwise(activation, x):
    return sf.Network.from_arrays([[[1.0]]], None, activation, activation)(x[:, None])[:, 0]


@every_activation
@pytest.mark.parametrize("layers", SHAPES, ids=str)
def test_awkward_shapes_and_row_counts(layers, activation, rng):
    net = network(layers, activation)
    for rows in (0, 1, 2, 31, 32, 33, 128, 129, 301):
        x = rng.standard_normal((rows, net.inputs), np.float32)
        out, finite = forward(net, x)
        assert finite
        assert_allclose(out, reference.forward(net, x), atol=1e-5)


@every_activation
@pytest.mark.parametrize("layers", WIDE, ids=str)
def test_one_row_of_a_wide_network(layers, activation, rng):
    net, x = network(layers, activation), rng.standard_normal((1, layers[0]), np.float32)
    out, finite = forward(net, x)
    assert finite
    assert_allclose(out, reference.forward(net, x), atol=1e-5)


@every_activation
@pytest.mark.parametrize("last", reference.ACTIVATIONS)
def test_output_activation_is_separate(activation, last, rng):
    net = sf.Network.random((3, 6, 5, 4), activation, last, bias="random", rng=2)
    x = rng.standard_normal((40, 3), np.float32)
    assert_allclose(net(x), reference.forward(net, x), atol=1e-5)


def test_a_rows_result_does_not_depend_on_its_place(rng):
    net, x = network((5, 10, 25), "tanh"), rng.standard_normal((300, 5), np.float32)
    assert_array_equal(net(x)[77:200], net(x[77:200]))


@pytest.mark.parametrize(("activation", "reach"), [("tanh", 3e38), ("sine", 1e4)])
def test_activation_is_within_a_millionth(activation, reach):
    sizes = np.append(np.linspace(0, 20, 400_001), np.geomspace(1e-30, reach, 400_000))
    x = np.append(sizes, -sizes).astype(np.float32)
    expected = reference.ACTIVATIONS[activation](x.astype(float))
    assert np.abs(elementwise(activation, x) - expected).max() < 1e-6


@pytest.mark.parametrize("activation", ["tanh", "sine"])
def test_bounded_activations_stay_bounded_and_keep_small_values(activation):
    x = np.geomspace(1e-30, 3e38, 200_000).astype(np.float32)
    values = elementwise(activation, x)
    assert np.abs(values).max() < 1 + 1e-6
    assert_allclose(values[x < 1e-4], x[x < 1e-4], rtol=1e-6)


@every_activation
@pytest.mark.parametrize(("layers", "rows"), [((3, 7, 2), 5), ((3, 7, 2), 300), (WIDE[1], 1)])
def test_nan_in_a_row_spoils_that_row_alone(layers, rows, activation, rng):
    net, x = network(layers, activation), rng.standard_normal((rows, layers[0]))
    x[-1, -1] = np.nan
    out, finite = forward(net, x)
    assert not finite
    assert np.isnan(out[-1]).all() and np.isfinite(out[:-1]).all()


@every_activation
def test_nan_in_any_parameter_reaches_the_output(activation):
    for index in range(len(network((2, 3, 2), activation).params)):
        net = network((2, 3, 2), activation)
        net.params[index] = np.nan
        out, finite = forward(net, np.ones((3, 2)))
        assert not finite and np.isnan(out).any(axis=1).all()


def test_overflow_is_reported():
    net = sf.Network.from_arrays([[[1e30]]], None, "identity")
    assert forward(net, [[1.0]])[1]
    assert not forward(net, [[1e30]])[1]
