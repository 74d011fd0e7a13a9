"""from_torch gives the network that a module computes, or refuses."""

import numpy as np
import pytest

import spacefill as sf

torch = pytest.importorskip("torch")
prune = pytest.importorskip("torch.nn.utils.prune")
nn = torch.nn

WRAPPERS = {
    "weight_norm": nn.utils.weight_norm,
    "spectral_norm": nn.utils.spectral_norm,
    "prune": lambda layer: prune.random_unstructured(layer, "weight", 0.4),
    "prune bias": lambda layer: prune.random_unstructured(layer, "bias", 0.4),
    "parametrized weight_norm": nn.utils.parametrizations.weight_norm,
    "parametrized spectral_norm": nn.utils.parametrizations.spectral_norm,
    "orthogonal": nn.utils.parametrizations.orthogonal,
}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def mlp(wrap=lambda layer: layer):
    return nn.Sequential(wrap(nn.Linear(3, 8)), nn.Tanh(), wrap(nn.Linear(8, 2)))


def assert_agrees(net, module):
    x = 2 * torch.randn(200, 3)
    np.testing.assert_allclose(net(x.numpy()), module.eval()(x).detach(), atol=2e-5, rtol=1e-5)


def norm(width, **options):
    layer = nn.BatchNorm1d(width, **options)
    for tensor in (layer.running_mean, layer.running_var, *layer.parameters()):
        tensor.data.uniform_(0.5, 2)
    return layer


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("name", WRAPPERS)
def test_weights_are_those_of_the_next_call_and_nothing_is_disturbed(name):
    module = mlp(WRAPPERS[name])
    module.load_state_dict(mlp(WRAPPERS[name]).state_dict())
    before = {key: value.clone() for key, value in module.state_dict().items()}
    generator = torch.get_rng_state()
    net = sf.from_torch(module)
    assert torch.equal(torch.get_rng_state(), generator) and module.training
    torch.testing.assert_close(dict(module.state_dict()), before, rtol=0, atol=0)
    assert_agrees(net, module)


def test_batch_norm_is_folded_wherever_it_stands():
    module = nn.Sequential(
        norm(3), nn.Linear(3, 8, bias=False), norm(8), nn.GELU(), norm(8, affine=False), norm(8),
        nn.Linear(8, 5), nn.LeakyReLU(0.2), nn.Dropout(), nn.Linear(5, 2), nn.Sigmoid(), norm(2),
    ).eval()  # fmt: skip
    net = sf.from_torch(module)
    assert (net.layers, net.activations) == ((3, 8, 5, 2), ("gelu", "leaky_relu:0.2", "sigmoid"))
    assert_agrees(net, module)


@pytest.mark.parametrize("place", [lambda m: m, lambda m: m[1], lambda m: m[2]])
@pytest.mark.parametrize("register", ["register_forward_hook", "register_forward_pre_hook"])
def test_hooks_are_refused(place, register):
    module = mlp()
    with (
        getattr(place(module), register)(lambda *given: None),
        pytest.raises(ValueError, match="forward hook"),
    ):
        sf.from_torch(module)
    assert_agrees(sf.from_torch(module), module)


@pytest.mark.parametrize("kind", ["forward_hook", "forward_pre_hook"])
def test_global_hooks_are_refused(kind):
    with (
        getattr(nn.modules.module, f"register_module_{kind}")(lambda *given: None),
        pytest.raises(ValueError, match="global forward hook"),
    ):
        sf.from_torch(mlp())


def test_replaced_calls_are_refused():
    class Doubled(nn.Linear):
        def __call__(self, x):
            return 2 * super().__call__(x)

    with pytest.raises(ValueError, match="Doubled.*__call__"):
        sf.from_torch(Doubled(2, 2))
    module = mlp()
    module[1].forward = torch.relu
    with pytest.raises(ValueError, match="Tanh 1.*replaced"):
        sf.from_torch(module)


def test_weights_that_change_from_call_to_call_are_refused():
    class Noisy(nn.Module):
        def forward(self, weight):
            return weight + 0.01 * torch.randn_like(weight)

    layer = nn.utils.parametrize.register_parametrization(nn.Linear(3, 2), "weight", Noisy())
    with pytest.raises(ValueError, match="differ by"):
        sf.from_torch(layer)


@pytest.mark.parametrize("activation", ["sine", "tanh", "relu"])
def test_a_deep_steep_network_is_not_mistaken_for_a_wrong_one(activation):
    net = sf.Network.random((1, *[32] * 12, 2), activation, init="normal", bias="random", rng=0)
    np.testing.assert_array_equal(sf.from_torch(sf.to_torch(net)).params, net.params)
