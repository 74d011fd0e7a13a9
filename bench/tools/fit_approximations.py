"""Fit the polynomials behind tanh, sine, log, exp and the normal law, and print them.

The constants in kernels/vector/elementary.py and kernels/mlp/gates.py come from this script.
Coefficients are printed from the highest power down.
"""

import numpy as np
from scipy.special import erfcinv, log_ndtr, ndtr


def minimax(x, y, weight, top, bottom=0):
    """P(x) / Q(x) close to y in the weighted maximum norm, by Lawson's reweighting."""
    emphasis, denominator = np.ones_like(x), np.ones_like(x)
    basis = np.hstack([np.vander(x, top + 1), -y[:, None] * np.vander(x, bottom + 1)[:, :-1]])
    norms = np.abs(basis).max(axis=0)
    for _ in range(400):
        rows = np.sqrt(emphasis) * weight / denominator
        solution = np.linalg.lstsq(basis / norms * rows[:, None], y * rows, rcond=None)[0] / norms
        p, q = solution[: top + 1], np.append(solution[top + 1 :], 1.0)
        denominator = np.polyval(q, x)
        error = np.abs(np.polyval(p, x) / denominator - y) * weight
        emphasis *= error / error.max() + 1e-3
        emphasis /= emphasis.max()
    return p, q, error.max()


def show(name, p, q, error):
    print(f"{name}: error {error:.1e}")
    for coefficients in (p, q) if len(q) > 1 else (p,):
        print("   ", tuple(float(f"{c:.9g}") for c in coefficients))


def main():
    x = np.linspace(1e-4, 8, 4000)
    show("tanh(x) / x in x^2", *minimax(x * x, np.tanh(x) / x, x / np.tanh(x), 3, 4))
    x = np.linspace(1e-4, np.pi / 2 + 0.02, 2000)
    show("sin(x) / x in x^2", *minimax(x * x, np.sin(x) / x, x / np.sin(x), 4))
    x = np.linspace(0.5**0.5 - 1, 2**0.5 - 1, 2000)
    show("log(1 + x) / x", *minimax(x, np.log1p(x) / x, np.abs(x) + 0.05, 7))
    tail = np.concatenate([np.geomspace(2.0**-32, 0.1, 3000), np.linspace(0.1, 1 - 1e-6, 1000)])
    depth = -np.log(tail * (2 - tail))
    ratio = 2**0.5 * erfcinv(tail) / (1 - tail)
    show("quantile / (1 - tail) in depth", *minimax(depth, ratio, 1 / ratio, 5, 5))
    x = np.linspace(-0.35, 0.35, 2000)
    show("exp(x)", *minimax(x, np.exp(x), np.exp(-x), 5))
    x = np.linspace(1e-4, 6.5, 4000)
    ratio, weight = (log_ndtr(x) - log_ndtr(-x)) / x, ndtr(x) * ndtr(-x) * x * (1 + x) ** 2
    show("logit(Phi(x)) / x in x^2", *minimax(x * x, ratio, weight, 6))


if __name__ == "__main__":
    main()
