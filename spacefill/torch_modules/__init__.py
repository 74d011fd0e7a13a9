"""What needs torch: SF as a loss for your own training loop, and the modules of `to_torch`."""

from .layers import OffsetSequential, Sine
from .loss import sf_loss

__all__ = ["OffsetSequential", "Sine", "sf_loss"]
