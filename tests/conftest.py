"""Hypothesis profiles, chosen with --hypothesis-profile, and small shared fixtures."""

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

# The first example may have to wait for a kernel to compile.
_COMMON = {"deadline": None, "database": None, "suppress_health_check": [HealthCheck.too_slow]}
settings.register_profile("quick", max_examples=20, derandomize=True, **_COMMON)
settings.register_profile("thorough", max_examples=500, derandomize=False, **_COMMON)


def pytest_configure(config):
    settings.load_profile(config.getoption("--hypothesis-profile") or "quick")


@pytest.fixture
def thorough(request):
    return request.config.getoption("--hypothesis-profile") == "thorough"


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def idle_machine(monkeypatch):
    """Kernels get the threads that a test sets, however busy the cores are."""
    from spacefill.kernels.runtime import cpu_load, threads

    if (usual := threads.get_threads()) < 2:
        pytest.skip("needs two threads")
    monkeypatch.setattr(cpu_load.CPULoad, "next_threads", lambda self, count: usual)
    threads.POOL.refresh()
    yield
    threads.set_threads(usual)


@pytest.fixture
def compilations():
    """A function that counts the signatures which the exported kernels have been compiled for."""
    from spacefill import kernels

    exported = [getattr(kernels, name) for name in kernels.__all__]
    return lambda: sum(len(getattr(kernel, "signatures", ())) for kernel in exported)
