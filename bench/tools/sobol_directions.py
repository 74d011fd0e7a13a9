"""Write spacefill/kernels/sf/sobol.npy: the first Sobol direction numbers, taken from SciPy.

The numbers are those of S. Joe and F. Y. Kuo, "Constructing Sobol sequences with better
two-dimensional projections" (2008). Row k holds the top 16 bits of direction k.
"""

from pathlib import Path

import numpy as np
from scipy.stats import qmc

BITS, DIMENSIONS = 10, 1024

if __name__ == "__main__":
    points = qmc.Sobol(DIMENSIONS, scramble=False).random_base2(BITS)
    # SciPy walks in Gray-code order, in which point 2^(k+1) - 1 is direction k by itself.
    directions = points[2 ** np.arange(1, BITS + 1) - 1] * 2**16
    np.save(
        Path(__file__).parents[2] / "spacefill/kernels/sf/sobol.npy", directions.astype(np.uint16)
    )
