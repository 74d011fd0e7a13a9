"""One recorded seed for each run, and independent keys derived from it."""

import hashlib
import numbers
import secrets
from typing import Any

import numpy as np

from . import checks


def generator_from(rng: Any) -> np.random.Generator:
    """`np.random.default_rng(rng)`, with an error that names the argument."""
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError) as error:
        raise ValueError(f"rng must be a seed or a NumPy generator, got {rng!r}") from error


def seed_from(rng: Any) -> int:
    """A whole number that repeats the run, from anything that `default_rng` takes."""
    if rng is None:
        return secrets.randbelow(2**32)
    if isinstance(rng, numbers.Integral):
        return checks.whole("the seed", rng, 0, 2**1024)
    return int(generator_from(rng).integers(2**53))


def key(seed: int, purpose: str) -> int:
    """A kernel seed for one use, so that, say, training and the final estimate share no draws."""
    digest = hashlib.blake2b(f"{seed} {purpose}".encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little") >> 1  # Kernels take a signed 64-bit integer.
