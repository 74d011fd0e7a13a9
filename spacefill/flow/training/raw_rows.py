"""The rows that a one-to-one map trains on, and which columns keep what it learns."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from spacefill.base.seeds import key
from spacefill.flow.network import Flow
from spacefill.flow.report.review import review
from spacefill.flow.wiring import views
from spacefill.kernels.flow import layout
from spacefill.model.network import Network
from spacefill.training.task import Outcome, Stopping

from .normalizer import Rows

STOPPING = Stopping(checks=30, tolerance=1.0, patience=5, proof=1.0)
SCORED_ROWS = 1000  # Training rows that show whether a run is memorising, or only noisy.
# A column keeps the network if it gains this many standard errors, over the root of the number of
# validation rows. The fewer they are, the likelier it is that the network has only fitted noise.
CLEAR_GAIN = 15
# Dropped columns count this much in the loss, so that a run which gains nothing still stops.
DROPPED_WEIGHT = 1e-3


@dataclass(frozen=True, eq=False, kw_only=True)
class RawRows(Rows):
    """All three sets of rows are in the table's own units. `given` has indices in the table."""

    given: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))

    @cached_property
    def remembered(self) -> dict[str, Any]:
        """What follows from the column maps, which every network of a run shares."""
        return {}

    @property
    def stopping(self) -> Stopping:
        return STOPPING

    def intervals(self, net: Flow) -> np.ndarray:
        """Those of the training rows."""
        if "intervals" not in self.remembered:
            self.remembered["intervals"] = net.passes.packed_intervals(self.training)
        return self.remembered["intervals"]

    def start(self, net: Flow) -> Flow:
        """The map with a network that adds nothing."""
        if "start" not in self.remembered:
            start = self.remembered["start"] = Flow(net.maps, net.layers, net.schema)
            self.remembered["cells"] = start.passes.cell_densities(self.validation, 0)
            self.remembered["rows"] = start.passes.log_densities(self.validation, 0)
        return self.remembered["start"]

    def _gains(self, net: Flow) -> tuple[np.ndarray, np.ndarray]:
        """Each validation cell's log-density over the start's, and which columns clearly gain."""
        self.start(net)
        cells = net.passes.cell_densities(self.validation, 0)
        with np.errstate(invalid="ignore", over="ignore"):
            gains = np.float64(cells) - self.remembered["cells"]
            return gains, gains.sum(axis=0) > CLEAR_GAIN * gains.std(axis=0, ddof=1)

    def losses(self, net: Network, seed: int) -> np.ndarray:
        assert isinstance(net, Flow)
        gains, is_kept = self._gains(net)
        return -self.remembered["rows"] - (gains * np.where(is_kept, 1, DROPPED_WEIGHT)).sum(axis=1)

    def training_loss(self, net: Network, seed: int) -> float:
        assert isinstance(net, Flow)
        rows = self.training[: max(len(self.validation), SCORED_ROWS)]
        return -float(net.log_density(rows, key(seed, "training")).mean())

    def restored(self, net: Network) -> Flow:
        """Columns that do not clearly gain go back to the start. The others' outputs spread wider
        on unseen rows, so each is narrowed as the validation rows show."""
        assert isinstance(net, Flow)
        curves, order, twin = net.maps.curves, net.maps.order, net.copy()
        is_kept, start = self._gains(net)[1][order], self.start(net)
        for terms in net.wiring.terms[~is_kept]:
            for term in terms[[layout.HEADS_ON_UNITS, layout.HEADS_ON_FEATURES, -1]]:
                for view, first in zip(
                    views(term, twin.flat), views(term, start.flat), strict=True
                ):
                    view[:] = first
        if not is_kept.any():
            return start
        squares = np.square(net(self.validation, 0)[:, order], dtype=np.float64)
        excess = np.maximum(np.nan_to_num(squares.mean(axis=0)) - 1, 1e-9)
        # An excess that chance or one outlier explains counts for nothing.
        sure = np.maximum(excess - np.nan_to_num(squares.var(axis=0)) / len(squares) / excess, 0)
        factors = np.where(curves.fixed | curves.all_levels, 1, 1 / np.sqrt(1 + sure))
        twin.weights[-1][:] *= factors[:, None]
        twin.biases[-1][:] *= factors
        return twin

    def outcome(self, net: Network, seed: int) -> Outcome:
        assert isinstance(net, Flow)
        rows = self.held_out, self.training
        return review(self.restored(net), self.start(net), *rows, key(seed, "report"))
