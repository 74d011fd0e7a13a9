"""Fitting a network's last layer by linear least squares, which takes no gradient."""

import numpy as np

from spacefill.kernels.search.sets import nearest_in_sets
from spacefill.model.network import Network
from spacefill.parallel.executors import serial_blas
from spacefill.spec.problem import Problem

from .teachers import Teacher, draw_targets

ROWS_PER_UNIT, FEWEST_ROWS = 32, 1024
# Keeps weights small, since large ones that cancel would not survive a mutation or a step.
RIDGE = 1e-5
# Lloyd's rounds spend about this many multiply-adds, within these limits.
LLOYD_WORK, FEWEST_ROUNDS, MOST_ROUNDS, LLOYD_MOMENTUM = 5e9, 5, 100, 0.7


def _rows(net: Network) -> int:
    return max(ROWS_PER_UNIT * net.layers[-2], FEWEST_ROWS)


def _rounds(net: Network) -> int:
    affordable = LLOYD_WORK / (3 * _rows(net) * len(net.params))
    return int(min(max(affordable, FEWEST_ROUNDS), MOST_ROUNDS))


def fitting_work(net: Network) -> float:
    """About the multiply-adds that it takes to follow a teacher and then to settle."""
    return _rows(net) * ((10.0 + 3 * _rounds(net)) * len(net.params) + 2 * net.layers[-2] ** 2)


class LastLayer:
    """Changes `net` in place. BLAS runs on one thread, as its rounding may depend on the count."""

    def __init__(self, net: Network, rng: np.random.Generator) -> None:
        self.net, self.rng = net, rng
        self.rows = _rows(net)
        *weights, self.weights = net.weights
        *biases, self.biases = net.biases
        hidden = Network.from_arrays(weights, biases)
        self.hidden = Network(hidden.layers, hidden.params, net.activations[:-1])
        self.x = rng.standard_normal((self.rows, net.inputs), np.float32)
        features = self._features(self.x)
        with serial_blas():
            moments = features.T @ features / self.rows
            ridge = RIDGE * np.trace(moments) * np.eye(len(moments)) / len(moments)
            self.inverse = np.linalg.inv(moments + ridge)

    def _features(self, x: np.ndarray) -> np.ndarray:
        return np.column_stack([self.hidden(x), np.ones(len(x))])

    def _correction(self, x: np.ndarray, errors: np.ndarray) -> np.ndarray:
        """What would remove most of `errors`, if the last activation's slope were 1."""
        with serial_blas():
            return self.inverse @ (self._features(x).T @ errors) / len(x)

    def _add(self, change: np.ndarray) -> None:
        self.weights += change[:-1].T
        self.biases += change[-1]

    def follow(self, teacher: Teacher) -> None:
        wanted = teacher(self.x)
        self.weights[:], self.biases[:] = 0, 0
        for _ in range(3):
            self._add(self._correction(self.x, wanted - self.net(self.x)))

    def settle(self, problem: Problem, effort: float) -> None:
        """Lloyd's rounds, as in k-means: each output moves toward the targets that it serves."""
        net, n, velocity = self.net, problem.n, np.zeros(1)
        m = min(2 * n + 32, 4 * self.rows)
        sets = np.arange(-(-2 * self.rows // m))
        squared, index = np.empty(len(sets) * m, np.float32), np.empty(len(sets) * m, np.int64)
        rounds = round(effort * _rounds(net))
        for left in range(rounds, 0, -1):
            x = self.rng.standard_normal((len(sets) * n, net.inputs), np.float32)
            z, y = net(x), draw_targets(problem, len(index), net.outputs, self.rng)
            if not np.abs(z).max() < 1e6 * np.abs(y).max():  # The rounds have gone astray.
                return
            in_sets = z.reshape(len(sets), n, -1), sets, y.reshape(len(sets), m, -1), sets
            nearest_in_sets(*in_sets, squared, index)
            winners = index + n * sets.repeat(m)
            velocity = LLOYD_MOMENTUM * velocity + self._correction(x[winners], y - z[winners])
            self._add(velocity * min(2 * left / rounds, 1))
