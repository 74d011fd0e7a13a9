"""Bringing what older formats saved up to date, as it is read."""
