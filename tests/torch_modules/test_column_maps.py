"""A one-to-one Gaussianizer maps raw rows alike here, in PyTorch and after any round trip."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from spacefill.model.knots import fit_column_maps

import spacefill as sf
from spacefill.model.flow.network import Flow

torch = pytest.importorskip("torch")


def table(rng, count):
    a, b = rng.standard_normal((2, count))
    capped, counts = np.minimum(a + b, 1), rng.poisson(np.exp(b / 2))
    return np.column_stack([a, 1.7e9 + 50 * b, capped, counts, np.full(count, 7), a + 2 * counts])


@pytest.fixture(scope="module", params=[3, 6], ids=["free columns", "fixed columns too"])
def net(request):
    rows = table(np.random.default_rng(0), 600)[:, : request.param]
    mixing = sf.Network.from_arrays([np.tri(request.param)])
    return Flow(fit_column_maps(rows), mixing.layers, mixing.params)


def test_the_module_takes_raw_rows(net, rng):
    rows = table(rng, 300)[:, : net.inputs]
    rows[:50] *= rng.uniform(-30, 30, (50, net.inputs))
    rows[-1, 0], rows[-2, 1] = np.nan, np.inf
    module = sf.to_torch(net)
    x = torch.tensor(rows.reshape(3, 100, -1), requires_grad=True)
    assert_allclose(module(x).detach().flatten(0, 1), net(rows), atol=1e-5, rtol=1e-5)
    assert torch.autograd.grad(module(x[1]).sum(), x)[0].isfinite().all()


def test_round_trips_keep_the_inverse(net, rng, tmp_path):
    net.save(tmp_path / "net.safetensors")
    z = rng.standard_normal((50, net.outputs))
    for twin in (
        sf.from_torch(sf.to_torch(net)),
        sf.load(tmp_path / "net.safetensors"),
        sf.from_state_dict(net.state_dict(), "tanh", "identity"),
    ):
        assert_array_equal(twin.inverse(z), net.inverse(z))
    with pytest.raises(ValueError, match="activations are"):
        sf.from_state_dict(net.state_dict(), "tanh", "tanh")


@pytest.mark.parametrize("net", [6], indirect=True)
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_onnxruntime_gives_the_same_outputs_for_any_batch(net, rng):
    runtime = pytest.importorskip("onnxruntime")
    rows = table(rng, 300)
    rows[:50] *= rng.uniform(-30, 30, (50, net.inputs))
    rows[-1, 0], rows[-2, 1], rows[-3, 0] = np.nan, np.inf, 1e200
    example, batch = torch.from_numpy(rows[:4]), {0: torch.export.Dim("rows")}
    program = torch.onnx.export(
        sf.to_torch(net).eval(), (example,), input_names=["x"], dynamic_shapes=[batch], dynamo=True
    )
    session = runtime.InferenceSession(program.model_proto.SerializeToString())
    for part in (rows, rows[:1]):
        assert_allclose(session.run(None, {"x": part})[0], net(part), atol=1e-5, rtol=1e-5)
