from spacefill.kernels import *  # noqa: F403
