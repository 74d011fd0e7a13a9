"""What needs torch: SF as a loss for your own training loop, and the modules of `to_torch`."""

from .column_maps import ColumnMapSequential
from .layers import OffsetSequential, Sine
from .loss import sf_loss

__all__ = ["ColumnMapSequential", "OffsetSequential", "Sine", "sf_loss"]
