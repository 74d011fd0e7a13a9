"""The fast way to compile. It subclasses numba's internals, so only tested versions import it."""
