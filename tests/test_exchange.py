import json
import pickle
import sys
from pathlib import Path

import numpy as np
import pytest
import reference
from click.testing import CliRunner
from safetensors.numpy import save_file
from spacefill_cli.main import commands

import spacefill as sf


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def no_torch(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)


def network(layers=(3, 7, 5, 2), activation="tanh", output="identity", bias="random"):
    return sf.Network.random(layers, activation, output, bias=bias, rng=0)


def with_offset():
    net = network()
    return sf.Network(
        net.layers, net.params, "tanh", "identity", columns="abc", output_columns="yz",
        input_offset=[1.7e9 + 0.5, 0, 1], output_scale=[2, 0.5], output_offset=[0, 1.7e9],
    )  # fmt: skip


def named(net, names):
    parts = zip(names, net.weights, net.biases, strict=True)
    return {f"{n}.{k}": a for n, w, b in parts for k, a in (("weight", w), ("bias", b))}


def assert_same(found, net):
    assert (repr(found), found.bias) == (repr(net), net.bias)
    np.testing.assert_array_equal(found.params, net.params)
    for name in ("input_offset", "output_scale", "output_offset"):
        np.testing.assert_array_equal(getattr(found, name), getattr(net, name))


def run(line):
    return CliRunner().invoke(commands, line, catch_exceptions=False)


@pytest.mark.parametrize("net", [network(), network(bias="none"), with_offset()])
def test_round_trips_without_torch(net, no_torch):
    state = net.state_dict()
    assert_same(sf.Network.from_state_dict(state, "tanh", "identity"), net)
    assert any(key.endswith(".bias") for key in state) == net.bias
    assert not any(np.shares_memory(array, net.params) for array in state.values())
    net.save("a.safetensors")
    assert_same(sf.load("a.safetensors"), net)
    assert sf.load("a.safetensors").description() == net.description()


@pytest.mark.parametrize("pattern", ["{}", "module.{}", "model.net.{}", "fc{}", "b2.{}.linear"])
def test_numbers_give_the_order_even_in_sorted_keys(pattern):
    net = network((4,) * 13)
    state = named(net, map(pattern.format, range(1, 13)))
    assert_same(sf.from_state_dict(dict(sorted(state.items())), "tanh", "identity"), net)


def test_unnumbered_layers_follow_their_shapes():
    net = network()
    state = named(net, ["stem", "body", "head"])
    for keys in (state, sorted(state)):
        assert_same(sf.from_state_dict({k: state[k] for k in keys}, "tanh", "identity"), net)


def test_an_order_that_cannot_be_told_is_asked_for():
    net = network((4, 2, 4))
    state = named(net, ["encoder", "decoder"])
    save_file(state, "a.safetensors")
    line = "convert a.safetensors a.npz --activation tanh --output-activation identity"
    assert "--order" in run(line).stderr
    assert "order must list" in run(f"{line} --order encoder").stderr
    assert run(f"{line} --order encoder,decoder").exit_code == 0
    assert_same(sf.load("a.npz"), net)


@pytest.mark.parametrize("bias", ["random", "none"])
def test_the_order_of_keys_is_never_trusted(bias, rng):
    names, net = ["enc", "mid", "dec"], network((4, 4, 4, 4), bias=bias)
    entries = [item for item in named(net, names).items() if item[1].any()]
    for _ in range(20):
        state = dict(entries[i] for i in rng.permutation(len(entries)))
        with pytest.raises(ValueError, match="as `order`"):
            sf.from_state_dict(state, "tanh", "identity")
        assert_same(sf.from_state_dict(state, "tanh", "identity", order=names), net)


def test_a_modules_own_state_dict_tells_its_order(torch):
    names, net = ["enc", "mid", "dec"], network((4, 4, 4, 4))
    model = torch.nn.Sequential()
    for name, layer in zip(names, sf.to_torch(net)[::2], strict=True):
        model.add_module(name, layer)
    assert_same(sf.from_state_dict(model.state_dict(), "tanh", "identity"), net)


