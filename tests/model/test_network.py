"""Network and its initialisers."""

import pickle

import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import spacefill as sf
from spacefill.kernels.runtime.jit import read_only
from spacefill.spec.initializers import INITIALIZERS


def memory_mapped(array, folder):
    path = folder / f"{len(list(folder.iterdir()))}.npy"
    np.save(path, array)
    return np.load(path, mmap_mode="r")


def unaligned(array, _):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


FORMS = {
    "fortran": lambda a, _: np.asfortranarray(a),
    "strided": lambda a, _: a.repeat(2, axis=-1)[..., ::2],
    "reversed": lambda a, _: a[::-1].copy()[::-1],
    "read-only": lambda a, _: read_only(a),
    "memmap": memory_mapped,
    "unaligned": unaligned,
    "big-endian": lambda a, _: a.astype(">f4"),
    "float16": lambda a, _: a.astype(np.float16),
    "float64": lambda a, _: a.astype(np.float64),
    "integer": lambda a, _: a.astype(np.int32),
    "list": lambda a, _: a.tolist(),
}


@pytest.fixture
def net():
    return sf.Network.random((3, 5, 2), bias="random", rng=0)


def test_params_are_each_layers_weights_in_row_order_and_then_its_biases():
    net = sf.Network.from_arrays([[[0, 1], [2, 3], [4, 5]], [[9, 10, 11]]], [[6, 7, 8], [12]])
    assert net.layers == (2, 3, 1) and net.params.dtype == np.float32
    assert_array_equal(net.params, np.arange(13))
    assert [w.tolist() for w in net.weights] == [[[0, 1], [2, 3], [4, 5]], [[9, 10, 11]]]
    assert [b.tolist() for b in net.biases] == [[6, 7, 8], [12]]


def test_weights_and_biases_are_views_that_outlive_assignment(net):
    weights, biases = net.weights[1], net.biases[1]
    net.params = np.zeros(len(net.params))
    assert not weights.any()
    biases[:] = 0.5
    assert_allclose(net(np.ones(3)), np.tanh([0.5, 0.5]), atol=1e-6)


def test_copies_share_no_parameters(net):
    twins = [net.copy(), net.with_params(net.params), pickle.loads(pickle.dumps(net))]
    for twin in [*twins, sf.Network(net.layers, net.params)]:
        assert not np.shares_memory(twin.params, net.params)
        assert_array_equal(twin(np.eye(3)), net(np.eye(3)))


@pytest.mark.parametrize("activation", reference.ACTIVATIONS)
def test_the_last_layer_repeats_the_activation_if_it_is_odd(activation):
    expected = activation if activation in ("tanh", "sine") else "identity"
    assert sf.Network((1, 2, 1), None, activation).output_activation == expected


@pytest.mark.parametrize("bias", [False, "none", True, "zero"])
def test_both_constructors_read_bias_alike(bias):
    for net in (sf.Network((1, 2), bias=bias), sf.Network.random((1, 2), bias=bias)):
        assert net.bias is (bias in (True, "zero"))


def test_missing_biases_are_zero():
    net = sf.Network.from_arrays([np.ones((2, 1)), np.ones((1, 2))], [None, [3]])
    assert [b.tolist() for b in net.biases] == [[0, 0], [3]] and net.bias
    assert not sf.Network.from_arrays(net.weights).bias


@pytest.mark.parametrize("shape", [(3,), (1, 3), (4, 3), (2, 4, 3)])
def test_leading_axes_are_kept(net, shape, rng):
    x = rng.standard_normal(shape)
    assert net(x).shape == (*shape[:-1], 2) and net(x).dtype == np.float32
    assert_allclose(net(x), reference.forward(net, x), atol=1e-6)


def test_a_one_input_network_takes_a_flat_list():
    net = sf.Network.random((1, 4, 2), rng=0)
    assert_array_equal(net([0.1, 0.2, 0.3]), net([[0.1], [0.2], [0.3]]))


def test_rows_split_over_several_calls(net, rng, monkeypatch):
    monkeypatch.setattr("spacefill.model.network.rows_per_call", lambda work: 128)
    x = rng.standard_normal((300, 3))
    assert_array_equal(sf.Network(net.layers, net.params)(x), net(x))


@pytest.mark.parametrize("form", FORMS)
def test_any_form_of_input_gives_the_same_result(form, net, rng, tmp_path, compilations):
    x, weights = (rng.integers(-3, 4, (rows, 3)).astype(np.float32) for rows in (150, 4))
    expected, before = net(x), compilations()
    given_x, given_weights = FORMS[form](x.copy(), tmp_path), FORMS[form](weights.copy(), tmp_path)
    assert_array_equal(net(given_x), expected)
    assert_array_equal(sf.Network.from_arrays([given_weights]).weights[0], weights)
    assert_array_equal(given_x, x)
    assert_array_equal(given_weights, weights)
    assert compilations() == before


@pytest.mark.parametrize(
    "x",
    [
        np.ones((2, 3), complex), np.empty((0, 3)), [], np.full((2, 3), 1e39), np.ones((2, 4)),
        np.ones(6), 1.0, None, [[1, 2, 3], [4]], [["a", "b", "c"]], [[10**400, 0, 0]],
        np.ma.masked_equal(np.eye(3), 1),
    ],
    ids=lambda x: repr(x)[:20],
)  # fmt: skip
def test_bad_input_is_named(net, x):
    with pytest.raises(ValueError, match="^x "):
        net(x)


@pytest.mark.filterwarnings("error")
def test_nan_passes_through_and_huge_rows_saturate():
    net = sf.Network.from_arrays([[[4, -3], [-5, 2]], [[0.5, 0.2]]])
    x = np.array([[np.nan, 0], [3e38, 3e38], [-3e38, 1e38], [1, 2]])
    assert_allclose(net(x), reference.forward(net, x), atol=1e-6)


