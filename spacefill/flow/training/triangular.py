"""A triangular network's free parameters: their masks, their start, and the weights they give.

The first unit of each hidden group is its *path*. Weights into it are multiplied by PATH_SCALE,
and those out of it divided. tanh leaves so small a number as it is, so a plain tanh network gets
a linear path for every column, and its outputs have no bound.
"""

import numpy as np

from spacefill.flow.network import Flow
from spacefill.flow.records import pack_tables
from spacefill.flow.wiring import views, wire
from spacefill.kernels.flow import layout
from spacefill.kernels.flow.layout import FIRST_LAYER, Record

PATH_SCALE = 2.0**-30
# Starting sizes. A tanh unit gets about 1 from its own group, and ACROSS from the others. A path
# gets BEND from its group's tanh units, so the network starts near the identity.
ACROSS, BEND, FIRST_BIAS, LATER_BIAS = 0.5, 0.2, 1.5, 0.3
# Units that see many inputs overfit first, so they step less and their weights are held more.
# These are for one that sees USUAL_INPUTS. Positive weights move on a log scale, and faster.
USUAL_INPUTS, PRECISION, OWN_RATE = 32, 14.0, 2.5
# Paths are held near a slope of 1, or the density would have heavy tails where no row objects.
PATH_PRECISION = 100.0
# The rest are near the best of a random search on tables of 300 to 30,000 rows, by the held-out
# log-density. It is flat within a factor of two of each. An output's scale acts on a whole column
# at once, so it moves slowly.
HEAD_PRECISION, HEAD_RATE, SCALE_PRECISION, SCALE_RATE = 3.0, 1.0, 10.0, 0.25
FEATURE_PRECISION, FEATURE_RATE, FEATURE_START, EMBEDDING_PRECISION = 15.0, 0.8, 0.35, 4.0
SCALE_ROWS = 3000  # On fewer rows, scales would shrink onto single rows before the units learn.