def test_a_missing_bias_is_zero():
    net = network()
    state = net.state_dict(tensors=False)
    del state["2.bias"]
    net.biases[1][:] = 0
    assert_same(sf.from_state_dict(state, "tanh", "identity"), net)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"1.running_mean": np.ones(7)}, "'1.running_mean'.*BatchNorm"),
        ({"1.weight": np.ones(7)}, "'1.weight' has shape"),
        ({"0.weight": np.ones((7, 3, 3, 3))}, "'0.weight' has shape"),
        ({"2.weight": np.ones((5, 6))}, "'0' gives 7 values, and '2' takes 6"),
        ({"2.bias": np.ones(4)}, "'2' has 5 outputs, but 4 biases"),
        ({"6.bias": np.ones(2)}, "no weight"),
        ({"4.bias": np.array([0, np.nan])}, r"4.bias\[1\] is nan"),
        ({"optimizer": {}}, "another dict"),
    ],
)
def test_other_state_dicts_are_refused(change, message):
    with pytest.raises(ValueError, match=message):
        sf.from_state_dict(network().state_dict(tensors=False) | change, "tanh", "tanh")


def test_activations_are_never_guessed_or_overruled():
    net = network(activation="relu")
    save_file(named(net, ["fc1", "fc2", "out"]), "foreign.safetensors")
    for given in ({}, {"activation": "relu"}):
        with pytest.raises(ValueError, match="does not record its activations"):
            sf.load("foreign.safetensors", **given)
    assert_same(
        sf.load("foreign.safetensors", activation="relu", output_activation="identity"), net
    )
    net.save("own.safetensors")
    with pytest.raises(ValueError, match="records its activation as relu"):
        sf.load("own.safetensors", activation="tanh")


@pytest.mark.parametrize("length", [0, 5, 40, -4])
def test_a_truncated_file_is_called_damaged(length):
    path = Path("a.safetensors")
    network().save(path)
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(ValueError, match="a.safetensors is damaged"):
        sf.load(path)


def test_convert_both_ways():
    result = sf.descend((1, 4, 2), activation="sine", steps=5, out="run.npz", rng=0)
    assert json.loads(run("convert run.npz a.safetensors --json").stdout)["activation"] == "sine"
    assert "exists" in run("convert a.safetensors run.npz").stderr
    assert sf.load_result("run.npz").nit == 5
    assert run("convert a.safetensors run.npz --force").exit_code == 0
    assert_same(sf.load("run.npz"), result.network)
    assert "must end in" in run("convert run.npz a.pt").stderr


def test_a_run_is_not_saved_where_it_could_not_resume():
    with pytest.raises(ValueError, match="not a training run"):
        sf.descend((1, 4, 2), out="a.safetensors", callback=lambda _: pytest.fail("it trained"))
    with pytest.raises(ValueError, match="not a training run"):
        sf.descend((1, 4, 2), steps=1).save("a.safetensors")


def test_missing_extras_name_the_install_command(no_torch, monkeypatch):
    with pytest.raises(ImportError, match="pip install torch"):
        sf.to_torch(network())
    monkeypatch.setitem(sys.modules, "safetensors.numpy", None)
    network().save("a.npz")
    shown = run("convert a.npz a.safetensors")
    assert shown.exit_code == 2 and shown.stderr.count("\n") == 1
    assert "pip install safetensors" in shown.stderr and not Path("a.safetensors").exists()


@pytest.mark.parametrize("bias", ["random", "none"])
@pytest.mark.parametrize("activation", reference.ACTIVATIONS)
def test_torch_gives_the_same_outputs(torch, activation, bias, rng):
    net, x = network((3, 7, 5, 2), activation, activation, bias), rng.standard_normal((200, 3), "f")
    generator = torch.get_rng_state()
    module = pickle.loads(pickle.dumps(sf.to_torch(net)))
    assert torch.equal(torch.get_rng_state(), generator)
    np.testing.assert_allclose(module(torch.from_numpy(x)).detach(), net(x), atol=1e-5, rtol=0)
    assert all(parameter.requires_grad for parameter in module.parameters())
    assert_same(sf.from_torch(module), net)


