"""Each operation against its peers. Every contestant's answer is checked before it is timed."""

import numpy as np
from options import sized
from peers import eager
from peers import jitted as jax
from timing import agree, by_library, duration, on_one_thread, race, shape, table

import spacefill as sf
from spacefill import kernels

RATE = 0.002
MAIN = [(1, 10, 2), (5, 10, 25), (8, 64, 64, 64)]
WIDE = (4, 64, 64, 784), "tanh"
# Shapes that nothing was tuned to.
OTHERS = [
    ((1, 1, 1), "tanh"),
    ((3, 7, 3), "sine"),
    ((7, 17, 17, 7), "relu"),
    ((17, 129, 129, 33), "relu"),
    ((33, 512, 512, 7), "tanh"),
]
SHAPES = [(layers, "tanh") for layers in MAIN] + OTHERS
HEADER = ["network", "case", "spacefill", "one thread", "fastest peer", "its time", "ratio"]
LAYOUTS_HEADER = [*HEADER, "ratio, usual layout"]
LOST = []


def network(layers, activation="tanh", seed=0):
    return sf.Network.random(layers, activation, bias="random", rng=seed)


def normal(*size):
    return np.random.default_rng(size).standard_normal(size, np.float32)


def row(net, case, ours, peers, per=1, setup=None):
    """`setup` is a run of one step. Peers are handed their start, so its time is taken off."""
    contestants = {"ours": ours, "one": on_one_thread(ours), **peers}
    if setup:
        contestants |= {"setup": setup, "setup on one": on_one_thread(setup)}
    raced = race(contestants, rounds=3, again=lambda best: 1e-3 < best["one"] < 1.5 * best["ours"])
    if setup:
        for whole, part in ("ours", "setup"), ("one", "setup on one"):
            raced[whole] = (raced[whole] - raced.pop(part)) * per / (per - 1)
    all_threads, one = raced.pop("ours"), raced.pop("one")
    times = by_library(raced)
    peer = min(times, key=times.get)
    name = net if isinstance(net, str) else f"{shape(net.layers)} {net.activation}"
    timed = [duration(all_threads / per), duration(one / per), peer, duration(times[peer] / per)]
    ratios = [times[peer] / all_threads]
    if any("columns" in name for name in raced):
        ratios.append(min(t for name, t in raced.items() if "columns" not in name) / all_threads)
    if ratios[0] < 1:
        LOST.append(f"{name}, {case}: {ratios[0]:.2f}x of {peer}")
    return [name, case, *timed, *(f"{ratio:.1f}x" for ratio in ratios)]


def rows_of(make_row, cases):
    return (make_row(*case) for case in sized(cases, cases[:1]))


def checked(peers, expected, tolerance):
    for name, peer in peers.items():
        agree(name, peer(), expected, tolerance)
    return peers


def budget(net, work, least, most):
    """A power of two of samples that costs about `work` multiply-adds."""
    return int(np.clip(2 ** int(np.log2(work / len(net.params))), least, most))


