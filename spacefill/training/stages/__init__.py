"""Runs that train on cheaper stand-ins first: fewer outputs, or a smaller n."""
