"""Measure and maximise how well a small MLP's outputs fill their space."""

import importlib
from typing import Any

__version__ = "0.1.0"

# Names are imported on first use, so that the CLI's help does not wait for numba.
_EXPORTS = {
    "measure.bounds": ("Certificate", "bound_certificate", "collapsed_sf", "lower_bound"),
    "measure.estimate": ("Curve", "Estimate", "estimate_sf", "sf_curve"),
    "model.exchange": ("from_state_dict", "from_torch", "to_state_dict", "to_torch"),
    "parallel.executors": ("open_executor",),
    "kernels.runtime.threads": ("get_threads", "set_threads"),
    "model.network": ("Network",),
    "measure.normality": ("Report", "normality_report"),
    "spec.problem": ("Problem",),
    "spec.settings": ("GASettings", "GDSettings", "GaussianizeSettings"),
    "model.storage": ("load",),
    "experiments.studies.runner": ("Study", "study"),
    "experiments.sweeps": ("sweep",),
    "tables": ("Table", "read_table"),
    "training.ask_tell": ("GeneticAlgorithm", "batch_objective"),
    "training.loop": ("Controls", "Interrupted", "Progress"),
    "training.methods": ("descend", "evolve", "gaussianize", "resume"),
    "training.result": ("Result", "load_result", "load_with_problem"),
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}
_SUBMODULES = ("kernels", "plots")
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return importlib.import_module(f".{name}", __name__)
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(f".{_HOMES[name]}", __name__), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, *_SUBMODULES, "__version__"]
