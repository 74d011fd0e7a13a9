"""Networks, and the ways to make and save them."""

from .flow import network as _  # noqa: F401 (files and state dicts may hold this kind of network)
