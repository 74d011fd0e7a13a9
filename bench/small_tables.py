"""The Gaussianizer on the tables that most people have, and as a detector of outliers."""

import warnings

import datasets
import numpy as np
import pandas as pd
from datasets import fitted
from options import OPTIONS, Unavailable, sized
from peers import cart
from sklearn import datasets as bundled
from sklearn.ensemble import IsolationForest, RandomForestClassifier, RandomForestRegressor
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import NearestNeighbors
from timing import table

import spacefill as sf

KEPT_SHARE = 0.8
MOST_FITTED = 10_000
LOST = []


def _with_effect(index):
    """A table, and a function of rows that its column y follows."""
    rng = np.random.default_rng([2027, index])
    count, others = np.exp(rng.uniform(np.log([300, 5]), np.log([5000, 60]))).round().astype(int)
    factors = rng.normal(size=(count, 3)) @ rng.normal(size=(3, others))
    frame = pd.DataFrame(factors + rng.normal(size=(count, others))).add_prefix("c")
    if index % 2:
        means = dict(zip("abcd", rng.permutation([1.5, -1.5, -1.5, 1.5]), strict=True))
        frame["x"] = rng.choice([*means], count)
        effect = lambda rows: rows["x"].map(means).astype(float)  # noqa: E731
    else:
        bend = rng.choice([np.square, lambda x: 2.5 * np.abs(x), lambda x: 2 * np.sin(2 * x)])
        frame["x"] = rng.normal(size=count)
        effect = lambda rows: bend(rows["x"])  # noqa: E731
    frame["y"] = effect(frame) + rng.normal(size=count)
    return frame[rng.permutation(frame.columns)], effect


def kept_effects():
    """Made-up tables of 300 to 5,000 rows, with one strong effect among 5 to 60 other columns.

    The columns come in random order. A run keeps the effect if its correlation with y in samples is
    at least 0.8 of that in the table.
    """

    def share(index):
        frame, effect = _with_effect(index)
        drawn = fitted(frame, rng=index).sample(5000, 0, as_frame=True)
        return effect(drawn).corr(drawn["y"]) / effect(frame).corr(frame["y"])

    def row(name, first):
        shares = np.array([share(index) for index in range(first, sized(60, 2), 2)])
        kept = f"{np.sum(shares >= KEPT_SHARE)} of {len(shares)}"
        return [name, kept, f"{np.median(shares):.2f}", f"{shares.min():.2f}"]

    cases = ("a bend", 0), ("a label's means", 1)
    return table(["effect", "kept", "median share", "least"], (row(*case) for case in cases))


def _labelled_tables():
    for name in "iris", "wine", "breast_cancer", "digits", "diabetes":
        frame = getattr(bundled, f"load_{name}")(as_frame=True).frame
        yield (
            name,
            frame if name == "diabetes" else frame.assign(target="c" + frame.target.map(str)),
        )
    if OPTIONS.tables:
        frame = datasets.real_table("penguins_raw").rename(columns={"Species": "target"})
        yield "penguins", frame.iloc[:, [4, 9, 10, 11, 12, 13, 2]]


def trained_on_samples():
    """A forest is trained on as many samples as there were rows, and tested on real, unseen rows.

    Its score is the accuracy, or R^2 on diabetes, as the mean of 5 splits. A copy equals one
    training row in three quarters of its cells; the last column shows how often unseen rows do.
    """

    def one_split(frame, seed):
        seen, held = datasets.split(frame, seed)
        ours = fitted(seen, rng=seed).sample(len(seen), seed, as_frame=True)
        ours, seen, held = (datasets.codes(rows, frame) for rows in (ours, seen, held))
        is_text = datasets.is_text(frame)
        theirs = cart.samples(seen, is_text, len(seen), np.random.default_rng(seed))
        kind = RandomForestClassifier if is_text[-1] else RandomForestRegressor
        forests = (kind(random_state=0).fit(x[:, :-1], x[:, -1]) for x in (ours, theirs, seen))
        scores = [forest.score(held[:, :-1], held[:, -1]) for forest in forests]
        return *scores, *(datasets.copied_share(rows, seen) for rows in (ours, theirs, held))

    def row(name, frame):
        found = np.mean([one_split(frame, seed) for seed in range(sized(5, 1))], axis=0)
        if found[1] > found[0] + 0.005:
            LOST.append(name)
        return [name, *(f"{x:.3f}" for x in found[:3]), *(f"{x:.1%}" for x in found[3:])]

    header = ["table", "spacefill", "CART", "real rows", "our copies", "CART's", "unseen rows'"]
    return table(header, (row(*case) for case in _labelled_tables()))


