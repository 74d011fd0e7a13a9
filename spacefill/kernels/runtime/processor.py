"""The family of processor that kernels are compiled for."""

from llvmlite import binding

# `platform.machine()` may name the hardware instead, as for an x86 Python on Windows for ARM.
_TRIPLE = binding.get_process_triple()
IS_X86 = _TRIPLE.startswith("x86_64")
IS_ARM = _TRIPLE.startswith(("aarch64", "arm64"))
