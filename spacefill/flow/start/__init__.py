"""Fitting the start: a regression of each column on the earlier ones."""
