"""Adversarial random forests: `python forests.py FILE.npz` replaces the file with their samples.

arfpy 0.1.1 fails on NumPy 2.4 and on pandas 3, so it may need an interpreter of its own.
The file has `rows`, with codes for text and NaN for gaps, `is_text`, and the `count` to draw.
"""

import sys
import time

import numpy as np
import pandas as pd
from arfpy.arf import arf

MOST_LEVELS = 24  # Numbers with so few values are given as categories, which arfpy draws exactly.
COMMON_SHARE = 0.05  # So is any other value that this share of the rows have.


def _special(values, is_text):
    """The values that are drawn as categories. NaN is one, since arfpy takes no gaps."""
    levels, counts = np.unique(values, return_counts=True)
    if is_text or len(levels) <= MOST_LEVELS:
        return levels
    return levels[np.isnan(levels) | (counts >= COMMON_SHARE * len(values))]


def _is_among(values, special):
    return np.isin(values, special) | np.isnan(values)


def _encoded(rows, specials):
    """Each column as a category, a number, or both. The last category stands for the number."""
    columns = {}
    for j, (values, special) in enumerate(zip(rows.T, specials, strict=True)):
        is_special = _is_among(values, special)
        if is_special.any():
            codes = np.where(is_special, np.searchsorted(special, values), len(special))
            columns[f"level{j}"] = pd.Categorical(codes)
        if not is_special.all():
            columns[f"number{j}"] = np.nan_to_num(values, nan=np.nanmedian(values))
    return pd.DataFrame(columns)


def _decoded(drawn, rows, specials):
    """Each number moves to the nearest that its column has, which keeps its steps and range."""
    for j, (values, special) in enumerate(zip(rows.T, specials, strict=True)):
        codes = np.asarray(drawn.get(f"level{j}", np.zeros(len(drawn))), int)
        column, is_number = np.append(special, np.nan)[codes], codes == len(special)
        if is_number.any():
            known = np.unique(values[~_is_among(values, special)])
            nearest = np.searchsorted((known[1:] + known[:-1]) / 2, drawn[f"number{j}"])
            column[is_number] = known[nearest[is_number]]
        yield column


def main(path):
    with np.load(path) as file:
        rows, is_text, count = file["rows"], file["is_text"], int(file["count"])
    specials = list(map(_special, rows.T, is_text))
    np.random.seed(0)
    began = time.process_time()
    forest = arf(_encoded(rows, specials), verbose=False)
    forest.forde()
    seconds = time.process_time() - began
    columns = list(_decoded(forest.forge(count), rows, specials))
    np.savez(path, rows=np.column_stack(columns), seconds=seconds)


if __name__ == "__main__":
    main(sys.argv[1])
