"""What the benchmarks ran on."""

import importlib.metadata
import platform

import numpy  # noqa: F401 (loads its BLAS)
from llvmlite import binding
from threadpoolctl import threadpool_info

import spacefill as sf

LIBRARIES = ("numba", "numpy", "scipy", "pandas", "jax", "evosax", "torch", "cma", "scikit-learn")


def machine():
    """Measured on:"""
    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in LIBRARIES)
    processor = f"{sf.get_threads()} cores of a {binding.get_host_cpu_name()} processor"
    kernels = {
        f"{pool['internal_api']} with its {pool.get('architecture', 'default')} kernels"
        for pool in threadpool_info()
        if pool["user_api"] == "blas"
    }
    text = (
        f"{processor}, Python {platform.python_version()}, {versions}.\n"
        f"BLAS is {', '.join(sorted(kernels))}."
    )
    print(text)
    return text


SECTIONS = [machine]
