"""Likelihood checkpoints of formats 2 and 3."""

from typing import Any

import numpy as np

from spacefill.flow.maps import ColumnMaps
from spacefill.flow.network import Flow
from spacefill.flow.start.fitting import level_shares
from spacefill.flow.training.raw_rows import RawRows
from spacefill.flow.training.triangular import FreeParameters
from spacefill.formats.archive import group, grouped
from spacefill.kernels.vector.simd import LANES
from spacefill.model.storage import network_from

from .networks import maps_from_format_3


def _start(meta: dict[str, Any], arrays: dict[str, np.ndarray]) -> Flow:
    start = network_from(meta["start"], group("start", arrays))
    if not isinstance(start, Flow):
        raise ValueError("its rows do not match its network")
    return start


def _put_start(start: Flow, meta: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    for name in group("start", arrays):
        del arrays[f"start/{name}"]
    arrays |= grouped("start", start.arrays())
    meta["start"] = start.description()


def from_format_3(meta: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    """Give the start its levels' shares, in place. Format 3 counted them in the training rows."""
    old = _start(meta, arrays)
    shares = level_shares(old.maps, old.passes.packed_intervals(arrays["job/training"]))
    _put_start(Flow(old.maps.with_start(shares=shares), old.layers, old.schema), meta, arrays)


def from_format_2(meta: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    """Rewrite the start, rows and state in place. It held normal scores in place of rows, and the
    whitening beside them. SOAP's factors start afresh."""
    from scipy.special import ndtri

    old, job = _start(meta, arrays), group("job", arrays)
    curves, whitening = Flow(old.maps, (old.inputs, old.inputs)), np.tril(job["matrix"])
    middles = ndtri((job["ties"][..., 0] + job["ties"][..., 1] / 2 + 0.5) / 2**32)
    training, validation = curves.inverse(middles), curves.inverse(job["validation"].T)
    rows = RawRows(training=training, validation=validation, held_out=job["held_out"])
    maps = ColumnMaps.from_arrays(maps_from_format_3({**old.maps.arrays(), "whitening": whitening}))
    start, state = Flow(maps, old.layers, old.schema), group("state", arrays)
    positions = FreeParameters(start, len(training), np.random.default_rng(0)).positions

    def padded(params: np.ndarray) -> np.ndarray:
        return np.pad(params[: len(start.params)], (0, len(start.flat) - len(start.params)))

    # The network that was kept has the whitening folded into its first layer.
    kept = start.with_flat(padded(state["kept"]))
    kept.weights[0][:] = kept.weights[0] @ np.tril(np.linalg.inv(whitening))
    slots = [
        np.pad(padded(slot)[positions], (0, -len(positions) % LANES)) for slot in state["slots"]
    ]
    for name in [name for name in arrays if name.startswith(("job/", "state/"))]:
        del arrays[name]
    arrays |= grouped("job", rows.arrays()) | {
        "state/checked/kept": kept.flat,
        "state/checked/scores": rows.losses(kept, meta["seed"]),
        "state/checked/stale": state["waited"],
        "state/slots": np.array(slots),
        "state/memory": state["memory"],
        "state/average": padded(state["average"])[positions],
        "state/averaged": np.array(1),
    }
    _put_start(start, meta, arrays)
    meta["task"] = RawRows.__name__
