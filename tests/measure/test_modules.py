"""PyTorch modules as generators."""

import pytest

import spacefill as sf

torch = pytest.importorskip("torch")
nn = torch.nn


@pytest.mark.parametrize(
    ("dtype", "rel"), [("float32", 1e-5), ("float64", 1e-5), ("bfloat16", 0.03)]
)
def test_a_module_scores_as_the_same_network_does(dtype, rel):
    net = sf.Network.random((2, 8, 3), rng=0)
    module = sf.to_torch(net).to(getattr(torch, dtype))
    common = {"problem": sf.Problem(n=20), "n_targets": 1024, "rng": 0}
    expected = sf.sf_curve(net, **common).value
    assert sf.sf_curve(module, inputs=2, **common).value == pytest.approx(expected, rel=rel)
    value = sf.estimate_sf(module.forward, inputs=2, **common).value
    assert value == pytest.approx(expected[-1], rel=rel)


def test_a_module_is_scored_in_eval_mode_without_gradients_and_left_as_it_was():
    module = nn.Sequential(nn.Linear(2, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(8, 2))
    module[3].eval()
    seen = set()
    module[2].register_forward_hook(lambda own, _, out: seen.add((own.training, out.requires_grad)))
    sf.estimate_sf(module, inputs=2, n_targets=64)
    with pytest.raises(RuntimeError, match="shapes"):
        sf.estimate_sf(module, inputs=3)
    assert seen == {(False, False)} and module[1].num_batches_tracked == 0
    assert [each.training for each in module.modules()] == [True, True, True, True, False]


def test_a_function_may_return_tensors_of_any_shape():
    gain = torch.tensor(0.3, requires_grad=True)
    common = {"inputs": 4, "n_targets": 64, "rng": 0}
    images = sf.estimate_sf(lambda x: gain * torch.from_numpy(x).view(-1, 1, 2, 2), **common)
    assert images.value == pytest.approx(sf.estimate_sf(lambda x: 0.3 * x, **common).value)


def exported(module, x, **limits):
    batch = [{0: torch.export.Dim("rows", **limits)}] if limits else None
    return torch.export.export(module, (x,), dynamic_shapes=batch)


CAPTURES = {
    "exported program": exported,
    "exported for 50 rows": lambda *given: exported(*given).module(),
    "exported for any batch": lambda *given: exported(*given, min=1).module(),
    "exported for 10 to 99 rows": lambda *given: exported(*given, min=10, max=99).module(),
    "exported inside a model": lambda *given: nn.Sequential(exported(*given, min=1).module()),
    "traced and frozen": lambda *given: torch.jit.freeze(torch.jit.trace(*given)),
    "scripted and frozen": lambda module, x: torch.jit.freeze(torch.jit.script(module)),
}


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("name", CAPTURES)
def test_a_captured_module_scores_as_the_module_does(name):
    module = nn.Sequential(nn.Linear(2, 8), nn.BatchNorm1d(8), nn.Linear(8, 2)).double().eval()
    captured = CAPTURES[name](module, torch.randn(50, 2).double())
    common = {"problem": sf.Problem(n=21), "inputs": 2, "n_targets": 64, "rng": 0}
    expected = sf.estimate_sf(module, **common).value
    assert sf.estimate_sf(captured, **common).value == pytest.approx(expected, rel=1e-5)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize("capture", [exported, torch.jit.trace])
@pytest.mark.parametrize("layer", [nn.BatchNorm1d(2), nn.Dropout()], ids=["norm", "dropout"])
def test_a_module_captured_in_training_mode_is_refused(capture, layer):
    captured = capture(nn.Sequential(nn.Linear(2, 2), layer), torch.randn(50, 2))
    with pytest.raises(ValueError, match="training mode"):
        sf.estimate_sf(captured, inputs=2)
