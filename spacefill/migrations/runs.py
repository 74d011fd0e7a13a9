"""Runs saved in earlier formats.

Format 1 left defaults as None. The rules that fill them are those of spacefill 0.1, and share
nothing with today's, so that tuning a default never changes an old checkpoint's run.
"""

import dataclasses
import math
from typing import Any

import numpy as np

from spacefill.formats.archive import FORMAT, grouped
from spacefill.model.storage import Saved
from spacefill.training.catalog import METHODS

# Rate, momentum and smoothing.
_OPTIMIZERS = {
    "sgd": (0.1, 0.9, 0.0), "adam": (0.01, 0.9, 0.99), "adadelta": (1.0, 0.0, 0.9),
    "lipschitz": (1.0, 1.0, 0.0),
}  # fmt: skip


# What runs did before these settings existed. Any other setting that a file lacks gets its default.
_FORMERLY = {"ga": {"algorithm": "classic", "epoch": 50}, "gd": {"lead_in": 0.0}}


def migrated(saved: Saved) -> Saved:
    """A file's run as today's format would hold it. Its state may lack what `start` supplies."""
    if "method" not in saved.meta or saved.meta["format"] == FORMAT:
        return saved
    settings = _FORMERLY.get(saved.meta["method"], {}) | saved.meta["settings"]
    saved = Saved(saved.network, saved.meta | {"settings": settings}, dict(saved.arrays))
    if saved.meta["format"] == 1:
        saved = _from_format_1(saved)
    if saved.meta["format"] <= 2:
        return _from_format_2(saved)
    if saved.meta.get("task") == "RawRows":
        from .checkpoints import from_format_3

        from_format_3(saved.meta, saved.arrays)
    return saved


def _from_format_2(saved: Saved) -> Saved:
    meta, arrays = saved.meta, saved.arrays
    if meta.get("resumable") and "job/ties" in arrays:
        from .checkpoints import from_format_2

        from_format_2(meta, arrays)
    elif meta.get("resumable"):
        meta["task"] = _task(meta, arrays)
    if meta.get("resumable") and meta["method"] == "gd":
        # Starts once took turns in another way, so the best so far goes on alone.
        slots, winner = arrays["state/slots"].copy(), arrays["state/winner"]
        if np.isfinite(arrays["state/winner_sf"]):
            slots[0, : len(winner)] = winner
        arrays |= {"state/slots": slots, "state/candidates": slots[:1, : len(winner)]}
        meta["settings"] = meta["settings"] | {"starts": 1}
    if meta["method"] == "ga" and meta["settings"]["init"] == "taught":
        # Mutations were scaled to the best founder, which was not saved. The champion is similar.
        for name in [name for name in arrays if name.endswith("/champion")]:
            arrays[name.replace("champion", "founder")] = arrays[name]
    return Saved(saved.network, meta, arrays)


def _task(meta: dict[str, Any], arrays: dict[str, np.ndarray]) -> str:
    """The class of a checkpoint's task, which its arrays used to imply. Adds any that it lacks."""
    if meta["method"] == "gaussianize":
        return "WhitenedRows"
    if "job/y" not in arrays:
        return "GaussianTargets"
    width = arrays["job/y"].shape[1] + (arrays["job/x"].shape[1] if "job/x" in arrays else 0)
    for name in ("job/held_out", "job/validation", "job/outliers"):
        arrays.setdefault(name, np.empty((0, width), np.float32))
    arrays["job/outlier_numbers"] = arrays.pop("job/wild", np.empty(0, np.int64))
    return "Pairs" if "job/x" in arrays else "TableTargets"


def _from_format_1(saved: Saved) -> Saved:
    meta = saved.meta
    settings = METHODS[meta["method"]].settings.resolve(None, meta["settings"])
    settings = _FILLS[meta["method"]](settings, saved)
    if meta.get("has_data"):
        settings = settings.filled(holdout=0, validation=0, keep_wild=True)
    status = "finished" if meta["success"] else "stopped" if meta.get("resumable") else "diverged"
    if meta["message"].startswith("the result is not Gaussian"):
        status = "inadequate"
    changes = {
        "settings": dataclasses.asdict(settings.applicable({})), "status": status,
        "step": meta["nit"], "units": None, "holdout": None, "wild_rows": [],
        "entries": _entries(saved, settings),
    }  # fmt: skip
    arrays = dict(saved.arrays)
    if meta.get("has_data"):
        changes["problem"] = meta["problem"] | {"standardize": False}
        rows = arrays["data"]
        arrays |= {"job/y": rows, "job/held_out": rows[:0], "job/validation": rows[:0]}
    if meta.get("resumable"):
        start = saved.network.with_params(arrays["start"])
        start.input_offset = None  # Training works on whitened rows.
        changes["start"] = start.description()
        arrays |= grouped("start", start.arrays())
    return Saved(saved.network, meta | changes, arrays)


