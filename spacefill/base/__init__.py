"""Checks, files, seeds and the machine's limits."""
