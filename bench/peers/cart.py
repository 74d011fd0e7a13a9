"""Sequential CART, as in synthpop: each cell is a real one, from the earlier cells' leaf."""

import numpy as np
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

LEAF_ROWS = 5  # synthpop's default.


def samples(rows, is_text, count, rng):
    """Rows are an array, with codes for text. A gap counts as a value below all others."""
    known = np.where(np.isnan(rows), np.nanmin(rows, axis=0) - 1, rows)
    donors = np.empty((count, rows.shape[1]), int)
    donors[:, 0] = rng.integers(len(rows), size=count)
    for j in range(1, rows.shape[1]):
        kind = DecisionTreeClassifier if is_text[j] else DecisionTreeRegressor
        tree = kind(min_samples_leaf=LEAF_ROWS, random_state=0).fit(known[:, :j], known[:, j])
        leaves, wanted = tree.apply(known[:, :j]), tree.apply(known[donors[:, :j], range(j)])
        order = np.argsort(leaves)
        first, stop = (np.searchsorted(leaves[order], wanted, side) for side in ("left", "right"))
        donors[:, j] = order[rng.integers(first, stop)]
    return rows[donors, range(rows.shape[1])]
