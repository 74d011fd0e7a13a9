"""The compiled kernels, for scripts and for your own `@njit` functions.

Conventions:

- Arrays are C-ordered. Parameters, inputs and targets are float32, indices are int64, and losses
  and fitness are float64 unless a kernel says otherwise. Another dtype or order is a TypeError.
- Results go into arrays that you pass last. They must not overlap the inputs.
- Shapes are checked against one another (ValueError). Values are not: NaN in gives NaN out.
  `net` is a table from `topology(...)` or `Network.topology`, and is trusted.
- Random draws depend on `seed` and `stream` alone, and no result depends on the thread count.
- Inside your own `prange`, call the same names in `kernels.serial`.

| job | kernels |
|---|---|
| random draws | `fill_normal`, `fill_uniform`, `draw_sets` |
| networks | `topology`, `forward`, `backward` |
| distances | `nearest`, `nearest_other` |
| terms of the SF estimators | `fresh_terms`, `shared_terms` |
| losses of a population | `sf_losses`, `pair_losses` |
| a family's operators | `new_shapes`, `measure_shapes`, `mutate_pairs`, `blend_pairs` |
| the classic operators | `mutate`, `rank`, `select`, `new_lineage`, `find_mates`, `breed` |
"""

from .genetic.mating import Mating, breed, find_mates, new_lineage
from .genetic.mirrored import blend_pairs, measure_shapes, mutate_pairs, new_shapes
from .genetic.mutation import Mutation, mutate
from .genetic.selection import rank, select
from .mlp.backprop import backward
from .mlp.feedforward import forward
from .mlp.topology import topology
from .search.nearest import nearest, nearest_other
from .sf.estimators import fresh_terms, shared_terms
from .sf.fitness import pair_losses, sf_losses
from .sf.sampling import TargetLaw, draw_sets, target_law
from .vector.rng import fill_normal, fill_uniform

__all__ = [
    "Mating",
    "Mutation",
    "TargetLaw",
    "backward",
    "blend_pairs",
    "breed",
    "draw_sets",
    "fill_normal",
    "fill_uniform",
    "find_mates",
    "forward",
    "fresh_terms",
    "measure_shapes",
    "mutate",
    "mutate_pairs",
    "nearest",
    "nearest_other",
    "new_lineage",
    "new_shapes",
    "pair_losses",
    "rank",
    "select",
    "sf_losses",
    "shared_terms",
    "target_law",
    "topology",
]

from . import serial as serial  # noqa: E402 (it mirrors the names above)