def _entries(saved: Saved, s: Any) -> list[str]:
    """The arrays that a checkpoint must hold beside its state."""
    method, job = saved.meta["method"], []
    if not saved.meta.get("resumable"):
        return []
    if method == "gaussianize":
        job = ["training", "validation", "held_out", "mean", "matrix"]
    elif not saved.meta["problem"]:
        job = ["x", "y", "power", *(["mean", "matrix"] if s.init in ("spread", "smooth") else [])]
    history = ("median_loss", "mutation_size") if method == "ga" else ("rate", "flips")
    entries = [f"history/{name}" for name in ("loss", *history) if saved.meta["nit"]]
    entries += [f"watch/{name}" for name in ("step", "seconds", "sf") if saved.meta["problem"]]
    return entries + [f"job/{name}" for name in job]


def _work(saved: Saved, n: int, targets: int) -> float:
    net = saved.network
    return n * (len(net.params) + 20 * sum(net.layers) + targets * (net.outputs + 1.0))


def _sf_rate(saved: Saved) -> float:
    hidden = saved.network.layers[1:-1]
    width = math.exp(np.mean(np.log(hidden))) if hidden else saved.network.inputs
    depth, width = max(len(hidden), 1), max(width, 10)
    return max(0.08 * (10 / width) ** 1.6 / depth, 0.6 / width / depth**2)


def _on_sf(s: Any, n: int) -> Any:
    bias = s.init and ("random" if s.init in ("spread", "smooth") else "zero")
    return s.filled(bias=bias, targets=min(max(1 << (n - 1).bit_length(), 128), 1024))


def _optimizing(s: Any, rate_factor: float, same_draws: bool) -> Any:
    rate, momentum, smoothing = _OPTIMIZERS[s.optimizer]
    if s.optimizer == "lipschitz" and not same_draws:
        momentum = 0.0 if getattr(s, "objective", None) == "stretch" else 0.9
    schedule = "constant" if s.optimizer == "lipschitz" and same_draws else "cosine"
    return s.filled(
        rate=rate * rate_factor, momentum=momentum, smoothing=smoothing, schedule=schedule
    )


def _ga(s: Any, saved: Saved) -> Any:
    problem, dimensions = saved.meta["problem"], float(saved.network.outputs)
    if (data := saved.arrays.get("data")) is not None:
        rows = data[:: -(-len(data) // 2000)].astype(np.float64)
        rows -= rows.mean(axis=0)
        covariance = np.einsum("ij,ik->jk", rows, rows)
        dimensions = np.trace(covariance) ** 2 / np.sum(covariance**2) if rows.any() else 1.0
    s = _on_sf(s, problem["n"])
    return s.filled(
        sets=min(max(round(1.6e6 / _work(saved, problem["n"], s.targets)), 2), 32),
        loss_gap=min(2.5 / dimensions**2, 0.7) * problem["power"] / 2,
        polish_rate=_sf_rate(saved) / 8,
    )


def _gd(s: Any, saved: Saved) -> Any:
    problem = saved.meta["problem"] or {"n": 1}
    s, n, size = _on_sf(s, problem["n"]), problem["n"], min(s.batch or s.n_pairs, s.n_pairs)
    same_draws = s.objective == "proxy" and size == s.n_pairs
    work = {
        "sf": s.sets * (_work(saved, n, s.targets) + 2 * _work(saved, min(n, s.targets), 0)),
        "stretch": _work(saved, 128, 1),
        "proxy": 3 * _work(saved, max(size, 32), 1),
    }[s.objective]
    s = s.filled(steps=2000 if same_draws else int(min(max(2.5e10 / work, 2000), 64_000)))
    adam_on_sf = s.optimizer == "adam" and s.objective != "proxy"
    rate = _sf_rate(saved) if adam_on_sf else _OPTIMIZERS[s.optimizer][0]
    if s.objective == "stretch":
        spread = min(problem["scale"], problem["clip"] or math.inf)
        if (data := saved.arrays.get("data")) is not None:
            spread = math.sqrt(data.var(axis=0, dtype=np.float64).mean()) or 1.0
        rate = rate * 0.05 / (saved.network.outputs * spread**2) ** (problem["power"] / 2)
    starts = min(max(s.steps // 8000, 1), 8) if s.objective == "sf" and s.init else 1
    return _optimizing(s.filled(rate=rate, starts=starts), 1.0, same_draws)


def _gaussianize(s: Any, saved: Saved) -> Any:
    rows = saved.arrays.get("job/training")
    steps = max(saved.meta["nit"], 1) if rows is None else min(max(5 * len(rows), 1000), 4000)
    s = s.filled(steps=steps, activation="tanh")
    return _optimizing(s, min(50 / max(saved.network.layers), 1.0), False)


_FILLS = {"ga": _ga, "gd": _gd, "gaussianize": _gaussianize}
