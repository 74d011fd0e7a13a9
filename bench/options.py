"""What the command line asks of every benchmark. run.py fills it in."""

import argparse

OPTIONS = argparse.Namespace(
    tables=None, outliers=None, only=None, cache=None, arf_python=None, baseline=None, quick=False
)


class Unavailable(Exception):
    """A table needs something that the command line did not give."""


def sized(full, tiny):
    return tiny if OPTIONS.quick else full


def cached(function):
    """With --cache, a peer runs once for the same arguments. A trial's results are not kept."""
    import joblib

    return joblib.Memory(sized(OPTIONS.cache, None), verbose=0).cache(function)
