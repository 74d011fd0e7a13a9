"""The table that says which weights of a triangular network are not zero.

Each layer's units fall into a *group* for each column. A group sees its own group in the layer
before, through positive weights, and the groups on one side of it. A layer as narrow as the input
is linear and ends a *stage*, and the next stage looks to the other side. A *block* is one group
of one layer.
"""

from collections.abc import Iterator

import numpy as np

from spacefill.kernels.mlp.topology import FAN_IN, FAN_OUT, UNITS, WEIGHTS
from spacefill.kernels.runtime.jit import read_only

# Columns of the table. Each pair is an offset into a trace and a count: the block's units, its own
# inputs, all the inputs that it sees, and the units that see its own inputs.
OUT, OUTS, OWN, OWNS, SEEN, SEENS, READER, READERS = range(8)
# Offsets into the parameters: the weights for the last three pairs, and the block's biases.
OWN_AT, SEEN_AT, READER_AT, BIAS_AT = range(8, 12)
# The step from one row of weights to the next, and whether the block starts or ends a stage.
ROW, STARTS, ENDS = range(12, 15)
FIELDS = 15

# The first unit of each hidden group holds its value times this. tanh leaves so small a number as
# it is, which gives a plain tanh network a linear path for every column.
PATH_SCALE = 2.0**-30


def group_edges(width: int, groups: int) -> np.ndarray:
    """Where each group of a layer starts, and where the last one stops."""
    return np.arange(groups + 1) * width // groups


def _blocks(net: np.ndarray) -> Iterator[tuple[int, ...]]:
    groups, rising = int(net[0, FAN_IN]), True
    for fan_in, fan_out, weights, units in net[:, [FAN_IN, FAN_OUT, WEIGHTS, UNITS]].tolist():
        ins, outs = (group_edges(width, groups).tolist() for width in (fan_in, fan_out))
        for g in range(groups) if rising else reversed(range(groups)):
            seen, seen_stop = (0, ins[g + 1]) if rising else (ins[g], fan_in)
            reader, reader_stop = (outs[g], fan_out) if rising else (0, outs[g + 1])
            before, row = units - fan_in, weights + outs[g] * fan_in
            yield (
                units + outs[g], outs[g + 1] - outs[g], before + ins[g], ins[g + 1] - ins[g],
                before + seen, seen_stop - seen, units + reader, reader_stop - reader,
                row + ins[g], row + seen, weights + reader * fan_in + ins[g],
                weights + fan_in * fan_out + outs[g], fan_in, fan_in == groups, fan_out == groups,
            )  # fmt: skip
        rising ^= fan_out == groups


def block_table(net: np.ndarray) -> np.ndarray:
    """A row for each block of a topology, layer by layer, each after the groups that it sees."""
    return read_only(np.array(list(_blocks(net)), np.int64))


def solving_order(blocks: np.ndarray, groups: int) -> np.ndarray:
    """The same rows as the inverse takes them: the last stage first, and group by group."""
    layers = blocks.reshape(-1, groups, FIELDS)
    stages = np.split(layers, np.flatnonzero(layers[:, 0, STARTS])[1:])
    return read_only(np.vstack([s.swapaxes(0, 1).reshape(-1, FIELDS) for s in stages[::-1]]))
