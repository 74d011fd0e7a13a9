"""Networks, and the ways to make and save them."""

from . import flow as flow  # Files and state dicts may hold this kind of network.
