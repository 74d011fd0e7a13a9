"""Networks of earlier formats. A one-to-one map of format 2 or 3 began with a whitening matrix."""

from collections.abc import Mapping
from typing import Any

import numpy as np

_LARGEST = np.finfo(np.float64).max


def description_from_format_1(meta: dict[str, Any]) -> dict[str, Any]:
    extras = ["input_offset"] if meta.pop("has_input_offset", False) else []
    return {"bias": True, "columns": None, "output_columns": None, "extras": extras} | meta


def current_maps(arrays: Mapping[str, np.ndarray]) -> Mapping[str, np.ndarray]:
    if "order" not in arrays and "coefficients" not in arrays:
        arrays = _maps_from_format_2(arrays)
    return maps_from_format_3(arrays) if "whitening" in arrays else arrays


def _maps_from_format_2(arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """It had curves and exact relations alone, in the table's order."""
    width, bounds = len(arrays["grid"]), arrays["bounds"]
    zeros, falses, integers = np.zeros(width), np.zeros(width, bool), np.zeros(width, np.int64)
    is_derived = np.isin(np.arange(width), arrays["derived"])
    return {
        **dict.fromkeys(("origin", "offset", "raw_grid", "totals"), zeros),
        **dict.fromkeys(("all_levels", "has_gap", "is_exact", "has_scale"), falses),
        **dict.fromkeys(("features", "reach"), integers),
        **dict.fromkeys(("lookups", "margins"), zeros[:0]),
        **dict.fromkeys(("pairs", "coded"), np.zeros((0, 2), np.int64)),
        "is_level": np.zeros_like(arrays["is_atom"]),
        "order": np.arange(width),
        "stride": zeros + 1,
        "limits": np.where(is_derived, [[-_LARGEST], [_LARGEST]], bounds.reshape(2, width)),
        "keys": integers - 1,
        "whitening": np.eye(width),
        "ranges": np.zeros((0, 2)),
        "takes_gaps": np.zeros(1, bool),
        **arrays,
    }


def maps_from_format_3(arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Each row of the whitening becomes a regression on the earlier scores."""
    from scipy.special import ndtr

    whitening, width = arrays["whitening"], len(arrays["order"])
    is_triangular = whitening.shape == (width, width) and not np.triu(whitening, 1).any()
    if not (is_triangular and np.diag(whitening).min() > 0):
        raise ValueError("its whitening must be lower triangular, with a positive diagonal")
    atoms = np.add.reduceat(arrays["is_level"].astype(np.int64), arrays["starts"][:-1])
    levels = atoms + 1 + arrays["has_gap"]
    levels *= levels > 1
    # Only a column of nothing but levels shows their shares, as the lengths of their pieces.
    lengths = np.split(np.diff(ndtr(arrays["u"]), append=0)[arrays["is_level"]], np.cumsum(atoms))
    coefficients, shares = [], []
    for j, row in enumerate(whitening):
        coefficients += [
            -row[:j] / row[j],
            np.zeros(j),
            [0, row[j] ** -2],
            np.zeros(levels[j]),
            [1],
        ]
        sizes = np.r_[lengths[j], 1e-6, 0.1] if arrays["all_levels"][j] else np.ones(levels[j])
        shares.append(sizes[: levels[j]] / sizes[: levels[j]].sum())
    return {
        **arrays,
        **dict.fromkeys(
            ("has_bends", "has_logits", "has_spread", "is_ordered"), np.zeros(width, bool)
        ),
        "shares": np.concatenate(shares),
        "indicators": np.full(levels.sum(), -1),
        "coefficients": np.concatenate(coefficients).astype(np.float32),
    }
