"""One-to-one maps for tests that need no training."""

import spacefill as sf
from spacefill.flow.training.likelihood import start_for
from spacefill.tables import as_table


def start_of(data, rng):
    """The map that a run on all of these rows would start from."""
    table = as_table(data, mixed=True)
    rows, width = rng.permutation(table.rows), table.rows.shape[1]
    maps, _ = start_for(rows, len(rows), table.schema, (), rng)
    return sf.Flow(maps, (width, width), table.schema)
