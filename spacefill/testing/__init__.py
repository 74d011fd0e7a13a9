"""Property-based tests of an estimator's unbiasedness."""
