"""The mean of the distances that `nearest_in_sets` found, and its gradient."""

import numpy as np

from spacefill.kernels.runtime.jit import Floats, Ints, OutSets, Sets, serial_kernel
from spacefill.kernels.vector.pointers import scalars


@serial_kernel
def mean_distance(squared: Floats, power: int) -> float:
    """The mean of the distances to the power 1 or 2, from their squares."""
    total = 0.0
    for value in squared:
        total += np.sqrt(value) if power == 1 else value
    return total / len(squared)


@serial_kernel
def add_distance_gradient(
    power: int, scale: float, of_targets: bool, gradient: OutSets,
    points: Sets, point_sets: Ints, targets: Sets, target_sets: Ints, squared: Floats, index: Ints,
) -> None:  # fmt: skip
    """Add `scale` times the gradient of `mean_distance`, for the points or else for the targets.

    The last six arguments are as `nearest_in_sets` left them. A zero distance adds nothing.
    """
    (_, n, width), m = points.shape, targets.shape[1]
    weight = np.float32((-scale if of_targets else scale) * power / len(squared))
    for pair in range(len(point_sets)):
        for row in range(m):
            at = pair * m + row
            if squared[at] == 0:
                continue
            factor = weight / np.sqrt(squared[at]) if power == 1 else weight
            if np.isnan(squared[at]):
                factor = squared[at]
            own = (point_sets[pair] * n + index[at]) * width
            wanted = (target_sets[pair] * m + row) * width
            point, target = scalars(points) + own, scalars(targets) + wanted
            out = scalars(gradient) + (wanted if of_targets else own)
            for k in range(width):
                out[k] += factor * (point[k] - target[k])