def fresh_row(net, n):
    count, problem = (
        min(max(budget(net, 4e9, 1, 2**18) // n, 64), 2048) // 64 * 64,
        sf.Problem(n, 2),
    )

    def ours():
        return sf.estimate_sf(net, problem, "fresh", count, rng=0)

    estimate = ours()
    peers = checked(
        jax.fresh(net, n, count) | eager.fresh(net, n, count), estimate.value, 9 * estimate.stderr
    )
    return row(net, f"n = {n:,}, {count:,} targets", ours, peers)


def fresh():
    """`estimate_sf(method="fresh")`, through the API."""
    cases = [(network(*case), 100) for case in [*SHAPES, WIDE]]
    cases += [(network((3, 17, 7)), n) for n in (1, 10, 10_000)]
    return table(LAYOUTS_HEADER, rows_of(fresh_row, cases))


def shared_row(net, n):
    sets, problem = 256, sf.Problem(n, 2)

    def ours():
        return sf.estimate_sf(net, problem, "shared", sets * 64, rng=0)

    plain = sf.estimate_sf(net, problem, "fresh", sets, rng=0)
    peers = jax.shared(net, n, sets, 64) | eager.shared(net, n, sets, 64)
    return row(net, f"n = {n:,}", ours, checked(peers, ours().value, 6 * plain.stderr))


def shared():
    """`estimate_sf(method="shared")` on 256 sets of 64 targets, through the API."""
    cases = [(network(*case), 100) for case in [*SHAPES, WIDE]]
    cases += [(network((3, 17, 7)), n) for n in (1, 10, 10_000)]
    return table(HEADER, rows_of(shared_row, cases))


def forward_row(net, count):
    x = normal(count, net.inputs)
    peers = checked(jax.forward(net, x) | eager.forward(net, x), net(x), 1e-4)
    return row(net, "1 row" if count == 1 else f"{count:,} rows", lambda: net(x), peers)


def forward():
    """`net(x)`, through the API."""
    nets = [network(*case) for case in SHAPES]
    cases = [(net, count) for net in nets for count in (1, budget(net, 2e9, 1, 2**17))]
    cases += [(nets[0], 10**7), (nets[4], 10**7)]
    return table(HEADER, rows_of(forward_row, cases))


def fitness_row(net, pop):
    population = net.params + 0.05 * normal(pop, len(net.params))
    x, y, losses = normal(2, 100, net.inputs), 0.3 * normal(2, 128, net.outputs), np.empty(pop)

    def ours():
        kernels.sf_losses(population, net.topology, x, y, 2, losses)
        return losses

    peers = jax.fitness(net, population, x, y) | eager.fitness(net, population, x, y)
    return row(net, f"{pop:,} specimens", ours, checked(peers, ours(), 1e-3 * ours().max()))


def fitness():
    """SF of a population on 2 sets of 100 inputs and 128 targets, through the kernel."""
    cases = [(network(*case), 200 if case[0][1] < 100 else 16) for case in [*SHAPES, WIDE]]
    cases += [(network((3, 17, 7)), pop) for pop in (8, 5000)]
    return table(HEADER, rows_of(fitness_row, cases))


def generation_row(layers, activation, pop):
    net = network(layers, activation)
    count = budget(net, 4e9 / pop / 200, 16, 512)
    x, y = normal(200, net.inputs), 0.3 * normal(200, net.outputs)
    population = np.array([network(layers, activation, seed).params for seed in range(pop)])
    peers = jax.simple_ga(net, population, x, y, count)

    def ours(count=count):
        return sf.evolve(
            layers, preset="original", activation=activation, pop=pop, generations=count, rng=0
        )

    for name, losses in [
        ("spacefill", ours().history["loss"]),
        *((k, v()) for k, v in peers.items()),
    ]:
        if not np.isfinite(losses).all() or len(losses) != count:
            raise AssertionError(f"{name} did not run its generations")
    return row(
        net, f"{pop:,} specimens, {count:,} generations", ours, peers, count, lambda: ours(1)
    )


def generation():
    """A generation of the original preset on 200 pairs, through `evolve`, less its set-up."""
    cases = [(*case, 200) for case in SHAPES[:-2]]
    cases += [((3, 17, 7), "tanh", pop) for pop in (8, 5000)]
    return table(LAYOUTS_HEADER, rows_of(generation_row, cases))


def pairs_for(net):
    return normal(2000, net.inputs), np.clip(0.3 * normal(2000, net.outputs), -1, 1)


def descend_on_pairs(net, pairs, epochs):
    """The parameters after plain descent on all of the pairs, as the peers do it."""
    options = {"preset": "original", "rate": RATE, "holdout": 0, "validation": 0}
    return sf.descend(net, pairs=pairs, steps=epochs, **options).network.params


def epoch_row(net):
    count, pairs = budget(net, 2e6, 8, 1024), pairs_for(net)

    def ours(count=count):
        return descend_on_pairs(net, pairs, count)

    peers = jax.epochs(net, *pairs, RATE, count) | eager.epochs(net, *pairs, RATE, count)
    return row(net, f"{count:,} epochs", ours, checked(peers, ours(), 1e-3), count, lambda: ours(1))


def epoch():
    """A full-batch epoch over 2,000 pairs, through `descend`, less its set-up."""
    cases = [(network(*case),) for case in [*SHAPES, WIDE]]
    return table(LAYOUTS_HEADER, rows_of(epoch_row, cases))


def nearest_row(n, width, count=4096):
    points, targets = normal(n, width), normal(count + 1, width)[1:]
    squared, index = np.empty(count, np.float32), np.empty(count, np.int64)

    def ours():
        kernels.nearest(points, targets, squared, index)

    ours()
    peers = eager.nearest(points, targets)
    if n > 10_000 and width > 8:
        del peers["cKDTree/all"], peers["pykdtree/all"]  # They take several seconds here.
    if count > 10_000 and width <= 8:
        del peers["BLAS/whole"], peers["BLAS/blocks"]
    for name, peer in peers.items():
        agree(name, ((points[peer()] - targets) ** 2).sum(1), squared, 1e-4)
    return row(f"{width} dimensions", f"n = {n:,}, {count:,} targets", ours, peers)


def nearest():
    """The nearest of n outputs for each target, through the kernel. The tree's build counts."""
    cases = [(n, width) for n in (100, 1000, 100_000) for width in (2, 8, 25)]
    cases += [(1000, 64), (20_000, 5, 20_000), (100_000, 3, 100_000), (10**6, 2, 10**6)]
    return table(["outputs", *HEADER[1:]], rows_of(nearest_row, cases))


SECTIONS = [fresh, shared, forward, fitness, generation, epoch, nearest]
