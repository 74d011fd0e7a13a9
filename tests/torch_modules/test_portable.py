"""The functions that ONNX lacks, against SciPy and NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

torch = pytest.importorskip("torch")
portable = pytest.importorskip("spacefill.torch_modules.portable")


def test_the_normal_distribution_in_both_tails():
    x = np.linspace(-37, 8, 4501)
    p = special.ndtr(x)
    assert_allclose(portable.normal_cdf(torch.from_numpy(x)), p, rtol=1e-10)
    assert_allclose(portable.normal_quantile(torch.from_numpy(p)), special.ndtri(p), atol=5e-9)
    assert portable.normal_quantile(torch.tensor([0.0, 1.0]).double()).isfinite().all()


def test_asinh_at_any_size():
    x = np.outer([-1, 0, 1], np.geomspace(1e-300, 1e300, 601))
    assert_allclose(portable.asinh(torch.from_numpy(x)), np.arcsinh(x), rtol=1e-15, atol=1e-15)


@pytest.mark.parametrize(
    ("name", "centre"), [("normal_cdf", 0), ("normal_quantile", 0.5), ("asinh", 0)]
)
def test_slopes_hold_where_the_halves_meet(name, centre):
    x = centre + torch.tensor([-0.4, 0, 0.4], dtype=torch.float64)
    assert torch.autograd.gradcheck(getattr(portable, name), x.requires_grad_(), eps=1e-4)


@pytest.mark.parametrize("sizes", [[2], [3], [16], [17], [18], [2, 33, 5]], ids=str)
def test_pieces_are_those_of_searchsorted(sizes, rng):
    columns = [np.sort(rng.integers(0, 20, size)).astype(float) for size in sizes]
    starts, x = np.cumsum([0, *sizes]), np.tile(np.arange(-1, 21, 0.5), (len(sizes), 1))
    expected = [
        start + np.searchsorted(knots[1:-1], values, "right")
        for start, knots, values in zip(starts, columns, x, strict=False)
    ]
    given = np.concatenate(columns), starts[:-1], starts[1:] - 1, x.T
    assert_array_equal(portable.find_pieces(*map(torch.from_numpy, given)).T, expected)
