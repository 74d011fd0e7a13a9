"""The Gaussianizer's settings."""

from dataclasses import dataclass
from typing import ClassVar

from .fields import setting, when
from .settings import OptimizerSettings


@dataclass(frozen=True, kw_only=True)
class GaussianizeSettings(OptimizerSettings):
    activation: str | None = setting(None, "Of the hidden layers; tanh by default.")
    loss: str = setting(
        "sliced",
        "Sliced Wasserstein with a nearest-neighbour KL, or moments: the KL + covariance term.",
        options=("sliced", "moments"),
    )
    batch: int = setting(1024, "Rows in each batch, if the table has as many.", 64, 4096)
    parts: int = setting(2, "Batches in a step. Threads work on different ones.", 1, 1024)
    neighbour_weight: float = setting(
        0.05, "Weight of the nearest-neighbour term.", needs=when("loss", "sliced")
    )
    noise: float = setting(0.0, "Deviation of noise added to the whitened rows in training.")
    validation: float = setting(0.1, "Share of rows that pick the best step.", 0.01, 0.4)
    holdout: float = setting(0.1, "Share of rows kept for the report alone.", 0.01, 0.4)
    samples: int = setting(200_000, "Rows to draw, if the data is a function.", 1)

    EVERYDAY: ClassVar = ("loss", "steps")
