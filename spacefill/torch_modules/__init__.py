"""What needs torch: SF as a loss for your own training loop, and the layers of `to_torch`."""

from .flow import FlowLayer
from .layers import InputOffset, OutputScale, Sine
from .loss import sf_loss

__all__ = ["FlowLayer", "InputOffset", "OutputScale", "Sine", "sf_loss"]
