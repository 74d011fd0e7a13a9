"""The one-to-one Gaussianizer as scikit-learn transformers."""

from spacefill.base import checks

checks.extra("sklearn", "sklearn")

from .gaussianizer import Gaussianizer  # noqa: E402
from .imputer import Imputer  # noqa: E402

__all__ = ["Gaussianizer", "Imputer"]
