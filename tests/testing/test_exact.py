"""The oracles in exact.py, against stored values and against plain sampling."""

import json
from pathlib import Path

import numpy as np
import pytest

from spacefill.testing import exact

CASES = json.loads((Path(__file__).parents[1] / "data" / "exact-sf.json").read_text())


def oracle(case):
    family = case["name"].partition("_")[0]
    network = [case[key] for key in ("weights", "biases", "activation", "output_activation")]
    target = {key: case[key] for key in ("power", "scale", "clip")}
    if family in ("zero", "constant"):
        return exact.constant_sf(np.tanh(case["biases"][-1]), **target)
    if family == "single":
        return exact.single_sf(*network, **target)
    if family == "monotone":
        return exact.monotone_sf(*network, n=case["n"], **target)
    del target["clip"]
    return exact.embedding_sf(*case["sizes"], case["weights"][0][0][0], n=case["n"], **target)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_stored_value(case):
    assert oracle(case) == pytest.approx(case["value"], rel=1e-7)


@pytest.mark.parametrize("power", [1, 2])
@pytest.mark.parametrize("clip", [None, 0.4])
@pytest.mark.parametrize("last", ["tanh", "identity"])
def test_single_and_monotone_agree_on_a_falling_chain(power, clip, last):
    network = [[[0.8]], [[-0.9]]], [[0.2], [0.1]], "tanh", last
    target = {"power": power, "scale": 0.5, "clip": clip}
    expected = exact.monotone_sf(*network, n=1, **target)
    assert exact.single_sf(*network, **target) == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize("power", [1, 2])
@pytest.mark.parametrize("n", [1, 30, 1000])
def test_embedding_and_monotone_agree_on_a_line(power, n):
    network = [[[0.45]]], [[0.0]], "identity", "identity"
    expected = exact.monotone_sf(*network, n=n, power=power, scale=0.3, clip=None)
    value = exact.embedding_sf(1, 1, 0.45, n=n, power=power, scale=0.3)
    assert value == pytest.approx(expected, rel=1e-7)


def test_single_curve_with_a_clip_matches_sampling():
    rng = np.random.default_rng(0)
    weight, bias = np.array([[0.9], [-0.5]]), np.array([0.3, 0.1])
    outputs = np.tanh(rng.normal(size=(400_000, 1)) @ weight.T + bias)
    targets = np.clip(0.6 * rng.normal(size=outputs.shape), -0.5, 0.5)
    distances = np.linalg.norm(outputs - targets, axis=1)
    value = exact.single_sf([weight], [bias], "tanh", "tanh", power=1, scale=0.6, clip=0.5)
    assert abs(value - distances.mean()) < 4 * distances.std() / len(distances) ** 0.5


def test_networks_outside_the_families_are_refused():
    target = {"power": 1, "scale": 0.3, "clip": 1.0}
    with pytest.raises(ValueError, match="one input"):
        exact.single_sf([np.ones((2, 2))], [np.zeros(2)], "tanh", "tanh", **target)
    with pytest.raises(ValueError, match="monotone"):
        exact.monotone_sf([[[1.0]]], [[0.0]], "sine", "sine", n=2, **target)
