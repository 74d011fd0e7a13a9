"""Measure and maximise how well a small MLP's outputs fill their space."""

import lazy_loader

__version__ = "0.4.0"

# __init__.pyi lists the names. Each is imported on first use, so that help does not wait for numba.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
