"""The table that says which weights of a triangular network are not zero.

Each layer's units fall into a *group* for each column. In the layer before, a group sees its own
group, through positive weights, and all earlier ones. A *block* is one group of one layer.
"""

import numpy as np

from spacefill.kernels.mlp.topology import FAN_IN, FAN_OUT, UNITS, WEIGHTS
from spacefill.kernels.runtime.jit import read_only

# Columns of the table. Each pair is an offset into a trace and a count: the block's units, its own
# inputs, and all the inputs that it sees. READERS counts the units from OUT on that see its own.
OUT, OUTS, OWN, OWNS, SEEN, SEENS, READERS = range(7)
# Offsets into the parameters, of the block's weights on those inputs and of its biases. ROW is the
# step from one unit's weights to the next one's.
OWN_AT, SEEN_AT, BIAS_AT, ROW, IS_OUTPUT = range(7, 12)
FIELDS = 12


def group_edges(width: int, groups: int) -> np.ndarray:
    """Where each group of a layer starts, and where the last one stops."""
    return np.arange(groups + 1) * width // groups


def block_table(net: np.ndarray) -> np.ndarray:
    """A row for each block of a topology, layer by layer."""
    layers, groups = [], net[0, FAN_IN]
    for layer, (fan_in, fan_out, at, units) in enumerate(net[:, [FAN_IN, FAN_OUT, WEIGHTS, UNITS]]):
        ins, outs = group_edges(fan_in, groups), group_edges(fan_out, groups)
        own, out, seen = ins[:-1], outs[:-1], units - fan_in
        fields = (
            units + out, np.diff(outs), seen + own, np.diff(ins), seen, ins[1:], fan_out - out,
            at + out * fan_in + own, at + out * fan_in, at + fan_in * fan_out + out,
            fan_in, layer == len(net) - 1,
        )  # fmt: skip
        layers.append(np.column_stack(np.broadcast_arrays(*fields)))
    return read_only(np.vstack(layers).astype(np.int64))
