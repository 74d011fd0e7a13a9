"""Draws, the nearest-output search, and the sums that make SF."""
