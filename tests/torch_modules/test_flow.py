"""A one-to-one Gaussianizer maps raw rows alike here, in PyTorch and after any round trip."""

import functools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import spacefill as sf

torch = pytest.importorskip("torch")
CLOSE = {"atol": 3e-5, "rtol": 3e-5}


def table(count):
    rng = np.random.default_rng(0)
    a, b = rng.standard_normal((2, count))
    town, counts = np.digitize(a, np.linspace(-2, 2, 20)), rng.poisson(30 * np.exp(b / 2))
    return pd.DataFrame({
        "a": a, "time": 1.7e9 + 50 * (b + a * a), "town": [f"town {code}" for code in town],
        "region": [f"region {code // 7}" for code in town],
        "capped": np.where(b > 0.8, np.nan, np.minimum(a * b + rng.normal(0, 0.3, count), 0.5)),
        "counts": counts, "constant": 7, "sum": a + 2 * counts,
        **dict(zip(["oil", "gas", "coal"], rng.dirichlet([1, 2, 3], count).T, strict=True)),
        **{f"is {code}": 1 * (np.digitize(b, [-1, 1]) == code) for code in range(3)},
    })  # fmt: skip


COLUMNS = {"numbers": ["a", "time"], "small": ["town", "region", "capped"], "all": slice(None)}


@functools.cache
def network(kind):
    if kind == "format 2":
        return sf.load(Path(__file__).parents[1] / "data/format-2/gaussianize.npz")
    frame = table(1500).loc[:, COLUMNS[kind]]
    width = frame.shape[1]
    return sf.gaussianize(frame, (width, 3 * width + 1, 3 * width, width), steps=300, rng=0).network


def rows_for(net, rng):
    """Typical rows, and then some with gaps, unknown codes, far values and infinity."""
    rows = net.sample(300, rng)
    chance = rng.random((100, net.inputs))
    rows[200:] *= np.where(chance < 0.2, rng.uniform(-30, 30, chance.shape), 1)
    rows[200:][chance > 0.8] = np.nan
    rows[-1, 0], rows[-2, -1] = np.inf, 1e200
    return rows


@pytest.mark.parametrize("kind", ["numbers", "all", "format 2"])
def test_the_module_takes_raw_rows(kind, rng):
    net = network(kind)
    module, rows = sf.to_torch(net), rows_for(net, rng)
    x = torch.tensor(rows.reshape(3, 100, -1), requires_grad=True)
    assert_allclose(module(x).detach().flatten(0, 1), net(rows), **CLOSE)
    slopes = torch.autograd.grad(module(x).nansum(), [x, *module.parameters()], allow_unused=True)
    assert all(slope is None or slope.isfinite().all() for slope in slopes)
    with pytest.raises(ValueError, match="must have shape"):
        module(torch.zeros(2, net.inputs + 1))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_autocast_changes_nothing(dtype, rng):
    net = network("small")
    module, rows = sf.to_torch(net), rows_for(net, rng)
    with torch.autocast("cpu", dtype):
        assert_allclose(module(torch.tensor(rows)).detach(), net(rows), **CLOSE)


def test_the_slopes_give_the_density():
    net = network("numbers")
    module, rows = sf.to_torch(net), table(20)[COLUMNS["numbers"]].to_numpy()
    x = torch.tensor(rows)
    stretch = torch.func.vmap(torch.func.jacrev(module))(x).double().slogdet()[1]
    found = torch.distributions.Normal(0, 1).log_prob(module(x)).sum(1) + stretch
    assert_allclose(found.detach(), net.log_density(rows), atol=1e-3)


def test_round_trips_keep_the_inverse_and_the_labels(rng, tmp_path):
    net = network("all")
    net.save(tmp_path / "net.safetensors")
    z = rng.standard_normal((50, net.outputs))
    for twin in (
        sf.from_torch(sf.to_torch(net)),
        sf.load(tmp_path / "net.safetensors"),
        sf.from_state_dict(net.state_dict(), "tanh", "identity"),
    ):
        assert_array_equal(twin.inverse(z), net.inverse(z))
        assert twin.schema == net.schema
    with pytest.raises(ValueError, match="activations are"):
        sf.from_state_dict(net.state_dict(), "tanh", "tanh")


def test_a_layer_after_it_is_not_taken_for_its_own():
    module = sf.to_torch(network("numbers")).append(torch.nn.Linear(2, 2))
    with pytest.raises(ValueError, match="read it on its own"):
        sf.from_torch(module)
    with pytest.raises(ValueError, match="stands between other layers"):
        sf.from_state_dict(module.state_dict(), "tanh", "identity")


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_onnxruntime_gives_the_same_outputs_for_any_batch(rng):
    runtime, net = pytest.importorskip("onnxruntime"), network("small")
    rows = rows_for(net, rng)
    example, batch = torch.from_numpy(rows[:4]), {0: torch.export.Dim("rows")}
    program = torch.onnx.export(
        sf.to_torch(net).eval(), (example,), input_names=["x"], dynamic_shapes=[batch], dynamo=True
    )
    session = runtime.InferenceSession(program.model_proto.SerializeToString())
    for part in (rows, rows[:1]):
        assert_allclose(session.run(None, {"x": part})[0], net(part), **CLOSE)
