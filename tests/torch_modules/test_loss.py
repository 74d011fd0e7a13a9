"""sf_loss against the whole matrix of distances."""

import pytest

torch = pytest.importorskip("torch")
sf_loss = pytest.importorskip("spacefill.torch_modules").sf_loss


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def naive(outputs, targets, power):
    gaps = outputs.double()[..., None, :, :] - targets.double()[..., None, :]
    return (gaps.square().sum(-1).amin(-1) ** (power / 2)).mean()


@pytest.mark.parametrize("power", [1, 2])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.float16, torch.bfloat16])
@pytest.mark.parametrize(
    "shapes",
    [
        ((70, 3), (45, 3)), ((1, 1), (5, 1)), ((9, 2), (4, 7, 2)), ((4, 9, 2), (7, 2)),
        ((2, 1, 9, 5), (3, 7, 5)), ((1, 1, 9, 2), (7, 2)), ((50, 6, 2), (50, 1, 2)),
        ((7, 1, 6, 2), (6, 3, 2)),
    ],
    ids=str,
)  # fmt: skip
def test_value_and_gradients(shapes, dtype, power):
    given = [torch.randn(shape[::-1]).to(dtype).requires_grad_() for shape in shapes]
    strided = [tensor.permute(*reversed(range(tensor.ndim))) for tensor in given]
    loss, expected = sf_loss(*strided, power), naive(*strided, power)
    torch.testing.assert_close(loss, expected.to(dtype))
    torch.testing.assert_close(*(torch.autograd.grad(value, given) for value in (loss, expected)))


@pytest.mark.parametrize(("scale", "shift"), [(1, 1.7e9), (1e60, 0), (1e-60, 0)])
def test_float64_keeps_its_detail_and_range(scale, shift):
    outputs, targets = scale * torch.randn(2, 200, 2, dtype=torch.float64) + shift
    assert sf_loss(outputs, targets) / naive(outputs, targets, 1) == pytest.approx(1, rel=1e-9)


@pytest.mark.parametrize("power", [1, 2])
def test_a_zero_distance_has_zero_slope(power):
    outputs = torch.randn(40, 3, requires_grad=True)
    loss = sf_loss(outputs, outputs.detach()[:9], power)
    loss.backward()
    assert loss == 0 and not outputs.grad.any()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("value", [torch.nan, torch.inf])
@pytest.mark.parametrize("side", [0, 1])
def test_a_value_that_is_not_finite_gives_nan(side, value, dtype):
    both = torch.randn(2, 3, 40, 2, dtype=dtype)
    both[side, 1, 17, 0] = value
    assert sf_loss(*both).isnan()


@pytest.mark.parametrize(
    ("shapes", "power", "message"),
    [
        (((4, 2), (4, 3)), 1, "equally wide"),
        (((2, 4, 2), (3, 4, 2)), 1, "broadcast"),
        (((4,), (4, 1)), 1, "^outputs"),
        (((4, 2), (0, 2)), 1, "^targets"),
        (((4, 2), (4, 2)), 3, "^power"),
    ],
)
def test_bad_arguments_are_named(shapes, power, message):
    with pytest.raises(ValueError, match=message):
        sf_loss(*map(torch.ones, shapes), power)
