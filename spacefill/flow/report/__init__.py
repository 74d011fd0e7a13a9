"""Judging a trained map on held-out rows."""