def test_a_file_or_state_dict_of_release_0_2_still_loads():
    net = with_offset()
    state = named(net, "024") | {
        name: getattr(net, name) for name in ("input_offset", "output_scale", "output_offset")
    }
    save_file(state, "a.safetensors", {"spacefill": json.dumps(net.description() | {"format": 2})})
    assert_same(sf.load("a.safetensors"), net)
    for prefix in ("", "module.", "0."):
        prefixed = {prefix + key: array for key, array in state.items()}
        assert_same(sf.from_state_dict(prefixed, "tanh", "identity"), net)


def test_a_layer_used_twice_is_read_from_the_metadata(torch):
    from safetensors.torch import save_model

    nn = torch.nn
    twice = nn.Linear(4, 4)
    model = nn.Sequential(twice, nn.Tanh(), nn.Linear(4, 4), nn.Tanh(), twice, nn.Tanh(), twice)
    save_model(model, "a.safetensors")
    net = sf.load("a.safetensors", activation="tanh", output_activation="identity")
    x = torch.randn(20, 4)
    np.testing.assert_allclose(net(x.numpy()), model(x).detach(), atol=1e-5, rtol=0)


def test_a_shared_weight_that_may_be_a_slice_is_refused(torch):
    from safetensors.torch import save_model

    model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.Linear(4, 2, bias=False))
    model[1].weight = torch.nn.Parameter(model[0].weight[:2])
    save_model(model, "a.safetensors")
    with pytest.raises(ValueError, match="'1.weight' was left out"):
        sf.load("a.safetensors", activation="identity", output_activation="identity")


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "bfloat16"])
def test_torch_models_give_the_same_outputs_here(torch, dtype):
    from safetensors.torch import save_file

    nn = torch.nn
    block = nn.Sequential(nn.Linear(8, 8, bias=False), nn.Dropout(), nn.LeakyReLU())
    model = nn.Sequential(nn.Linear(3, 8), nn.LeakyReLU(), block, nn.Linear(8, 2)).eval()
    model.to(getattr(torch, dtype))
    save_file(model.state_dict(), "a.safetensors")
    given = {"activation": "leaky_relu", "output_activation": "identity"}
    nets = [
        sf.from_torch(model),
        sf.from_state_dict(model.state_dict(), **given),
        sf.load("a.safetensors", **given, order=["0", "2.0", "3"]),
        sf.load("a.safetensors", **given),
    ]
    x = torch.randn(100, 3)
    for net in nets:
        np.testing.assert_allclose(net(x.numpy()), model.float()(x).detach(), atol=1e-5, rtol=0)


def test_a_plain_sequential_loads_our_state_and_our_file(torch):
    from safetensors.torch import load_file

    nn, net = torch.nn, network((3, 7, 2))
    net.save("a.safetensors")
    for state in (net.state_dict(), load_file("a.safetensors")):
        model = nn.Sequential(nn.Linear(3, 7), nn.Tanh(), nn.Linear(7, 2))
        model.load_state_dict(state)
        flat = nn.utils.parameters_to_vector(model.parameters())
        np.testing.assert_array_equal(flat.detach(), net.params)


def test_modules_that_compute_something_else_are_refused(torch):
    nn = torch.nn

    class Residual(nn.Sequential):
        def forward(self, x):
            return x + super().forward(x)

    layer = nn.Linear(2, 2)
    for steps, message in [
        ([layer, nn.BatchNorm1d(2)], "BatchNorm1d 1.*eval"),
        ([layer, nn.BatchNorm1d(2, track_running_stats=False).eval()], "running statistics"),
        ([layer, nn.LayerNorm(2)], "LayerNorm"),
        ([Residual(layer)], "Residual"),
        ([nn.Tanh(), layer], "must follow"),
        ([layer, nn.Tanh(), nn.Tanh()], "must follow"),
        ([], "no linear layer"),
    ]:
        with pytest.raises(ValueError, match=message):
            sf.from_torch(nn.Sequential(*steps))