def small_maps():
    """On the fifth of the rows that a fit never saw, over 5 splits.

    The gain is the log-density over that of the map's start, in nats, from the fit's own report.
    """

    def one_split(frame, seed):
        seen, held = datasets.split(frame, seed)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            result = sf.gaussianize(seen, rng=seed)
        sw = datasets.scores(result.network(held, seed), np.random.default_rng(0))[0]
        return sw, result.report.gain, result.report.gain / (result.report.gain_error or 1)

    def row(name, frame):
        sw, gains, errors = np.transpose([one_split(frame, seed) for seed in range(sized(5, 1))])
        return [name, f"{np.median(sw):.2f}", f"{np.median(gains):.2f}", f"{errors.min():.1f}"]

    cases = dict(_labelled_tables())
    cases["breast_cancer"] = cases["breast_cancer"].drop(columns="target")
    if OPTIONS.tables:
        cases |= datasets.real_tables("fertility", "planets", "seattle_weather")
    header = ["table", "median SW", "median gain", "least gain, in standard errors"]
    return table(header, (row(*case) for case in cases.items()))


def outlier_splits(path):
    """Rows to fit on, rows to score and their labels: clean, and then contaminated."""
    with np.load(path) as file:
        rows, is_outlier = file["X"].astype(float), file["y"] == 1
    order = np.random.default_rng(0).permutation(len(rows))
    normal = order[~is_outlier[order]]
    seen, unseen = np.array_split(normal, 2)
    scored, some = np.r_[unseen, np.flatnonzero(is_outlier)], order[:MOST_FITTED]
    yield rows[seen[:MOST_FITTED]], rows[scored], is_outlier[scored]
    yield rows[some], rows[some], is_outlier[some]


def outliers():
    """AUC in percent on sets from ADBench (Han and others, 2022), as clean, contaminated.

    A clean fit has half of the normal rows, and scores the rest and the outliers. A contaminated
    one scores the rows that it was fitted on. The peers are the distance to the fifth nearest
    standardised row, and scikit-learn's `IsolationForest`. A loss is by over 1 point, to either.
    """
    if OPTIONS.outliers is None:
        raise Unavailable("it needs --outliers")

    def aucs(seen, scored, labels):
        net, spreads = fitted(seen), seen.std(axis=0) + 1e-12
        distances = NearestNeighbors().fit(seen / spreads).kneighbors(scored / spreads)[0]
        forest = IsolationForest(random_state=0).fit(seen)
        scores = net.outlier_score(scored), -net.log_density(scored), distances[:, -1]
        return [100 * roc_auc_score(labels, x) for x in (*scores, -forest.score_samples(scored))]

    def cells(found):
        return ["{:.1f}, {:.1f}".format(*pair) for pair in np.transpose(found)]

    def rows():
        found = []
        for path in sorted(OPTIONS.outliers.glob("*.npz"))[: sized(None, 1)]:
            found.append([aucs(*split) for split in outlier_splits(path)])
            yield [path.stem, *cells(found[-1])]
            for place, kind in enumerate(("clean", "contaminated")):
                ours, _, *peers = found[-1][place]
                if max(peers) > ours + 1:
                    LOST.append(f"{path.stem}, {kind}, by {max(peers) - ours:.1f}")
        yield ["mean", *cells(np.mean(found, axis=0))]

    header = ["set", "`outlier_score`", "minus `log_density`", "fifth nearest", "IsolationForest"]
    return table(header, rows())


SECTIONS = [kept_effects, trained_on_samples, small_maps, outliers]
