"""Find pycma's and evosax's best settings for each shape in evolution.py. It takes ten minutes.

    PYTHONPATH=bench python bench/tools/tune_strategies.py

Each strategy's settings are searched one at a time, along ladders, for as long as a step gains.
"""

import functools
import time

from evolution import NARROW, spread_start, strategy_excess
from peers import strategies

import spacefill as sf

SHAPES = [(1, 10, 2), NARROW, (5, 10, 25), (2, 20, 20, 50)]
# About a default run of the GA. It is processor time on one thread, so that load does not matter.
SECONDS, SEED = 2.0, 100
SIZES = [0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0]
LADDERS = {"sigma": SIZES, "rate": SIZES, "pop": [20, 50, 200, 800], "sets": [1, 4, 16]}
USUAL = {"sigma": 0.03, "pop": 200, "sets": 1}
LARGEST_FULL_COVARIANCE = 500


def tuned(strategy, start, settings):
    """The least excess found, and its settings."""
    excess = functools.partial(strategy_excess, strategy, start, SEED, SECONDS, time.process_time)
    best = excess(**settings)
    for name in [name for name in LADDERS if name in settings]:
        ladder, place = LADDERS[name], LADDERS[name].index(settings[name])
        for rungs in ladder[place + 1 :], ladder[:place][::-1]:
            for rung in rungs:
                value = excess(**settings | {name: rung})
                if value >= best:
                    break
                best, settings = value, settings | {name: rung}
            if settings[name] != ladder[place]:
                break
    print(f"#   {best:.4f} {settings}", flush=True)
    return best, settings


def main():
    sf.set_threads(1)
    for layers in SHAPES:
        start = spread_start(layers, SEED)
        kinds = [True] if len(start.params) > LARGEST_FULL_COVARIANCE else [True, False]
        candidates = {
            strategies.pycma: [{"diagonal": diagonal} for diagonal in kinds],
            strategies.evosax: [{"name": name, "rate": 0.01} for name in strategies.WITH_RATE]
            + [{"name": name} for name in strategies.ADAPTIVE],
        }
        winners = tuple(
            min((tuned(strategy, start, own | USUAL) for own in kinds), key=lambda x: x[0])[1]
            for strategy, kinds in candidates.items()
        )
        print(f"{layers}: {winners},", flush=True)


if __name__ == "__main__":
    main()
