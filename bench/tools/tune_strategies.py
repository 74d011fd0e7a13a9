"""Find pycma's and evosax's best settings for each shape in evolution.py. It takes five minutes.

    PYTHONPATH=bench python bench/tools/tune_strategies.py

Settings are searched one at a time, along ladders, for as long as a step gains. Every strategy has
its step sizes tuned, and then each library's best one has its other settings tuned.
"""

import functools
import time

from evolution import NARROW, spread_start, strategy_excess
from peers import strategies

import spacefill as sf

SHAPES = [(1, 10, 2), NARROW, (5, 10, 25), (2, 20, 20, 50)]
# About a default run of the GA. It is processor time on one thread, so that load does not matter.
SECONDS, SEED = 1.5, 100
SIZES = [0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0]
LADDERS = {"sigma": SIZES, "rate": SIZES, "pop": [20, 50, 200, 800], "sets": [1, 2, 8, 32]}
USUAL = {"sigma": 0.01, "pop": 50, "sets": 2}
LARGEST_FULL_COVARIANCE = 500


@functools.cache
def excess(strategy, layers, **settings):
    start = spread_start(layers, SEED)
    return strategy_excess(strategy, start, SEED, SECONDS, time.process_time, **settings)


def tuned(strategy, layers, settings, names):
    """The least excess found, and its settings."""
    best = excess(strategy, layers, **settings)
    for name in [name for name in names if name in settings]:
        ladder, place = LADDERS[name], LADDERS[name].index(settings[name])
        for rungs in ladder[place + 1 :], ladder[:place][::-1]:
            for rung in rungs:
                value = excess(strategy, layers, **settings | {name: rung})
                if value >= best:
                    break
                best, settings = value, settings | {name: rung}
            if settings[name] != ladder[place]:
                break
    print(f"#   {best:.4f} {settings}", flush=True)
    return best, settings


def winner(strategy, layers, variants):
    found = [tuned(strategy, layers, variant | USUAL, ["sigma", "rate"]) for variant in variants]
    best = min(found, key=lambda result: result[0])[1]
    return tuned(strategy, layers, best, ["pop", "sets", "sigma"])[1]


def main():
    sf.set_threads(1)
    evosax = [{"name": name, "rate": 0.01} for name in strategies.WITH_RATE]
    evosax += [{"name": name} for name in strategies.ADAPTIVE]
    for layers in SHAPES:
        pycma = [{"diagonal": True}]
        if len(spread_start(layers, SEED).params) <= LARGEST_FULL_COVARIANCE:
            pycma.append({"diagonal": False})
        winners = winner(strategies.pycma, layers, pycma), winner(strategies.evosax, layers, evosax)
        print(f"{layers}: {winners},", flush=True)


if __name__ == "__main__":
    main()
