"""The gaussianize method: split the rows, and hand them to the trainer for the loss."""

import dataclasses
import inspect
from collections.abc import Sequence
from concurrent.futures import Executor
from types import ModuleType
from typing import Any

import numpy as np

from spacefill.base import checks
from spacefill.base.seeds import key
from spacefill.measure.normality import MOST_ROWS
from spacefill.model.flow import can_be_one_to_one
from spacefill.spec.fields import Inapplicable
from spacefill.spec.gaussianize_settings import GaussianizeSettings
from spacefill.tables import as_table
from spacefill.training.trainer import Job, Trainer

from . import likelihood, sliced

FEWEST_ROWS, FEWEST_SET_ASIDE = 50, 10


def prepare(
    layers: Sequence[int] | None, settings: GaussianizeSettings, seed: int, rows: Any,
    columns: Sequence[str] | None = None,
) -> Job:  # fmt: skip
    """Check the data, and split it into rows for the report, for validation and for training."""
    rng = np.random.default_rng(key(seed, "data"))
    if callable(rows):
        takes_rng = "rng" in inspect.signature(rows).parameters
        rows = rows(settings.samples, **({"rng": rng} if takes_rng else {}))
    elif settings.samples != GaussianizeSettings.samples:
        raise Inapplicable("samples does not apply here: it needs a function as rows")
    table = as_table(rows, columns, "rows")
    count, width = table.rows.shape
    checks.fits_in_memory(f"Gaussianizing {count:,} rows", 64 * count * width + 64 * width**2)
    widths = None if layers is None else _checked(checks.widths(layers), width)
    if count < FEWEST_ROWS:
        raise ValueError(f"too few rows: got {count}, and need at least {FEWEST_ROWS}")
    settings = dataclasses.replace(settings, loss=_loss(settings, widths))
    shares = settings.holdout, settings.validation
    sizes = [min(max(round(share * count), FEWEST_SET_ASIDE), MOST_ROWS) for share in shares]
    held, validation, training = np.split(table.rows[rng.permutation(count)], np.cumsum(sizes))
    shape, arrays = _module(settings).arrange(
        training, validation, widths, table.names, settings, rng
    )
    return Job(shape, None, settings, seed, arrays | {"held_out": held})


def defaults(job: Job) -> GaussianizeSettings:
    return _module(job.settings).defaults(job).filled(activation=job.network.activation)


def trainer(job: Job, executor: Executor | None) -> Trainer:
    return _module(job.settings).Gaussianizer(job)


def _module(settings: GaussianizeSettings) -> ModuleType:
    return likelihood if settings.loss == "likelihood" else sliced


def _checked(widths: tuple[int, ...], width: int) -> tuple[int, ...]:
    if widths[0] != width:
        raise ValueError(f"layers starts with {widths[0]} inputs, but the data has {width} columns")
    if widths[-1] > min(widths):
        raise ValueError(
            f"{widths[-1]} outputs cannot be Gaussian after a layer of {min(widths)}; "
            "no width may be under the number of outputs"
        )
    return widths


def _loss(settings: GaussianizeSettings, widths: tuple[int, ...] | None) -> str:
    possible = settings.activation in (None, "tanh") and (not widths or can_be_one_to_one(widths))
    if settings.loss == "likelihood" and not possible:
        raise ValueError("the likelihood needs tanh layers, and as many outputs as columns")
    return settings.loss or ("likelihood" if possible else "sliced")
