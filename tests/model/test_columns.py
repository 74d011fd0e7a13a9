"""Names and units of a network's columns."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import spacefill as sf
from spacefill.model.whitening import for_kernels, raw_outputs, standard_outputs

CENTRE, SCALE = np.array([1.7e9, 0.5, 0]), np.array([50, 0.01, 1e4])


@pytest.fixture
def net():
    return sf.Network((2, 2), [1, 0, 0, 1, 0, 0], "identity", columns=["a", "b"])


def test_a_frames_columns_are_picked_by_name(net):
    frame = pd.DataFrame({"id": ["x", "y"], "b": pd.array([2, None]), "c": 9.0, "a": [1.0, 3.0]})
    assert_array_equal(net(frame), [[1, 2], [np.nan, np.nan]])
    assert_array_equal(net(frame[["b", "a"]].iloc[0]), [1, 2])
    with pytest.raises(ValueError, match="'a'"):
        net(frame[["b", "c"]])


def test_without_names_on_either_side_columns_go_by_position(net):
    assert_array_equal(net(pd.DataFrame([[1, 2]])), [[1, 2]])
    assert_array_equal(net(pd.Series([1, 2])), [1, 2])
    net.columns = None
    assert_array_equal(net(pd.DataFrame({"b": [1], "a": [2]})), [[1, 2]])


@pytest.mark.parametrize("bias", ["random", "none"])
@pytest.mark.parametrize("output", ["identity", "tanh"])
def test_units_are_folded_and_unfolded(output, bias, rng, tmp_path):
    net = sf.Network.random((2, 5, 3), "tanh", output, bias=bias, rng=0)
    x = rng.standard_normal((50, 2))
    raw_outputs(net, CENTRE, SCALE).save(tmp_path / "net.npz")
    raw = sf.load(tmp_path / "net.npz")
    assert_allclose((raw(x) - CENTRE) / SCALE, net(x), atol=2e-5)
    assert (raw.output_scale is None) == (output == "identity")
    assert raw.biases[-1].any() == (bias == "random")
    back = standard_outputs(raw, CENTRE, SCALE)
    assert for_kernels(back) is back
    assert_allclose(back.params, net.params, atol=1e-5)
    shifted = for_kernels(standard_outputs(raw, CENTRE + SCALE, 2 * SCALE))
    assert shifted.output_offset is None and shifted.output_scale is None
    assert_allclose(shifted(x), (net(x) - 1) / 2, atol=2e-5)


def test_near_centres_leave_weights_and_biases_alone():
    raw = raw_outputs(sf.Network((1, 2), None, "identity"), [3, -40], [1, 2])
    assert raw([[0]]).tolist() == [[3, -40]] and raw([[0]]).dtype == np.float32


@pytest.mark.parametrize("method", ["inverse", "log_density"])
def test_a_plain_network_says_why_it_has_no_inverse(net, method):
    with pytest.raises(ValueError, match=f"no {method}.*one-to-one"):
        getattr(net, method)([[0, 0]])
