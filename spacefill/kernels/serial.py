"""The kernels with their loops on the calling thread, for use inside your own `prange`.

Each has the name, signature and results of its twin in `spacefill.kernels`.
"""

from spacefill import kernels as _kernels

__all__ = _kernels.__all__
for _name in __all__:
    globals()[_name] = getattr(getattr(_kernels, _name), "serial", getattr(_kernels, _name))
