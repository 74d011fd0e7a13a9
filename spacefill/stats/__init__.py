"""Robust statistics of rows of numbers, in NumPy alone."""
