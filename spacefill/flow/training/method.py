"""The gaussianize method: split the rows, and hand them to the trainer for the loss."""

import dataclasses
import inspect
from collections.abc import Sequence
from concurrent.futures import Executor
from typing import Any

import numpy as np

from spacefill.base import checks
from spacefill.base.seeds import key
from spacefill.flow.draws.given import column_index
from spacefill.flow.network import can_be_one_to_one
from spacefill.spec.fields import Inapplicable
from spacefill.spec.gaussianize_settings import GaussianizeSettings
from spacefill.stats.hot_deck import filled_table
from spacefill.tables import as_table
from spacefill.tables.reading import as_numbers
from spacefill.tables.schema import Kinds
from spacefill.training.splitting import split_rows
from spacefill.training.trainer import Job, Trainer

from . import likelihood, sliced
from .raw_rows import RawRows

TASKS = RawRows, sliced.WhitenedRows
FEWEST_ROWS, FEWEST_SET_ASIDE = 50, 10


def prepare(
    layers: Sequence[int] | None,
    settings: GaussianizeSettings,
    seed: int,
    rows: Any,
    columns: Sequence[str] | None = None,
    given: Sequence[str | int] | None = None,
    kinds: Kinds = None,
) -> Job:
    """Check the data, and split it into rows for the report, for validation and for training."""
    rng = np.random.default_rng(key(seed, "data"))
    if callable(rows):
        takes_rng = "rng" in inspect.signature(rows).parameters
        rows = rows(settings.samples, **({"rng": rng} if takes_rng else {}))
    elif settings.samples != GaussianizeSettings.samples:
        raise Inapplicable("samples does not apply here: it needs a function as rows")
    widths = None if layers is None else checks.widths(layers)
    settings = dataclasses.replace(settings, loss=loss_for(settings, widths))
    is_one_to_one = settings.loss == "likelihood"
    if given is not None and not is_one_to_one:
        raise Inapplicable("given does not apply here: it needs the likelihood's one-to-one map")
    if is_one_to_one:
        table = as_table(rows, columns, "rows", kinds=kinds, mixed=True)
    else:
        table = as_numbers(rows, columns=columns, name="rows", kinds=kinds)
    count, width = table.rows.shape
    checks.fits_in_memory(f"Gaussianizing {count:,} rows", 96 * count * width + 64 * width**2)
    _check_widths(widths or (width,), width)
    if count < FEWEST_ROWS:
        raise ValueError(f"too few rows: got {count}, and need at least {FEWEST_ROWS}")
    shares = settings.holdout, settings.validation
    sizes = [max(round(share * count), FEWEST_SET_ASIDE) for share in shares]
    split = split_rows(table.rows, sizes[0], sizes[1], rng)
    if not is_one_to_one:
        table = dataclasses.replace(table, rows=filled_table(table.rows))
        return Job(*sliced.arrange(table, split, widths, settings), settings, seed)
    names = [given] if isinstance(given, str | int) else list(() if given is None else given)
    first = list(dict.fromkeys(column_index(table.schema, name) for name in names))
    return Job(
        *likelihood.arrange(table.rows, table.schema, split, widths, first, rng), settings, seed
    )


def defaults(job: Job) -> GaussianizeSettings:
    module = likelihood if job.settings.loss == "likelihood" else sliced
    return module.defaults(job).filled(activation=job.network.activation)


def trainer(job: Job, executor: Executor | None) -> Trainer:
    is_one_to_one = job.settings.loss == "likelihood"
    return likelihood.LikelihoodTrainer(job) if is_one_to_one else sliced.SlicedTrainer(job)


def _check_widths(widths: tuple[int, ...], width: int) -> None:
    if widths[0] != width:
        raise ValueError(f"layers starts with {widths[0]} inputs, but the data has {width} columns")
    if widths[-1] > min(widths):
        raise ValueError(
            f"{widths[-1]} outputs cannot be Gaussian after a layer of {min(widths)}; "
            "no width may be under the number of outputs"
        )


def loss_for(settings: GaussianizeSettings, widths: tuple[int, ...] | None) -> str:
    possible = settings.activation in (None, "tanh") and (not widths or can_be_one_to_one(widths))
    if settings.loss == "likelihood" and not possible:
        raise ValueError("the likelihood needs tanh layers, and as many outputs as columns")
    return settings.loss or ("likelihood" if possible else "sliced")
