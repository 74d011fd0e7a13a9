"""Likelihood checkpoints of format 2, which held normal scores in place of rows."""

import dataclasses
from typing import Any

import numpy as np

from spacefill.formats.archive import group, grouped
from spacefill.kernels.vector.simd import LANES
from spacefill.model.flow.network import Flow
from spacefill.model.storage import network_from

from .likelihood import RawRows
from .triangular import FreeParameters


def from_format_2(meta: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    """Rewrite a checkpoint's start, rows and state in place. SOAP's factors start afresh."""
    from scipy.special import ndtri

    old, job = network_from(meta["start"], group("start", arrays)), group("job", arrays)
    if not isinstance(old, Flow):
        raise ValueError("its rows do not match its network")
    curves = _free(Flow(old.maps, (old.inputs, old.inputs))).copula()
    middles = ndtri((job["ties"][..., 0] + job["ties"][..., 1] / 2 + 0.5) / 2**32)
    rows = RawRows(
        training=curves.inverse(middles), validation=curves.inverse(job["validation"].T),
        held_out=job["held_out"],
    )  # fmt: skip
    shape = Flow(
        dataclasses.replace(old.maps, whitening=np.tril(job["matrix"])), old.layers, old.schema
    )
    state = _state(group("state", arrays), shape, rows, meta["seed"])
    for name in [name for name in arrays if name.startswith(("job/", "state/", "start/"))]:
        del arrays[name]
    arrays |= grouped("job", rows.arrays()) | grouped("state", state)
    arrays |= grouped("start", shape.arrays())
    meta |= {"start": shape.description(), "task": RawRows.__name__}


def _free(shape: Flow) -> FreeParameters:
    return FreeParameters(shape, np.zeros((0, shape.inputs), np.int64), np.random.default_rng(0))


def _state(old: dict[str, np.ndarray], shape: Flow, rows: RawRows, seed: int) -> dict[str, Any]:
    places = _free(shape).places

    def packed(dense: np.ndarray) -> np.ndarray:
        return np.pad(dense[: len(shape.params)], (0, len(shape.flat) - len(shape.params)))[places]

    slots = np.array([np.pad(packed(slot), (0, -len(places) % LANES)) for slot in old["slots"]])
    # The network that was kept has the whitening folded into its first layer.
    kept = shape.with_flat(np.pad(old["kept"], (0, len(shape.flat) - len(shape.params))))
    kept.weights[0][:] = kept.weights[0] @ np.tril(np.linalg.inv(shape.maps.whitening))
    checked = {"kept": kept.flat, "scores": rows.losses(kept, seed), "stale": old["waited"]}
    return grouped("checked", checked) | {
        "slots": slots, "memory": old["memory"], "average": packed(old["average"]),
        "averaged": np.array(1),
    }  # fmt: skip
