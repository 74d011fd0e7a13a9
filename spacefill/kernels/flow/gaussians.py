"""Normal laws for a row's unknown draws, fitted by regression across an ensemble of particles.

The known cells' outputs are regressed on the unknown cells' draws. If the map is linear, the draws'
law given those cells is then normal, and is found exactly: this is an ensemble Kalman update.

A law is m doubles of its mean, then the lower triangular m x m factor L of its precision L L'.
"""

import math

from spacefill.kernels.runtime.workers import inline, worker
from spacefill.kernels.vector.pointers import Ptr
from spacefill.kernels.vector.simd import LANES, Vec, fma, splat, total


@inline
def law_size(m: int) -> int:
    return m * (m + 1)


@worker
def set_standard(law: Ptr, m: int) -> None:
    for i in range(law_size(m)):
        law[i] = 0.0
    for i in range(m):
        law[m + i * (m + 1)] = 1.0


@worker
def colour(law: Ptr, m: int, z: Ptr) -> None:
    """Turn a tile of N(0, I) draws into draws from the law, in place."""
    factor = law + m
    for i in range(m - 1, -1, -1):
        rest = z[i]
        for k in range(i + 1, m):
            rest = fma(z[k], -factor[k * m + i], rest)
        z[i] = rest * (1 / factor[i * m + i])
    for i in range(m):
        z[i] += law[i]


@worker
def whiten(law: Ptr, m: int, z: Ptr, white: Ptr) -> Vec:
    """Undo `colour`, into `white`. Returns the log of the law's density over that of N(0, I)."""
    factor, squares, determinant = law + m, splat(0.0, 1), 0.0
    for i in range(m):
        white[i] = z[i] - law[i]
    for i in range(m):
        summed = splat(0.0, 1)
        for k in range(i, m):
            summed = fma(white[k], factor[k * m + i], summed)
        white[i] = summed
        squares += (z[i] - summed) * (z[i] + summed)
        determinant += math.log(factor[i * m + i])
    return fma(squares, 0.5, determinant)


@inline
def _dot(a: Ptr, b: Ptr, count: int) -> float:
    even, odd = 0.0, a[count - 1] * b[count - 1] if count % 2 else 0.0
    for i in range(0, count - 1, 2):
        even, odd = even + a[i] * b[i], odd + a[i + 1] * b[i + 1]
    return even + odd


@worker
def _solve_lower(factor: Ptr, side: int, count: int, vector: Ptr) -> None:
    """vector = L^-1 vector, for the first `count` rows of a factor whose rows are `side` apart."""
    for i in range(count):
        vector[i] = (vector[i] - _dot(factor + i * side, vector, i)) / factor[i * side + i]


@worker
def _solve_upper(factor: Ptr, side: int, vector: Ptr) -> None:
    """vector = L'^-1 vector."""
    for i in range(side - 1, -1, -1):
        vector[i] /= factor[i * side + i]
        for k in range(i):
            vector[k] -= factor[i * side + k] * vector[i]


@worker
def _cholesky(matrix: Ptr, side: int) -> None:
    """Replace a lower triangle by its factor."""
    for i in range(side):
        row = matrix + i * side
        _solve_lower(matrix, side, i, row)
        row[i] = math.sqrt(max(row[i] - _dot(row, row, i), 1e-6))


@worker
def _product(a: Ptr, a_step: int, b: Ptr, b_step: int, tiles: int) -> float:
    summed = splat(0.0, 1)
    for t in range(tiles):
        summed = fma(a[t * a_step], b[t * b_step], summed)
    return total(summed)


@inline
def regression_size(m: int, known: int) -> int:
    """In doubles."""
    return (m + 1) ** 2 + known * (m + 2)


@worker
def regress(
    law: Ptr, m: int, white: Ptr, outputs: Ptr, step: int, known: int, tiles: int, fits: Ptr
) -> None:
    """Regress each of `known` outputs on the draws of an ensemble that came from `law`.

    Each tile of `white` has the m whitened draws and then ones, and tiles of `outputs` lie `step`
    apart. Each output gets m + 2 doubles of `fits`: its slopes in the draws themselves, its value
    at a draw of 0, and the variance that is left.
    """
    side, factor, gram = m + 1, law + m, fits + known * (m + 2)
    for i in range(side):
        for k in range(i + 1):
            gram[i * side + k] = _product(white + i, side, white + k, side, tiles)
    _cholesky(gram, side)
    for cell in range(known):
        fit, output = fits + cell * (m + 2), outputs + cell
        for i in range(side):
            fit[i] = _product(white + i, side, output, step, tiles)
        _solve_lower(gram, side, side, fit)
        left = _product(output, step, output, step, tiles) - _dot(fit, fit, side)
        fit[side] = max(left, 0.0) / (tiles * LANES - side)
        _solve_upper(gram, side, fit)
        for i in range(m - 1, -1, -1):
            fit[i] = _dot(factor + i * m, fit, i + 1)
        fit[m] -= _dot(fit, law, m)


@worker
def condition(fits: Ptr, known: int, m: int, focus: float, law: Ptr) -> float:
    """Fill `law` with that of the draws given outputs that are N(0, 1), by the fits.

    A `focus` adds so much precision about the point that is the law's mean on entry. Returns the
    log of the mean of exp(-|outputs|^2 / 2) under N(0, I), if there is no focus.
    """
    precision, log_mean = law + m, 0.0
    for i in range(m):
        law[i] *= focus
        for k in range(m):
            precision[i * m + k] = 1 + focus if i == k else 0.0
    for cell in range(known):
        fit = fits + cell * (m + 2)
        weight = 1 / (1 + fit[m + 1])
        log_mean += (math.log(weight) - weight * fit[m] ** 2) / 2
        for i in range(m):
            law[i] -= weight * fit[m] * fit[i]
            row, scaled = precision + i * m, weight * fit[i]
            for k in range(i + 1):
                row[k] += scaled * fit[k]
    _cholesky(precision, m)
    _solve_lower(precision, m, m, law)
    for i in range(m):
        log_mean += law[i] ** 2 / 2 - math.log(precision[i * m + i])
    _solve_upper(precision, m, law)
    return log_mean
