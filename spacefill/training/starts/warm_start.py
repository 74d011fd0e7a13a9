"""A network whose last layer is fitted to a teacher by least squares, which takes no gradient."""

import numpy as np

from spacefill.model.network import Network
from spacefill.spec.activations import is_bounded
from spacefill.spec.problem import Problem

from .teachers import Teacher, has_spiral, kohonen, spiral

# With this many more rows than unknowns, least squares cannot overfit.
ROWS_PER_UNIT, FEWEST_ROWS = 32, 1024
# The ridge keeps weights small. Large ones that cancel would not survive a mutation or a step.
RIDGE = 1e-5
# The most pieces in a teacher for each output that is drawn, and for each bend that a network can
# make. A map may be finer than the network, which then follows it on average.
SPIRAL_PIECES, MAP_PIECES = (0.6, 1.2), (3.0, 1.0)
# How far a first-layer unit's sum changes across its slice of the input. An unbounded activation
# has no such slice, and gets a fixed weight.
SWING, UNBOUNDED_STEEPNESS = 1.4, 2.0


def warm_start(
    shape: Network, problem: Problem, detail: float, sharpness: float, rng: np.random.Generator
) -> tuple[Network, Teacher]:
    """A teacher, and a network like `shape` that follows it.

    `detail` scales the teacher's number of pieces, and `sharpness` the first layer's weights.
    """
    net = shape.redrawn("smooth", "random", problem, rng)
    _place_first_layer(net, sharpness, rng)
    bends = 2 * net.layers[-2] + sum(weights.size for weights in net.weights[1:-1]) / 3
    if not is_bounded(net.activations[:1]):
        bends /= 3  # It takes about three such units to make one step.
    is_spiral = has_spiral(problem, net.inputs, net.outputs)
    per_output, per_bend = SPIRAL_PIECES if is_spiral else MAP_PIECES
    pieces = min(per_output * problem.n, per_bend * detail * bends * net.inputs**2)
    if is_spiral:
        teacher = spiral(problem, pieces)
    else:
        teacher = kohonen(problem, net.inputs, net.outputs, pieces, rng)
    fit_last_layer(net, teacher, rng)
    return net, teacher


def _place_first_layer(net: Network, sharpness: float, rng: np.random.Generator) -> None:
    """Units switch in turn along equally likely slices of the input, each overlapping the next."""
    weights, biases = net.weights[0], net.biases[0]
    shares = (np.arange(len(biases) + 1) + 0.5) / (len(biases) + 1)
    edges = 0.55 * np.log(shares / (1 - shares))  # Close to the normal quantiles.
    # With two inputs, the slices cross, so each must be about five times as wide.
    steepness = SWING * sharpness * rng.uniform(0.75, 1.25) / np.diff(edges) / net.inputs**2.3
    if not is_bounded(net.activations[:1]):
        steepness[:] = UNBOUNDED_STEEPNESS
    directions = rng.standard_normal(weights.shape)
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    weights[:] = directions * steepness[:, None]
    biases[:] = -steepness * (edges[1:] + edges[:-1]) / 2 * np.sign(directions[:, 0])


def fit_last_layer(net: Network, teacher: Teacher, rng: np.random.Generator) -> None:
    """Fit the last layer of `net` to the teacher by ridge regression, in place."""
    *hidden_weights, weights = net.weights
    *hidden_biases, biases = net.biases
    hidden = Network.from_arrays(hidden_weights, hidden_biases, net.activations[:-1])
    rows = max(ROWS_PER_UNIT * hidden.outputs, FEWEST_ROWS)
    x = rng.standard_normal((rows, net.inputs), np.float32)
    features, wanted = np.column_stack([hidden(x), np.ones(rows)]), teacher(x)
    moments = features.T @ features / rows
    inverse = np.linalg.inv(moments + RIDGE * np.mean(np.diag(moments)) * np.eye(len(moments)))
    weights[:], biases[:] = 0, 0
    for _ in range(3):  # Each round fits what the last activation's curve has left over.
        change = inverse @ (features.T @ (wanted - net(x))) / rows
        weights += change[:-1].T
        biases += change[-1]
