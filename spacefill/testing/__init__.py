"""Property tests that an estimator of SF is unbiased. They need the `testing` extra."""

from .cases import Case, exact_cases
from .unbiased import Bias, assert_unbiased, measure_bias

__all__ = ["Bias", "Case", "assert_unbiased", "exact_cases", "measure_bias"]