class FreeParameters:
    """What the optimiser moves, in the packed layout. `params` is their start.

    Attributes
    ----------
    factors : ndarray
        The paths' scales, and 0 for the weights that stay zero.
    positive : ndarray
        Which weights are within a group.
    rates : ndarray
        What multiplies each step. It is 0 where a parameter is not trained.
    precisions : ndarray
        Of a normal prior.
    """

    def __init__(self, shape: Flow, rows: int, rng: np.random.Generator) -> None:
        self.shape, self.wiring = shape, wire(shape.maps, shape.layers, packed=True)
        self.tables, maps = pack_tables(shape.maps, self.wiring), shape.maps
        arrays = np.zeros((5, self.wiring.size), np.float32)
        self.params, self.factors, self.positive, self.rates, self.precisions = arrays
        self._is_path, self._is_free = np.zeros((2, self.wiring.values), bool)
        self._is_free[self.wiring.units :], self._is_free[: maps.width] = True, ~maps.curves.fixed
        for terms, is_fixed in zip(self.wiring.terms, maps.curves.fixed, strict=True):
            self._is_path[terms["first_output"][FIRST_LAYER:-1]] = True
            for first, count in terms[["first_output", "outputs"]][FIRST_LAYER:].tolist():
                self._is_free[first : first + count] = not is_fixed
        for j, terms in enumerate(self.wiring.terms):
            for layer, term in enumerate(terms[FIRST_LAYER:]):
                self._set_layer(j, layer, term, rng)
            self._set_features(j, terms[layout.FIRST_ON_FEATURES], rng)
            self._set_heads(j, terms, rows)
        self.positions, self.topology = self._positions(), self._topology()

    def _seen_by(self, term: Record) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Which of a term's weights are trained, their factors, and those of its biases.

        Fixed columns touch no other.
        """
        ins = slice(term["first_input"], term["first_input"] + term["inputs"])
        outs = slice(term["first_output"], term["first_output"] + term["outputs"])
        scales = np.where(self._is_path[outs], PATH_SCALE, 1.0)
        factors = scales[:, None] / np.where(self._is_path[ins], PATH_SCALE, 1.0)
        return self._is_free[outs, None] & self._is_free[ins], factors, scales * self._is_free[outs]

    def _put(self, term: Record, **values: tuple[object, object]) -> None:
        for name, (for_weights, for_biases) in values.items():
            weights, biases = views(term, getattr(self, name))
            weights[:], biases[:] = for_weights, for_biases

    def _set_layer(self, j: int, layer: int, term: Record, rng: np.random.Generator) -> None:
        used, factors, bias_factors = self._seen_by(term)
        is_tanh, first_own = np.arange(len(used))[:, None] > 0, term["inputs"] - term["diagonal"]
        own = np.broadcast_to(np.arange(term["inputs"]) >= first_own, used.shape)
        paths = ~is_tanh & (np.arange(term["inputs"]) == first_own)
        noise, inputs = rng.standard_normal(used.shape), used.sum(axis=1, keepdims=True) + 1
        across = ACROSS * is_tanh * noise / np.sqrt(inputs)
        within = 4 * np.sinh((np.log(np.where(is_tanh, 1, BEND) / term["diagonal"]) + noise) / 4)
        positive = own
        if self.shape.maps.curves.all_levels[j]:  # It has no output that must rise.
            positive, within = paths, is_tanh * noise / np.sqrt(term["diagonal"])
            used = used & (layer < len(self.shape.layers) - 2)
        load = inputs / USUAL_INPUTS
        rate = used.any(axis=1, keepdims=True) / np.sqrt(load)
        biases = rng.normal(0, LATER_BIAS if layer else FIRST_BIAS, len(used)) * is_tanh[:, 0]
        self._put(
            term, params=(np.where(own, within, across) * used * ~paths, biases),
            factors=((used | paths) * factors, bias_factors),
            positive=(positive, 0),
            rates=(used * rate * np.where(positive, OWN_RATE, 1), rate[:, 0]),
            precisions=(used * (~positive * PRECISION * load**2 + paths * PATH_PRECISION), 0),
        )  # fmt: skip

    def _set_features(self, j: int, term: Record, rng: np.random.Generator) -> None:
        maps, (used, factors, _) = self.shape.maps, self._seen_by(term)
        count = maps.features[j]
        load = (j + 2 + np.count_nonzero(maps.features[: j + 1])) / USUAL_INPUTS
        is_tanh, is_own = np.arange(len(used))[:, None] > 0, np.arange(used.shape[1])[::-1] < count
        start = rng.standard_normal(used.shape) * is_tanh * np.where(is_own, 1, 1 / np.sqrt(j + 1))
        self._put(
            term, params=(FEATURE_START * start * used, 0), factors=(used * factors, 0),
            rates=(used * FEATURE_RATE / np.sqrt(load), 0),
            precisions=(used * FEATURE_PRECISION, 0),
        )  # fmt: skip
        own = slice(*self.wiring.embeddings[j : j + 2])
        if count:
            # The level of all other values has no features, since the inverse must solve for them.
            is_named = np.arange(maps.curves.levels[j])[:, None] != maps.curves.atoms[j]
            is_learnt = is_named.sum() > count
            table = np.zeros((maps.curves.levels[j], count))
            random = rng.standard_normal((is_named.sum(), count)) / np.sqrt(count)
            table[is_named[:, 0]] = random if is_learnt else np.eye(count)
            self.params[own], self.factors[own] = table.ravel(), np.repeat(is_named, count)
            self.rates[own] = self.factors[own] * is_learnt
            self.precisions[own] = self.rates[own] * EMBEDDING_PRECISION

    def _set_heads(self, j: int, terms: np.ndarray, rows: int) -> None:
        count = self.shape.maps.curves.levels[j]
        is_logit = np.arange(terms["outputs"][layout.HEADS_ON_UNITS]) < count
        load = (
            terms["inputs"][[layout.HEADS_ON_UNITS, layout.HEADS_ON_FEATURES]].sum() + 1
        ) / USUAL_INPUTS
        scale_rate = SCALE_RATE * min(rows / SCALE_ROWS, 1) ** 2
        rate = np.where(is_logit, HEAD_RATE, scale_rate) / np.sqrt(max(load, 1))
        precision = np.where(is_logit, HEAD_PRECISION, SCALE_PRECISION) * max(load, 1)
        logits = np.zeros(len(is_logit))
        logits[:count] = np.log(self.shape.maps.start.shares[self.shape.maps.curves.levels_of(j)])
        for index, has_biases in (layout.HEADS_ON_UNITS, 1), (layout.HEADS_ON_FEATURES, 0):
            used, factors, _ = self._seen_by(terms[index])
            self._put(
                terms[index], params=(0, logits * has_biases), factors=(used * factors, has_biases),
                rates=(used * rate[:, None], rate * has_biases),
                precisions=(used * precision[:, None], 0),
            )  # fmt: skip

    def _positions(self) -> np.ndarray:
        """Where each parameter lies among the network's own weights."""
        dense = self.shape.wiring
        positions = np.arange(self.wiring.size) + (dense.size - self.wiring.size)
        numbers = np.arange(dense.size)
        pairs = (wiring.terms[:, FIRST_LAYER:].ravel() for wiring in (self.wiring, dense))
        for packed, spread in zip(*pairs, strict=True):
            for view, own in zip(views(packed, positions), views(spread, numbers), strict=True):
                view[:] = own
        return positions

    def _topology(self) -> np.ndarray:
        """Each term as a layer of its own, for the optimisers that work on matrices."""
        terms = self.wiring.terms.ravel()
        rows = np.zeros((len(terms), 5), np.int64)
        rows[:, :3] = np.column_stack([terms["inputs"], terms["outputs"], terms["weights"]])
        return rows[rows[:, 1] > 0]

    def network(self, free: np.ndarray) -> Flow:
        """The network that free parameters stand for."""
        weights, positive = free.copy(), self.positive > 0
        weights[positive] = np.exp(4 * np.arcsinh(free[positive] / 4))
        flat = np.zeros_like(self.shape.flat)
        flat[self.positions] = weights * self.factors
        return self.shape.with_flat(flat)
