"""Adversarial random forests: `python forests.py FILE.npz` replaces the file with their samples.

arfpy 0.1.1 calls a function that NumPy 2.4 removed, so it may need an interpreter of its own.
The file has `rows`, with codes for text and NaN for gaps, `is_text`, and the `count` to draw.
"""

import sys
import time

import numpy as np
import pandas as pd
from arfpy.arf import arf

MOST_LEVELS = 24  # Numbers with so few values are given as categories, which arfpy draws exactly.


def _encoded(rows, is_text):
    """arfpy takes no gaps. They become a category, or a flag beside the column's median."""
    columns = {}
    for j, values in enumerate(rows.T):
        levels, codes = np.unique(values, return_inverse=True)
        if is_text[j] or len(levels) <= MOST_LEVELS:
            columns[f"level{j}"] = pd.Categorical(codes)
            continue
        columns[f"number{j}"] = np.nan_to_num(values, nan=np.nanmedian(values))
        if np.isnan(values).any():
            columns[f"gap{j}"] = pd.Categorical(np.isnan(values).astype(int))
    return pd.DataFrame(columns)


def _decoded(drawn, rows):
    """Each number moves to the nearest that its column has, which keeps its steps and range."""
    for j, levels in enumerate(map(np.unique, rows.T)):
        if f"level{j}" in drawn:
            yield levels[drawn[f"level{j}"].to_numpy(int)]
            continue
        known = levels[~np.isnan(levels)]
        values = known[np.searchsorted((known[1:] + known[:-1]) / 2, drawn[f"number{j}"])]
        yield np.where(np.asarray(drawn.get(f"gap{j}", 0)) == 1, np.nan, values)


def main(path):
    with np.load(path) as file:
        rows, is_text, count = file["rows"], file["is_text"], int(file["count"])
    np.random.seed(0)
    began = time.process_time()
    forest = arf(_encoded(rows, is_text), verbose=False)
    forest.forde()
    seconds = time.process_time() - began
    np.savez(path, rows=np.column_stack(list(_decoded(forest.forge(count), rows))), seconds=seconds)


if __name__ == "__main__":
    main(sys.argv[1])
