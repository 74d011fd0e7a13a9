"""A module with offsets or column maps is the same function however it is used."""

import copy
import functools
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import spacefill as sf
from spacefill.flow.network import Flow

torch = pytest.importorskip("torch")
nn = torch.nn

TIME = 1.7e9 + 0.25
UNITS = {"input_offset": [TIME, 0], "output_scale": [0.1, 3], "output_offset": [0, TIME]}
KINDS = [*UNITS, "all units", "column maps"]


def rows_for(kind, moved=0):
    shift = 0 if kind.startswith("output") else TIME + moved
    return np.random.default_rng(0).standard_normal((200, 2)) + [shift, 0]


@functools.cache
def network(kind, moved=0):
    if kind == "column maps":
        return sf.gaussianize(rows_for(kind, moved), (2, 4, 2), steps=1, rng=0).network
    net = sf.Network.random((2, 5, 2), bias="random", rng=moved)
    for name in UNITS if kind == "all units" else [kind]:
        setattr(net, name, np.add(UNITS[name], moved))
    return net


def assert_agrees(module, net, rows, tolerance=1e-5):
    x = torch.from_numpy(rows)
    if not isinstance(net, Flow) and net.input_offset is None:
        x = x.to(next(module.parameters()).dtype)
    assert_allclose(module(x).detach().double(), net(rows), atol=tolerance, rtol=0)


USES = {
    "as it is": lambda m: m,
    "sliced": lambda m: m[:],
    "rebuilt": lambda m: nn.Sequential(*m),
    "from children": lambda m: nn.Sequential(*m.children()),
    "in halves": lambda m: nn.Sequential(m[:1], m[1:]),
    "with a head": lambda m: m + nn.Sequential(nn.Identity()),
    "with a layer inserted": lambda m: m.insert(1, nn.Identity()),
    "copied": copy.deepcopy,
    "pickled": lambda m: pickle.loads(pickle.dumps(m)),
    "float": lambda m: m.float(),
    "double": lambda m: m.double(),
    "there and back": lambda m: m.to(torch.float32).to(torch.float64).type(torch.FloatTensor),
}


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("kind", KINDS)
def test_the_function_survives(kind, use):
    net, rows = network(kind), rows_for(kind)
    module = USES[use](sf.to_torch(net))
    assert type(module) is nn.Sequential
    assert_agrees(module, net, rows)
    assert_array_equal(sf.from_torch(module)(rows), net(rows))
    twin = sf.from_state_dict(module.state_dict(), net.activation, net.output_activation)
    assert_array_equal(twin(rows), net(rows))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("kind", KINDS[:-1])
def test_a_short_type_rounds_the_weights_alone(kind, dtype):
    net = network(kind)
    assert_agrees(sf.to_torch(net).to(dtype), net, rows_for(kind), 20 * torch.finfo(dtype).eps)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("kind", ["all units", "column maps"])
def test_a_traced_or_compiled_module_agrees(kind):
    net, rows = network(kind), rows_for(kind)
    module = sf.to_torch(net)
    assert_agrees(torch.jit.trace(module, torch.from_numpy(rows[:3])).float(), net, rows)
    assert_agrees(torch.compile(module, backend="eager", fullgraph=True), net, rows)


@pytest.mark.parametrize("kind", KINDS)
def test_a_state_dict_or_file_replaces_every_number(kind, tmp_path):
    from safetensors.torch import load_file

    net, rows, path = network(kind, 1), rows_for(kind, 1), tmp_path / "net.safetensors"
    net.save(path)
    assert_array_equal(sf.load(path)(rows), net(rows))
    for state in (net.state_dict(), load_file(path), sf.to_torch(net).state_dict()):
        module = nn.Sequential(*copy.deepcopy(sf.to_torch(network(kind)))).float()
        module.load_state_dict(state)
        assert_agrees(module, net, rows)


def test_a_rounded_or_missing_offset_is_not_loaded():
    net = network("input_offset")
    state = net.state_dict()
    offset = state.pop("0.input_offset")
    with pytest.raises(RuntimeError, match="Missing.*0.input_offset"):
        sf.to_torch(net).load_state_dict(state)
    with pytest.raises(RuntimeError, match="0.input_offset must be torch.float64"):
        sf.to_torch(net).load_state_dict(state | {"0.input_offset": offset.float()})


@pytest.mark.parametrize("join", [lambda a, b: a + b, nn.Sequential], ids=["flat", "nested"])
def test_an_offset_between_layers_is_not_moved_to_an_end(join):
    module, plain = sf.to_torch(network("all units")), nn.Sequential(nn.Linear(2, 2))
    for joined in (join(module, plain), join(plain, module), join(module, module)):
        with pytest.raises(ValueError, match="stands between other layers"):
            sf.from_torch(joined)
        with pytest.raises(ValueError, match="stands between other layers"):
            sf.from_state_dict(joined.state_dict(), "tanh", "identity")


def test_batch_norm_joins_the_output_scale():
    module, rows = sf.to_torch(network("all units")), rows_for("all units")
    norm = nn.BatchNorm1d(2).eval()
    norm.running_mean += 1
    norm.running_var *= 4
    assert_agrees(module.insert(-1, norm), sf.from_torch(module), rows)