def test_input_offset_is_subtracted_in_float64():
    net = sf.Network((1, 1), [1, 0], "identity", input_offset=[1e12])
    assert net([[1e12 + 0.25]]).tolist() == [[0.25]]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: sf.Network((3,)), "layers"),
        (lambda: sf.Network((3, 0, 2)), "layers"),
        (lambda: sf.Network((3, 2.5)), "layers"),
        (lambda: sf.Network("3,2"), "layers"),
        (lambda: sf.Network((10**7, 10**7)), "memory"),
        (lambda: sf.Network((1, 1), [1, 2, 3]), "params"),
        (lambda: sf.Network((1, 1), [1, np.nan]), r"params\[1\]"),
        (lambda: sf.Network((1, 1), [1e39, 0]), r"params\[0\].*too large"),
        (lambda: sf.Network((1, 1), [1j, 0]), "params"),
        (lambda: sf.Network((1, 1), None, "swish"), "^activation"),
        (lambda: sf.Network((1, 1), None, "tanh", "swish"), "output_activation"),
        (lambda: sf.Network((2, 1), columns=["a"]), "columns"),
        (lambda: sf.Network((2, 1), input_offset=[0.0]), "input_offset"),
        (lambda: sf.Network((2, 1), output_columns="ab"), "output_columns"),
        (lambda: sf.Network((2, 1), output_offset=[np.nan]), "output_offset"),
        (lambda: sf.Network((1, 1), bias="no"), "bias"),
        (lambda: sf.Network.random((1, 1), init="best"), "init"),
        (lambda: sf.Network.random((1, 1), bias="some"), "bias"),
        (lambda: sf.Network.random((1, 1), rng="seven"), "rng"),
        (lambda: sf.Network.from_arrays([]), "weight"),
        (lambda: sf.Network.from_arrays([1.0]), r"weights\[0\]"),
        (lambda: sf.Network.from_arrays([[1.0, 2.0]]), r"weights\[0\]"),
        (lambda: sf.Network.from_arrays([np.eye(2), np.eye(3)]), r"weights\[1\]"),
        (lambda: sf.Network.from_arrays([[[np.inf]]]), r"weights\[0\]"),
        (lambda: sf.Network.from_arrays([np.eye(2)], []), "biases"),
        (lambda: sf.Network.from_arrays([np.eye(2)], [np.ones(3)]), r"biases\[0\]"),
        (lambda: sf.Network((1, 1)).sample(0), "count"),
        (lambda: sf.Network((1, 1)).sample(10**15), "memory"),
    ],
)
def test_bad_arguments_are_named(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_sample_maps_seeded_normal_draws():
    net = sf.Network.from_arrays([[[2.0]]], [[1.0]], "identity")
    assert stats.kstest(net.sample(20_000, 0)[:, 0], stats.norm(1, 2).cdf).pvalue > 1e-4
    assert_array_equal(net.sample(9, 1), net.sample(9, 1))
    assert (net.sample(9, 1) != net.sample(9, 2)).all()


@pytest.mark.parametrize(
    ("init", "law"),
    [
        ("original", stats.norm(0, 1 / np.sqrt(100))),
        ("normal", stats.norm(0, 1)),
        ("xavier", stats.uniform(-np.sqrt(6 / 400), 2 * np.sqrt(6 / 400))),
        ("kaiming", stats.uniform(-np.sqrt(6 / 100), 2 * np.sqrt(6 / 100))),
    ],
)
def test_plain_initialisers_have_their_laws(init, law):
    net = sf.Network.random((100, 300), init=init, rng=0)
    assert stats.kstest(net.weights[0].ravel(), law.cdf).pvalue > 1e-4
    assert not net.biases[0].any()
    biases = sf.Network.random((2, 3000), init=init, bias="random", rng=0).biases[0]
    assert stats.kstest(biases, "norm").pvalue > 1e-4


@pytest.mark.parametrize("init", INITIALIZERS)
@pytest.mark.parametrize("bias", ["zero", "random", "none"])
def test_initialisers_follow_the_seed_and_the_choice_of_bias(init, bias):
    first, again, other = (
        sf.Network.random((2, 6, 6, 3), init=init, bias=bias, rng=rng)
        for rng in (1, np.random.default_rng(1), 2)
    )
    assert_array_equal(first.params, again.params)
    assert (first.params != other.params).any()
    assert first.bias == (bias != "none")
    assert [b.any() for b in first.biases] == [bias == "random"] * 3


@pytest.mark.parametrize("activation", reference.ACTIVATIONS)
@pytest.mark.parametrize("layers", [(4, 4), (1, 10, 2), (4, *[32] * 20, 4)], ids=len)
def test_spread_start_suits_the_targets_at_any_depth(layers, activation):
    problem = sf.Problem(scale=0.2)
    net = sf.Network.random(layers, activation, init="spread", problem=problem, rng=0)
    outputs = net.sample(4000, 0)
    assert_allclose(outputs.std(axis=0), 0.2 * np.sqrt(1 - 100 ** (-2 / layers[-1])), rtol=0.25)
    assert_allclose(outputs.mean(axis=0), 0, atol=0.05)


def test_spread_start_centres_on_data(rng):
    problem = sf.Problem(data=[50, -20] + 3 * rng.standard_normal((500, 2)))
    net = sf.Network.random((2, 16, 2), "tanh", "identity", init="spread", problem=problem, rng=0)
    assert_allclose(net.sample(4000, 0).mean(axis=0), [50, -20], atol=0.75)
    assert_allclose(net.sample(4000, 0).std(axis=0), 3, rtol=0.25)
