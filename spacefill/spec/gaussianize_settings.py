"""The Gaussianizer's settings."""

from dataclasses import dataclass
from typing import ClassVar

from .fields import setting, when
from .settings import OptimizerSettings


@dataclass(frozen=True, kw_only=True)
class GaussianizeSettings(OptimizerSettings):
    """The settings of `gaussianize`. The reference of settings describes each."""

    activation: str | None = setting(None, "Of the hidden layers; tanh by default.")
    loss: str | None = setting(
        None,
        "likelihood trains a one-to-one map, and is the default where the layers allow one. "
        "sliced and moments train a plain MLP, which has no inverse.",
        options=("likelihood", "sliced", "moments"),
    )
    batch: int | None = setting(None, "Rows in each batch.", 64, 4096)
    parts: int | None = setting(None, "Batches in a step. Threads work on different ones.", 1, 1024)
    neighbour_weight: float = setting(
        0.05, "Weight of the nearest-neighbour term.", needs=when("loss", "sliced")
    )
    noise: float = setting(
        0.0,
        "Deviation of noise added to the whitened rows in training.",
        needs=when("loss", "sliced", "moments"),
    )
    validation: float = setting(0.1, "Share of rows that pick the best step.", 0.01, 0.4)
    holdout: float = setting(0.1, "Share of rows kept for the report alone.", 0.01, 0.4)
    samples: int = setting(200_000, "Rows to draw, if the data is a function.", 1)

    EVERYDAY: ClassVar = ("loss", "seconds", "steps")
