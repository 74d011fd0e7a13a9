"""Evolution strategies from pycma and evosax. Each runs until `progress()` reaches 1.

They score their populations with spacefill's objective, which is several times faster than JAX's.
"""

import functools

import cma
import jax
import jax.numpy as jnp
import numpy as np
import optax
from evosax import algorithms
from threadpoolctl import threadpool_limits

# Strategies that estimate a gradient, and take a rate. The others adapt their own steps.
WITH_RATE = "Open_ES", "PGPE"
ADAPTIVE = "SNES", "Sep_CMA_ES", "CR_FM_NES"


def pycma(objective, start, seed, progress, *, pop, sigma, diagonal):
    options = {"popsize": pop, "seed": seed + 1, "verbose": -9, "CMA_diagonal": diagonal}
    with threadpool_limits(1, "blas"):  # Its idle threads would spin on the objective's cores.
        strategy = cma.CMAEvolutionStrategy(start, sigma, options)
        while progress() < 1:
            asked = strategy.ask()
            strategy.tell(asked, objective(asked).tolist())
    return strategy.result.xfavorite


@functools.cache
def _compiled(name, pop, size):
    """A strategy's first generation and its next, with one call into JAX for each."""

    def built(sigma, rate, share):
        cooling, options = (1 + jnp.cos(jnp.pi * share)) / 2, {}
        if name in WITH_RATE:
            options["optimizer"] = optax.adam(rate * cooling, b2=0.99)
        if name == "Open_ES":
            options["std_schedule"] = lambda _: sigma * (0.1 + 0.9 * cooling)
        strategy = getattr(algorithms, name)(pop, jnp.zeros(size), **options)
        settings = strategy.default_params
        return strategy, settings if name == "Open_ES" else settings.replace(std_init=sigma)

    def first(start, seed, sigma, rate):
        strategy, settings = built(sigma, rate, 0.0)
        key, a, b = jax.random.split(jax.random.key(seed), 3)
        return *strategy.ask(a, strategy.init(b, start, settings), settings), key

    def following(asked, state, key, losses, sigma, rate, share):
        strategy, settings = built(sigma, rate, share)
        key, a, b = jax.random.split(key, 3)
        state = strategy.tell(a, asked, losses, state, settings)[0]
        return *strategy.ask(b, state, settings), key

    return jax.jit(first), jax.jit(following)


def evosax(objective, start, seed, progress, *, name, pop, sigma, rate=0.0):
    """Rates are Adam's, and fall along a cosine, as does Open_ES's noise."""
    first, following = _compiled(name, pop, len(start))
    asked, state, key = first(start, seed, sigma, rate)
    while (share := progress()) < 1:
        losses = objective(np.asarray(asked)).astype(np.float32)
        asked, state, key = following(asked, state, key, losses, sigma, rate, share)
    return np.asarray(state.mean)
