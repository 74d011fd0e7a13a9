"""sf_loss against torch.cdist, forward and backward. Both must agree before either is timed."""

import torch
from speed import HEADER, normal, row
from timing import agree, table

from spacefill.torch_modules import sf_loss

# Sets, outputs, targets and dimensions.
CASES = [
    *((1, 1000, 1000, width) for width in (2, 8, 25, 64)),
    *((1, 4000, 5000, width) for width in (2, 64)),
    (16, 300, 200, 8),
    (1024, 20, 1, 8),
]


def loss_row(sets, n, m, width):
    outputs = torch.from_numpy(normal(sets, n, width)).squeeze(0).requires_grad_()
    targets = torch.from_numpy(normal(m * sets * width)).view(sets, m, width).squeeze(0)

    def ours():
        return torch.autograd.grad(loss := sf_loss(outputs, targets), outputs)[0], loss.detach()

    def cdist():
        loss = torch.cdist(targets, outputs).min(-1).values.mean()
        return torch.autograd.grad(loss, outputs)[0], loss.detach()

    (slopes, loss), (their_slopes, their_loss) = ours(), cdist()
    agree("cdist's loss", their_loss, loss.numpy(), 1e-3 * float(loss))
    # cdist expands the square, so its rounding may pick another of two close outputs.
    agree("cdist's gradient", (their_slopes - slopes).norm() / slopes.norm(), 0, 0.1)
    case = f"n = {n:,}, m = {m:,}" + (f", {sets:,} sets" if sets > 1 else "")
    return row(f"{width} dimensions", case, ours, {"torch.cdist": cdist})


def torch_loss():
    """`sf_loss` and its gradient, for n outputs and m targets."""
    return table(["outputs", *HEADER[1:]], (loss_row(*case) for case in CASES))


SECTIONS = [torch_loss]
