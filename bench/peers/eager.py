"""The same jobs in PyTorch and NumPy: float32, in place where possible, and in blocks."""

import math

import numpy as np
import torch
from pykdtree.kdtree import KDTree
from scipy.spatial import cKDTree
from scipy.special import ndtri

TORCH = {"tanh": torch.tanh, "sine": torch.sin, "relu": torch.relu, "identity": lambda x: x}
NUMPY = {
    "tanh": lambda x: np.tanh(x, out=x),
    "sine": lambda x: np.sin(x, out=x),
    "relu": lambda x: np.maximum(x, 0, out=x),
    "identity": lambda x: x,
}


def _names(net):
    return [net.activation] * (len(net.layers) - 2) + [net.output_activation]


def _tensors(net, learn=False):
    pairs = zip(net.weights, net.biases, strict=True)
    return [tuple(torch.tensor(a, requires_grad=learn) for a in pair) for pair in pairs]


def torch_apply(net, layers, x):
    for (w, b), name in zip(layers, _names(net), strict=True):
        x = TORCH[name](torch.nn.functional.linear(x, w, b))
    return x


def numpy_apply(net, x):
    for w, b, name in zip(net.weights, net.biases, _names(net), strict=True):
        x = x * w.T if w.shape[1] == 1 else x @ w.T
        x += b
        x = NUMPY[name](x)
    return x


def _blocks(x, size):
    return (x[start : start + size] for start in range(0, len(x), size))


def forward(net, x):
    layers, tensor = _tensors(net), torch.from_numpy(x)
    if len(x) <= 8192:
        return {
            "PyTorch": lambda: torch_apply(net, layers, tensor),
            "NumPy": lambda: numpy_apply(net, x),
        }
    return {
        "PyTorch": lambda: torch.cat([torch_apply(net, layers, b) for b in _blocks(tensor, 8192)]),
        "NumPy": lambda: np.concatenate([numpy_apply(net, b) for b in _blocks(x, 8192)]),
    }


def fresh(net, n, count):
    layers, rng = _tensors(net), np.random.Generator(np.random.SFC64(0))

    def in_torch(size):
        z = torch_apply(net, layers, torch.randn(size * n, net.inputs)).view(size, n, -1)
        z -= torch.randn(size, 1, net.outputs).mul_(0.3).clamp_(-1, 1)
        return z.square_().sum(2).amin(1).mean().item()

    def in_numpy(size):
        z = numpy_apply(net, rng.standard_normal((size * n, net.inputs), np.float32))
        z = z.reshape(size, n, -1)
        z -= np.clip(0.3 * rng.standard_normal((size, 1, net.outputs), np.float32), -1, 1)
        return np.einsum("ijk,ijk->ij", z, z).min(1).mean()

    def variant(block, k):
        return lambda: np.mean([block(count // k) for _ in range(k)])

    blocks = {"PyTorch": in_torch, "NumPy": in_numpy}
    return {f"{name}/{k}": variant(b, k) for name, b in blocks.items() for k in (2, 16)}


def _torch_sf(z, y):
    """Mean least squared distance over the last two axes, by one batched product."""
    scores = torch.baddbmm(z.square().sum(2)[:, None], y, z.transpose(1, 2), alpha=-2)
    return (scores.amin(2) + y.square().sum(2)).mean(1)


def shared(net, n, sets, m):
    layers = _tensors(net)

    def block(size):
        z = torch_apply(net, layers, torch.randn(size, n, net.inputs))
        return _torch_sf(z, torch.randn(size, m, net.outputs).mul_(0.3).clamp_(-1, 1)).mean().item()

    return {
        f"PyTorch/{k}": lambda k=k: np.mean([block(sets // k) for _ in range(k)]) for k in (1, 8)
    }


def fitness(net, population, x, y):
    places = net.split(np.arange(len(net.params)))
    population, x, y = (torch.from_numpy(a) for a in (population, x, y))

    def block(flat):
        z = x.flatten(0, 1).expand(len(flat), -1, -1)
        for (w, b), name in zip(places, _names(net), strict=True):
            weights = flat[:, w.flat[0] : b[0]].view(-1, *w.shape)
            z = TORCH[name](torch.baddbmm(flat[:, None, b[0] : b[-1] + 1], z, weights.mT))
        z = z.view(len(flat), *x.shape[:2], -1)
        return sum(_torch_sf(z[:, k], y[k].expand(len(flat), -1, -1)) for k in range(len(x))) / len(
            x
        )

    return {"PyTorch": lambda: torch.cat([block(b) for b in _blocks(population, 32)])}


def epochs(net, x, y, rate, count):
    x, y = torch.from_numpy(x), torch.from_numpy(y)

    def run():
        layers = _tensors(net, learn=True)
        flat = [tensor for pair in layers for tensor in pair]
        for _ in range(count):
            loss = torch.nn.functional.mse_loss(torch_apply(net, layers, x), y, reduction="sum")
            slopes = torch.autograd.grad(loss, flat)
            with torch.no_grad():
                torch._foreach_add_(flat, slopes, alpha=-rate / 2 / len(x))
        return torch.cat([tensor.detach().ravel() for tensor in flat])

    return {"PyTorch": run}


def nearest(points, targets):
    """Each variant returns the index of each target's nearest point."""

    def by_blas(size):
        # A column of ones folds the points' norms into the product.
        left = np.column_stack([targets, np.ones(len(targets), np.float32)])
        right = np.vstack([-2 * points.T, np.einsum("ij,ij->i", points, points)])
        return np.concatenate([(block @ right).argmin(1) for block in _blocks(left, size)])

    return {
        "BLAS/whole": lambda: by_blas(min(len(targets), 2**26 // len(points))),
        "BLAS/blocks": lambda: by_blas(max(16, 2**18 // len(points))),
        "cKDTree/all": lambda: cKDTree(points).query(targets, workers=-1)[1],
        "pykdtree/all": lambda: KDTree(points).query(targets)[1],
    }


def gaussianize(net, rows, steps, batch, parts, rate):
    """Sliced Wasserstein with a nearest-neighbour KL, on whitened rows. Returns the map."""
    layers, rows = _tensors(net, learn=True), torch.tensor(rows, dtype=torch.float32)
    adam = torch.optim.Adam([t for pair in layers for t in pair], rate, (0.9, 0.99), fused=True)
    quantiles = torch.tensor(ndtri((np.arange(batch) + 0.5) / batch), dtype=torch.float32)
    for step in range(steps):
        shape = min((step + 1) / 50, 1) * (1 + math.cos(math.pi * step / steps)) / 2
        adam.param_groups[0]["lr"] = rate * shape
        z = torch_apply(net, layers, rows[torch.randperm(len(rows))[: parts * batch]]).view(
            parts, batch, -1
        )
        directions = torch.nn.functional.normalize(torch.randn(parts, 32, net.outputs), dim=2)
        sliced = ((directions @ z.mT).sort(2).values - quantiles).square().mean()
        with torch.no_grad():
            scores = torch.baddbmm(z.square().sum(2)[:, None], z, z.mT, alpha=-2)
            scores.diagonal(dim1=1, dim2=2).fill_(math.inf)
            neighbours = torch.from_numpy(scores.numpy().argmin(2))[..., None].expand_as(z)
        gaps = (z - z.gather(1, neighbours)).square().sum(2)
        loss = sliced + 0.05 * (z.square().mean() - (gaps + 1e-4).log().mean()) / 2
        adam.zero_grad()
        loss.backward()
        adam.step()
    return lambda x: torch_apply(net, layers, torch.tensor(x, dtype=torch.float32)).detach().numpy()
