"""How good the default runs are, and how soon they get there."""

import numpy as np
from options import sized
from peers import jitted as jax
from timing import duration, race, shape, table, timed
from trainers import score

import spacefill as sf

PROBLEM = sf.Problem(power=2)
SEEDS = range(5)
# Layers, activation, the SF to reach, and the steps that the plain recipe is usually given.
GOALS = [
    ((1, 10, 2), "tanh", 0.0088, 20_000),
    ((1, 32, 32, 2), "sine", 0.0067, 4000),
    ((2, 64, 64, 8), "tanh", 0.318, 4000),
    ((5, 10, 25), "tanh", 1.822, 4000),
]


def medians(train, seeds=SEEDS):
    """The median SF and seconds of train(seed), which returns a network."""
    runs = [timed(train, seed) for seed in seeds]
    return np.median([score(net, PROBLEM) for net, _ in runs]), np.median([t for _, t in runs])


def _recipe_time(layers, activation, goal, usual_steps):
    """The recipe's best rate and gain from a grid, then its shortest run that reaches the goal."""

    def trainer(steps):
        run = jax.sf_descent(sf.Network(layers, None, activation), steps)

        def train(seed, rate, gain):
            start = jax.spread_start(layers, activation, seed, gain)
            return start.with_params(run(start, rate, seed))

        train(0, 0.01, 5)
        return train

    train = trainer(usual_steps // 2)
    grid = [(rate, gain) for rate in (0.003, 0.01, 0.03) for gain in (5, 20)]
    rate, gain = min(grid, key=lambda choice: score(train(0, *choice), PROBLEM))
    for steps in (usual_steps // 4, usual_steps // 2, usual_steps):
        train = trainer(steps)
        value, seconds = medians(lambda seed, train=train: train(seed, rate, gain), range(3))
        if value <= goal:
            return seconds, ""
    return seconds, f" (got to {value:.4g})"


def descent():
    """Default descent at power 2 (median of 5 seeds), and each side's time to a goal."""

    def row(layers, activation, goal, usual_steps):
        def ours(seed, steps=None):
            return sf.descend(layers, PROBLEM, activation=activation, steps=steps, rng=seed).network

        ours(0, 2)
        value, seconds = medians(ours)
        spent = seconds if value <= goal else np.inf
        for steps in 250 * 2 ** np.arange(8):
            reached, taken = medians(lambda seed, steps=steps: ours(seed, steps))
            if reached <= goal:
                spent = min(spent, taken)
                break
        peer, note = _recipe_time(layers, activation, goal, usual_steps)
        bound = sf.lower_bound(layers[-1], PROBLEM)
        default = [f"{value:.4g}", f"{bound:.4g}", duration(seconds)]
        race_ = [
            goal,
            duration(spent),
            duration(peer) + note,
            f"{'over ' * bool(note)}{peer / spent:.1f}x",
        ]
        return [f"{shape(layers)} {activation}", *default, *race_]

    header = ["network", "SF", "bound", "time", "goal", "our time to it", "JAX's", "ratio"]
    return table(header, (row(*goal) for goal in sized(GOALS, [((1, 10, 2), "tanh", 0.02, 400)])))


def other_problems():
    """Default descent elsewhere: SF over the lower bound, for one seed."""
    cases = [
        ((1, 10, 2), 100, 1), ((1, 32, 32, 2), 100, 1), ((5, 64, 64, 25), 100, 1),
        ((1, 32, 32, 2), 10, 2), ((1, 32, 32, 2), 1000, 2), ((2, 32, 32, 3), 1000, 2),
        ((4, 48, 12), 100, 2), ((2, *[16] * 20, 3), 100, 2), ((8, 64, 64, 64), 100, 2),
    ]  # fmt: skip

    cases = sized(cases, cases[1:2])

    def row(layers, n, power):
        problem = sf.Problem(n, power)
        runs = [sf.descend(layers, problem, activation=a, rng=0) for a in ("tanh", "sine", "relu")]
        bound = sf.lower_bound(layers[-1], problem)
        return [shape(layers), n, power, *(f"{run.sf.value / bound:.3f}" for run in runs)]

    return table(["layers", "n", "power", "tanh", "sine", "relu"], (row(*case) for case in cases))


def original():
    """`preset="original"`: median and range of 11 seeds, beside the original program's."""
    published = {
        ("GA", (1, 10, 2)): "0.138 (0.118-0.160)",
        ("GA", (5, 10, 25)): "2.41 (2.31-2.59)",
        ("descent", (1, 10, 2)): "0.160 (0.151-0.168)",
        ("descent", (5, 10, 25)): "2.14 (2.12-2.17)",
    }

    def last_sf(method, layers, seed):
        if method == "descent":
            return sf.descend(layers, preset="original", rng=seed).sf.value
        # The original reports its last leader, where evolve returns the best that it saw.
        return sf.evolve(layers, preset="original", pop=200, rng=seed).watch["sf"][-1]

    def row(method, layers):
        values = [last_sf(method, layers, seed) for seed in range(sized(11, 1))]
        ours = f"{np.median(values):.3g} ({min(values):.3g}-{max(values):.3g})"
        return [method, shape(layers), ours, published[method, layers]]

    return table(["method", "layers", "spacefill", "original"], (row(*key) for key in published))


def lipschitz():
    """Loss after 2,000 full-batch steps, over that of the best of 14 fixed rates (5 seeds)."""

    def ratios(layers, seed):
        rng, t = np.random.default_rng(seed), np.linspace(0, 1, 64)[:, None]
        x, y = 4 * t - 2, 0.9 * t * np.hstack([np.cos(4 * np.pi * t), np.sin(4 * np.pi * t)])
        if layers[0] > 1:
            x, y = rng.normal(size=(64, 5)), np.clip(0.3 * rng.normal(size=(64, 25)), -1, 1)
        net = sf.Network.random(layers, rng=seed)

        def loss(**options):
            run = sf.descend(net, pairs=(x, y), steps=2000, holdout=0, validation=0, **options)
            return np.mean((run.network(x) - y) ** 2)

        plain = {"optimizer": "sgd", "momentum": 0, "schedule": "constant"}
        fixed = min(loss(rate=rate, **plain) for rate in np.geomspace(0.01, 4, 14))
        return loss(optimizer="lipschitz") / fixed, loss(optimizer="adam") / fixed

    def row(name, layers):
        return [
            name,
            *(
                f"{r:.3f}"
                for r in np.median([ratios(layers, s) for s in sized(SEEDS, [0])], axis=0)
            ),
        ]

    cases = ("spiral, 1,32,2", (1, 32, 2)), ("independent pairs, 5,10,25", (5, 10, 25))
    return table(["task", "lipschitz", "adam"], (row(*case) for case in cases))


def precision():
    """Time to a given standard error at power 2: `fresh` over the default estimator."""

    def row(layers, trained):
        gains = []
        for seed in range(sized(3, 1)):
            net = (
                sf.descend(layers, PROBLEM, rng=seed).network
                if trained
                else sf.Network.random(layers, rng=seed)
            )
            runs = {
                "fresh": lambda net=net: sf.estimate_sf(net, PROBLEM, "fresh", 8192, rng=0),
                "shared": lambda net=net: sf.estimate_sf(net, PROBLEM, rng=0),
            }
            costs = {name: t * runs[name]().stderr ** 2 for name, t in race(runs, 3).items()}
            gains.append(costs["fresh"] / costs["shared"])
        return [
            shape(layers),
            "trained" if trained else "untrained",
            ", ".join(f"{g:.3g}x" for g in gains),
        ]

    cases = [(layers, trained) for layers in ((1, 10, 2), (5, 10, 25)) for trained in (True, False)]
    return table(["layers", "network", "gain for three seeds"], (row(*case) for case in cases))


SECTIONS = [descent, other_problems, original, lipschitz, precision]
