"""sf_loss against plain PyTorch, forward and backward. All must agree before any is timed."""

import numpy as np
import torch
from speed import HEADER, LOST, normal, row, rows_of  # noqa: F401 (run.py reads LOST)
from timing import agree, table

from spacefill.torch_modules import sf_loss

# Sets, outputs, targets and dimensions.
CASES = [
    *((1, 1000, 1000, width) for width in (2, 8, 25, 64)),
    *((1, 4000, 5000, width) for width in (2, 64)),
    (16, 300, 200, 8),
    (1024, 20, 1, 8),
]
# Many tiny sets, of sizes that nothing was tuned to: each is log-uniform between these.
LEAST, MOST = (32, 2, 1, 1), (4096, 64, 16, 32)
CASES += (
    np.exp(np.random.default_rng(0).uniform(np.log(LEAST), np.log(MOST), (6, 4)))
    .round()
    .astype(int)
    .tolist()
)
# Beyond this many differences, broadcasting is far behind cdist and fills the memory.
MOST_DIFFERENCES = 10**7


def loss_row(sets, n, m, width):
    outputs = torch.from_numpy(normal(sets, n, width)).squeeze(0).requires_grad_()
    targets = torch.from_numpy(normal(m * sets * width)).view(sets, m, width).squeeze(0)

    def ours():
        return torch.autograd.grad(loss := sf_loss(outputs, targets), outputs)[0], loss.detach()

    def plain(distances):
        loss = distances.min(-1).values.mean()
        return torch.autograd.grad(loss, outputs)[0], loss.detach()

    peers = {"torch.cdist": lambda: plain(torch.cdist(targets, outputs))}
    if sets * n * m * width <= MOST_DIFFERENCES:
        peers["broadcasting"] = lambda: plain(
            (targets.unsqueeze(-2) - outputs.unsqueeze(-3)).norm(dim=-1)
        )
    slopes, loss = ours()
    for name, peer in peers.items():
        their_slopes, their_loss = peer()
        agree(f"the loss by {name}", their_loss, loss.numpy(), 1e-3 * float(loss))
        # cdist expands the square, so its rounding may pick another of two close outputs.
        agree(f"the gradient by {name}", (their_slopes - slopes).norm() / slopes.norm(), 0, 0.1)
    case = f"n = {n:,}, m = {m:,}" + (f", {sets:,} sets" if sets > 1 else "")
    return row(f"{width} dimensions" if width > 1 else "1 dimension", case, ours, peers)


def torch_loss():
    """`sf_loss` and its gradient, for n outputs and m targets."""
    return table(["outputs", *HEADER[1:]], rows_of(loss_row, CASES))


SECTIONS = [torch_loss]
