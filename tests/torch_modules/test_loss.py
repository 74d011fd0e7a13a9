"""sf_loss against the whole matrix of distances."""

import functools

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
        ((7, 1, 6, 2), (6, 3, 2)), ((2, 150, 4), (2, 100, 4)),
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


@pytest.mark.parametrize("batch", [(), (3,)])
def test_float64_keeps_its_detail_in_clusters_far_apart(batch):
    outputs, targets = torch.randn(2, *batch, 200, 2, dtype=torch.float64)
    for rows in (outputs, targets):
        rows[..., ::2, 0] += 1.7e9
    torch.testing.assert_close(sf_loss(outputs, targets), naive(outputs, targets, 1))


func, forward_ad = torch.func, torch.autograd.forward_ad
TRANSFORMS = {
    "grad": lambda f: func.grad(f, (0, 1)),
    "jacrev": lambda f: func.jacrev(f, (0, 1)),
    "jacfwd": lambda f: func.jacfwd(f, (0, 1)),
    "hessian": func.hessian,
    "vmap": func.vmap,
    "vmap of outputs": lambda f: func.vmap(f, (0, None)),
    "vmap of targets": lambda f: func.vmap(f, (None, 1)),
    "vmap of rows": lambda f: func.vmap(f, (2, None)),
    "vmap twice": lambda f: func.vmap(func.vmap(f), (None, 0)),
    "vmap of grad": lambda f: func.vmap(func.grad(f)),
    "grad of a weight": lambda f: lambda *xs: func.grad(lambda w: w * f(*xs))(torch.ones(())),
}


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("name", TRANSFORMS)
def test_function_transforms(name):
    given, transform = (torch.randn(3, 3, 5, 2), torch.randn(3, 3, 4, 2)), TRANSFORMS[name]
    expected = transform(lambda *pair: naive(*pair, 1).float())(*given)
    torch.testing.assert_close(transform(sf_loss)(*given), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_under_vmap_nan_stays_in_its_own_sample(dtype):
    outputs, targets = torch.randn(2, 40, 6, 2, dtype=dtype)
    outputs[1, 3, 0] = torch.nan
    expected = func.vmap(naive, (0, 0, None))(outputs, targets, 1).to(dtype)
    torch.testing.assert_close(func.vmap(sf_loss)(outputs, targets), expected, equal_nan=True)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "error::torch.jit.TracerWarning")
@pytest.mark.parametrize("how", ["trace", "compile"])
def test_a_captured_loss_searches_again_in_sets_of_any_size(how):
    if how == "trace":
        captured = torch.jit.trace(sf_loss, (torch.randn(2, 9, 3), torch.randn(2, 4, 3)))
    else:
        captured = torch.compile(sf_loss, backend="aot_eager", fullgraph=True, dynamic=True)
    for sets, n, m in ((2, 9, 4), (5, 11, 7)):
        given = [torch.randn(sets, rows, 3, requires_grad=True) for rows in (n, m)]
        loss, expected = captured(*given), naive(*given, 1).float()
        torch.testing.assert_close(loss, expected)
        torch.testing.assert_close(*(torch.autograd.grad(each, given) for each in (loss, expected)))


def derivatives(function, *given):
    """A scaled gradient twice, a batch of gradients, a second derivative and a forward one."""
    loss, grad = function(*given), functools.partial(torch.autograd.grad, retain_graph=True)
    found = [grad(-3 * loss, given), grad(loss, given)]
    found.append(grad(function(*given), given, torch.tensor([2.0, 5]), is_grads_batched=True))
    slopes = grad(function(*given), given, create_graph=True)
    found.append(grad(slopes[0].pow(3).sum(), given))
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(given[0], given[0].cos())
        return [*found, forward_ad.unpack_dual(function(dual, given[1])).tangent]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("power", [1, 2])
def test_every_kind_of_derivative(power):
    given = [torch.randn(3, rows, 2, requires_grad=True) for rows in (5, 4)]
    expected = derivatives(lambda a, b: naive(a, b + a[:, 1:], power).float(), *given)
    found = derivatives(lambda a, b: sf_loss(a, b + a[:, 1:], power), *given)
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("power", [1, 2])
def test_a_zero_distance_has_zero_slope(power):
    outputs = torch.randn(40, 3, requires_grad=True)
    loss = sf_loss(outputs, outputs.detach()[:9], power)
    loss.backward()
    assert loss == 0 and not outputs.grad.any()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("hessian", ["backward twice", "forward over backward"])
def test_a_zero_distance_adds_no_curvature(hessian, dtype):
    output, targets = (torch.tensor(rows, dtype=dtype) for rows in ([[0, 0]], [[0, 0], [3, 4]]))
    loss = functools.partial(sf_loss, targets=targets)
    if hessian == "backward twice":
        found = torch.autograd.functional.hessian(loss, output)
    else:
        found = func.hessian(loss)(output)
    # The other target, at distance 5 in the direction u, gives (I - u u') / 5 to a mean of two.
    expected = torch.tensor([[0.64, -0.48], [-0.48, 0.36]], dtype=dtype) / 10
    torch.testing.assert_close(found.reshape(2, 2), expected)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("value", [torch.nan, torch.inf])
@pytest.mark.parametrize("side", [0, 1])
def test_a_value_that_is_not_finite_gives_nan(side, value, dtype):
    both = torch.randn(2, 3, 40, 2, dtype=dtype)
    both[side, 1, 17, 0] = value
    for power in (1, 2):
        loss = sf_loss(*both.requires_grad_(), power)
        assert loss.isnan() and torch.autograd.grad(loss, both)[0].isnan().any()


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
