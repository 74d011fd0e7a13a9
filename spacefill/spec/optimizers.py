"""The optimisers. A row's index in the table is its code in the kernels."""

from typing import NamedTuple


class Optimizer(NamedTuple):
    """An optimiser's defaults, and the settings that it takes beyond those that all do."""

    rate: float
    momentum: float
    smoothing: float
    epsilon: float
    takes: tuple[str, ...]


OPTIMIZERS = {
    "sgd": Optimizer(0.1, 0.9, 0.0, 0.0, ("rate", "momentum", "fold_rate")),
    "adam": Optimizer(0.01, 0.9, 0.99, 1e-12, ("rate", "momentum", "smoothing")),
    "adadelta": Optimizer(1.0, 0.0, 0.9, 1e-6, ("rate", "smoothing")),
    # Its rate multiplies the rate that it finds.
    "lipschitz": Optimizer(
        1.0, 1.0, 0.0, 0.0, ("momentum", "fold_rate", "backtrack", "smooth_secant")
    ),
    "soap": Optimizer(0.01, 0.9, 0.99, 1e-12, ("rate", "momentum", "smoothing")),
}
