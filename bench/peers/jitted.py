"""The same jobs in JAX: jitted, in float32, with loops under lax.scan.

Where layout or blocking matters, there are several variants, and the fastest counts.
"""

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import lax, random

import spacefill as sf

ACTIVATIONS = {"tanh": jnp.tanh, "sine": jnp.sin, "relu": jax.nn.relu, "identity": lambda x: x}


def layers_of(net):
    return [(jnp.array(w), jnp.array(b)) for w, b in zip(net.weights, net.biases, strict=True)]


def apply(net, layers, x, columns=False):
    """With `columns`, samples run along the last axis, which suits narrow layers."""
    for i, (w, b) in enumerate(layers):
        name = net.output_activation if i == len(layers) - 1 else net.activation
        x = ACTIVATIONS[name](w @ x + b[:, None] if columns else x @ w.T + b)
    return x


def unflatten(net, flat):
    places = net.split(np.arange(len(net.params)))
    return [(flat[w.flat[0] : b[0]].reshape(w.shape), flat[b[0] : b[-1] + 1]) for w, b in places]


def targets(key, shape):
    return jnp.clip(0.3 * random.normal(key, shape), -1, 1)


def squared_distances(y, z):
    """(targets, outputs). In few dimensions, XLA fuses plain differences better than a product."""
    if y.shape[1] <= 4:
        return sum((y[:, None, k] - z[None, :, k]) ** 2 for k in range(y.shape[1]))
    return (y * y).sum(1)[:, None] + (z * z).sum(1) - 2 * y @ z.T


def _compiled(function, *arguments):
    jitted = jax.jit(function)
    return lambda: jax.block_until_ready(jitted(*arguments))


def forward(net, x):
    return {"JAX": _compiled(lambda p, x: apply(net, p, x), layers_of(net), jnp.array(x))}


def fresh(net, n, count):
    def rows(layers, key, size):
        a, b = random.split(key)
        z = apply(net, layers, random.normal(a, (size * n, net.inputs))).reshape(size, n, -1)
        return ((z - targets(b, (size, 1, net.outputs))) ** 2).sum(2).min(1).mean()

    def columns(layers, key, size):
        a, b = random.split(key)
        z = apply(net, layers, random.normal(a, (net.inputs, n * size)), True).reshape(-1, n, size)
        return ((z - targets(b, (net.outputs, 1, size))) ** 2).sum(0).min(0).mean()

    def variant(block, blocks):
        def run(layers, key):
            keys = random.split(key, blocks)
            return lax.map(lambda k: block(layers, k, count // blocks), keys).mean()

        return _compiled(run, layers_of(net), random.key(0))

    return {f"JAX/{b.__name__} {k}": variant(b, k) for b in (rows, columns) for k in (1, 8)}


def _sf_loss(net, layers, x, y):
    return squared_distances(y, apply(net, layers, x)).min(1).mean()


def shared(net, n, sets, m):
    def run(layers, key):
        a, b = random.split(key)
        x, y = random.normal(a, (sets, n, net.inputs)), targets(b, (sets, m, net.outputs))
        return jax.vmap(lambda x, y: _sf_loss(net, layers, x, y))(x, y).mean()

    return {"JAX": _compiled(run, layers_of(net), random.key(0))}


def fitness(net, population, x, y):
    def one(flat, x, y):
        return jax.vmap(lambda x, y: _sf_loss(net, unflatten(net, flat), x, y))(x, y).mean()

    arguments = jnp.array(population), jnp.array(x), jnp.array(y)
    return {
        "JAX/vmap": _compiled(jax.vmap(one, (0, None, None)), *arguments),
        "JAX/map": _compiled(
            lambda p, x, y: lax.map(lambda f: one(f, x, y), p, batch_size=8), *arguments
        ),
    }


def _pair_loss(net, layers, x, y, columns):
    gaps = apply(net, layers, x, columns) - y
    return (gaps**2).sum(0 if columns else 1).mean()


def _both_layouts(x, y):
    return {
        "rows": (False, jnp.array(x), jnp.array(y)),
        "columns": (True, jnp.array(x.T), jnp.array(y.T)),
    }


def epochs(net, x, y, rate, count):
    """Full-batch descent. Each variant returns its final parameters, flat."""

    def variant(columns, x, y):
        def step(layers, _):
            slopes = jax.grad(lambda p: _pair_loss(net, p, x, y, columns) / 2)(layers)
            return jax.tree.map(lambda p, g: p - rate * g, layers, slopes), None

        def run(layers):
            return jnp.concatenate(
                [a.ravel() for a in jax.tree.leaves(lax.scan(step, layers, length=count)[0])]
            )

        return _compiled(run, layers_of(net))

    return {f"JAX/{name}": variant(*layout) for name, layout in _both_layouts(x, y).items()}


def simple_ga(net, population, x, y, generations):
    """evosax's SimpleGA on the proxy task. Each variant returns each generation's best loss."""
    from evosax.algorithms import SimpleGA

    ga = SimpleGA(len(population), jnp.array(net.params), optax.constant_schedule(0.05))
    settings = ga.default_params

    def variant(columns, x, y):
        score = jax.vmap(lambda flat: _pair_loss(net, unflatten(net, flat), x, y, columns))

        def generation(state, key):
            a, b = random.split(key)
            asked, state = ga.ask(a, state, settings)
            losses = score(asked)
            return ga.tell(b, asked, losses, state, settings)[0], losses.min()

        start = ga.init(random.key(0), jnp.array(population), score(population), settings)
        keys = random.split(random.key(1), generations)
        return _compiled(lambda state: lax.scan(generation, state, keys)[1], start)

    return {f"evosax/{name}": variant(*layout) for name, layout in _both_layouts(x, y).items()}


def spread_start(layers, activation, seed, gain):
    """The plain spread start: a steep first layer that switches at random inputs."""
    net, rng = sf.Network.random(layers, activation, rng=seed), np.random.default_rng(seed)
    net.weights[0][:] *= gain
    net.biases[0][:] = -np.sum(net.weights[0] * rng.standard_normal(net.weights[0].shape), axis=1)
    net.weights[-1][:] *= 0.3
    return net


def sf_descent(net, steps, n=100, sets=2, m=256, power=2):
    """Adam on SF through the winners, with a cosine schedule: (net, rate, seed) -> parameters."""

    def loss(layers, key):
        a, b = random.split(key)
        z = apply(net, layers, random.normal(a, (sets * n, net.inputs))).reshape(sets, n, -1)
        y = targets(b, (sets, m, net.outputs))
        winners = jax.vmap(squared_distances)(y, lax.stop_gradient(z)).argmin(2)
        squares = ((jnp.take_along_axis(z, winners[..., None], 1) - y) ** 2).sum(2)
        return (squares if power == 2 else jnp.sqrt(squares)).mean()

    @jax.jit
    def run(layers, rate, key):
        adam = optax.adam(lambda t: rate * (1 + jnp.cos(jnp.pi * t / steps)) / 2, 0.9, 0.99)

        def step(carry, key):
            change, state = adam.update(jax.grad(loss)(carry[0], key), carry[1])
            return (optax.apply_updates(carry[0], change), state), None

        layers = lax.scan(step, (layers, adam.init(layers)), random.split(key, steps))[0][0]
        return jnp.concatenate([a.ravel() for a in jax.tree.leaves(layers)])

    return lambda start, rate, seed: np.asarray(run(layers_of(start), rate, random.key(seed)))
