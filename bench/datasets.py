"""Tables, and how to judge samples. A made-up table is a function that draws `count` rows."""

import warnings

import numpy as np
import pandas as pd
from options import OPTIONS, Unavailable, sized

import spacefill as sf

ADULT_COLUMNS = [
    "age", "workclass", "fnlwgt", "education", "education_num", "marital_status", "occupation",
    "relationship", "race", "sex", "capital_gain", "capital_loss", "hours", "country", "income",
]  # fmt: skip
MOST_HELD_OUT = 6000


def banana(count, rng):
    a, b = rng.standard_normal((2, count))
    return np.column_stack([a, a * a - 1 + b / 2])


def moons(count, rng):
    angle, lower = rng.uniform(0, np.pi, count), rng.integers(2, size=(count, 1))
    arc = np.column_stack([np.cos(angle), np.sin(angle)])
    return np.where(lower, (1, 0.5) - arc, arc) + 0.08 * rng.standard_normal((count, 2))


def ring(count, rng):
    angle = rng.integers(8, size=count) * np.pi / 4
    centres = 2 * np.column_stack([np.cos(angle), np.sin(angle)])
    return centres + 0.15 * rng.standard_normal((count, 2))


def skewed(count, rng):
    """Five mixed sources: log-normal, Student's t with 3 degrees, exponential, uniform, bent."""
    sources = [
        rng.lognormal(0, 0.8, count),
        rng.standard_t(3, count),
        rng.exponential(1, count),
        rng.uniform(-1, 1, count),
    ]
    sources.append(sources[3] ** 2 + 0.3 * rng.standard_normal(count))
    return np.column_stack(sources) @ (
        np.eye(5) + 0.4 * np.random.default_rng(5).normal(size=(5, 5))
    )


def dependent(count, rng):
    """Ten skewed columns, each of which bends the next."""
    sources = rng.exponential(size=(count, 10))
    return sources + np.sin(np.roll(sources, 1, axis=1))


def fitted(rows, rng=0, **options):
    """The Gaussianizer's map, without its notices."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return sf.gaussianize(rows, rng=rng, **options).network


def scores(outputs, rng):
    """SW and NN, written apart from spacefill's own report."""
    from scipy.spatial import cKDTree
    from scipy.special import ndtri

    count, width = outputs.shape
    directions = np.random.default_rng(0).standard_normal((width, 256))
    directions /= np.linalg.norm(directions, axis=0)
    quantiles = ndtri((np.arange(count) + 0.5) / count)[:, None]

    def gap(rows):
        return np.sqrt(np.mean((np.sort(rows @ directions, axis=0) - quantiles) ** 2))

    usual = np.mean([gap(rng.standard_normal(outputs.shape)) for _ in range(20)])
    both = np.vstack([outputs, rng.standard_normal(outputs.shape)])
    neighbour = cKDTree(both).query(both, 2)[1][:, 1]
    own_kind = (neighbour < count) == (np.arange(2 * count) < count)
    return gap(outputs) / usual, own_kind.mean()


def banana_log_density(rows):
    a, b = rows.T
    return -(a * a + 4 * (b - a * a + 1) ** 2) / 2 - np.log(np.pi)


def real_table(name):
    """A data frame, as pandas reads it. Earthquakes lose their times, ids, places and sources."""
    if OPTIONS.tables is None:
        raise Unavailable("it needs --tables")
    if name == "adult":
        path = OPTIONS.tables / "adult.data"
        frame = pd.read_csv(path, names=ADULT_COLUMNS, na_values="?", skipinitialspace=True)
    else:
        frame = pd.read_csv(
            OPTIONS.tables / f"{name}.csv", index_col=0 if name == "loans" else None
        )
    if name == "earthquakes":
        frame = frame.drop(
            columns=["time", "id", "updated", "place", "locationSource", "magSource"]
        )
    return sized(frame, frame.sample(min(600, len(frame)), random_state=0))


def real_tables(*names):
    """Those of the named tables that the command line wants."""
    return {name: real_table(name) for name in names if name in (OPTIONS.only or names)}


def split(frame, seed):
    """Rows to fit on, and a fifth to judge by."""
    order = np.random.default_rng(seed).permutation(len(frame))
    held = min(len(frame) // 5, MOST_HELD_OUT)
    return frame.iloc[order[held:]], frame.iloc[order[:held]]


def is_text(frame):
    return np.array([not pd.api.types.is_numeric_dtype(frame[name]) for name in frame])


def codes(frame, like):
    """An array, with text as its place among the labels of the table `like`, and gaps as NaN."""
    numbers = {}
    for name in like.columns[is_text(like)]:
        labels = sorted(like[name].dropna().unique())
        numbers[name] = frame[name].astype(object).map({x: i for i, x in enumerate(labels)})
    return frame.assign(**numbers)[like.columns].to_numpy(float, na_value=np.nan)


def copied_share(drawn, seen):
    """The share of rows that equal one training row in at least three quarters of their cells."""
    return np.mean([(row == seen).mean(axis=1).max() >= 0.75 for row in drawn])


def tree_auc(real, generated):
    """How well boosted trees tell the two apart, on the half that they did not see. Ideal: 0.5."""
    from sklearn.ensemble import HistGradientBoostingClassifier
    from sklearn.model_selection import StratifiedKFold, cross_val_score

    rows, labels = np.vstack([real, generated]), np.arange(2 * len(real)) >= len(real)
    trees = HistGradientBoostingClassifier(max_iter=100, early_stopping=False)
    halves = StratifiedKFold(2, shuffle=True, random_state=0)
    return cross_val_score(trees, rows, labels, cv=halves, scoring="roc_auc").mean()
