"""Estimates of SF, its bound, and tests of normality."""
