"""Losses that are not SF: four control tasks and a regression, each as `f(specimens, seed)`.

A control task's loss is a mean cost over a few episodes, whose first states come from the seed.
Each network is tanh throughout, and its one output is a force from -1 to 1.
"""

import math

import numpy as np
from numba import njit, prange

import spacefill as sf
from spacefill.kernels.serial import forward

EPISODES = 3


@njit
def _act(params, net, seen, force):
    forward(params, net, seen, force)
    return force[0, 0]


@njit
def pendulum(params, net, seen, force, noise):
    """Swing a weak pendulum up and hold it there, for 10 s."""
    angle, speed, cost = math.pi * noise[0], noise[1], 0.0
    for _ in range(200):
        seen[0, 0], seen[0, 1], seen[0, 2] = math.cos(angle), math.sin(angle), speed / 4
        torque = 2 * _act(params, net, seen, force)
        upright = (angle + math.pi) % (2 * math.pi) - math.pi
        cost += upright**2 + 0.1 * speed**2 + 0.001 * torque**2
        speed = min(max(speed + 0.05 * (15 * seen[0, 1] + 3 * torque), -8), 8)
        angle += 0.05 * speed
    return cost


@njit
def cart_pole(params, net, seen, force, noise):
    """Swing a hanging pole up by pushing its cart, and stay near the middle."""
    x, speed, angle, spin, cost = 0.2 * noise[0], 0.0, math.pi + 0.2 * noise[1], 0.0, 0.0
    for _ in range(250):
        cos, sin = math.cos(angle), math.sin(angle)
        seen[0, 0], seen[0, 1], seen[0, 2], seen[0, 3], seen[0, 4] = x, speed, cos, sin, spin / 4
        push = (10 * _act(params, net, seen, force) + 0.05 * spin**2 * sin) / 1.1
        turn = (9.8 * sin - cos * push) / (0.5 * (4 / 3 - 0.1 * cos**2 / 1.1))
        speed += 0.02 * (push - 0.05 * turn * cos / 1.1)
        spin += 0.02 * turn
        x, angle = x + 0.02 * speed, angle + 0.02 * spin
        cost += (1 - cos) / 2 + 0.02 * min(x * x, 25)
    return cost


@njit
def mountain_car(params, net, seen, force, noise):
    """Rock a weak car out of a valley. The cost is the time taken, and any way that is left."""
    x, speed, highest = -0.5 + 0.1 * noise[0], 0.0, -1.2
    for step in range(250):
        seen[0, 0], seen[0, 1] = 2 * (x + 0.5), 25 * speed
        speed += 0.001 * _act(params, net, seen, force) - 0.0025 * math.cos(3 * x)
        speed = min(max(speed, -0.07), 0.07)
        x += speed
        if x < -1.2:
            x, speed = -1.2, 0.0
        if x >= 0.5:
            return step + 1 - (x - 0.5) / speed
        highest = max(highest, x)
    return 250 + 100 * (0.5 - highest)


@njit
def acrobot(params, net, seen, force, noise):
    """Raise the tip of two hanging links by a torque at the joint between them."""
    a, b, da, db, cost = 0.1 * noise[0], 0.1 * noise[1], 0.0, 0.0, 0.0
    for _ in range(200):
        cos, sin = math.cos(b), math.sin(b)
        seen[0, 0], seen[0, 1], seen[0, 2], seen[0, 3] = math.cos(a), math.sin(a), cos, sin
        seen[0, 4], seen[0, 5] = da / 4, db / 8
        cost += (2 + seen[0, 0] + math.cos(a + b)) / 4
        torque = 4 * _act(params, net, seen, force)
        inertia, coupling = 3.5 + cos, 1.25 + 0.5 * cos
        outer = 4.9 * math.sin(a + b)
        inner = -0.5 * db * sin * (db + 2 * da) + 14.7 * seen[0, 1] + outer
        ddb = torque + coupling / inertia * inner - 0.5 * da**2 * sin - outer
        ddb /= 1.25 - coupling**2 / inertia
        da = min(max(da - 0.05 * (coupling * ddb + inner) / inertia, -12), 12)
        db = min(max(db + 0.05 * ddb, -25), 25)
        a, b = a + 0.05 * da, b + 0.05 * db
    return cost


@njit(parallel=True)
def _costs(episode, specimens, net, noises):
    costs = np.zeros(len(specimens))
    for i in prange(len(specimens)):
        seen, force = np.empty((1, net[0, 0]), np.float32), np.empty((1, 1), np.float32)
        for noise in noises:
            costs[i] += episode(specimens[i], net, seen, force, noise) / len(noises)
    return costs


class Control:
    activation = "tanh"

    def __init__(self, episode, layers, pop, generations):
        self.episode, self.layers, self.pop, self.generations = episode, layers, pop, generations
        self.topology = sf.Network(layers).topology

    def __call__(self, specimens, seed, episodes=EPISODES):
        noises = np.random.default_rng(seed).uniform(-1, 1, (episodes, 2))
        return _costs(self.episode, np.asarray(specimens, np.float32), self.topology, noises)

    def score(self, params):
        """The mean cost of 200 episodes that no run has seen."""
        return self([params], 2**40, 200)[0]


class Regression:
    """The mean squared error on 256 fixed pairs."""

    layers, pop, generations, activation = (4, 16, 2), 32, 600, "identity"

    def __init__(self):
        self.x = np.random.default_rng(0).standard_normal((256, 4), np.float32)
        a, b, c, d = self.x.T
        self.y = 0.5 * np.column_stack([np.sin(a + b), np.tanh(c) * d])
        self.topology = sf.Network(self.layers, None, "tanh", "identity").topology

    def __call__(self, specimens, seed):
        specimens, losses = np.asarray(specimens, np.float32), np.empty(len(specimens))
        sf.kernels.pair_losses(specimens, self.topology, self.x, self.y, 2, losses)
        return losses

    def score(self, params):
        return self([params], 0)[0]


TASKS = {
    "pendulum": Control(pendulum, (3, 16, 1), 32, 250),
    "cart-pole": Control(cart_pole, (5, 12, 1), 64, 200),
    "mountain car": Control(mountain_car, (2, 8, 1), 32, 150),
    "acrobot": Control(acrobot, (6, 12, 1), 48, 200),
    "regression": Regression(),
}
