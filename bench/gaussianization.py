"""Gaussianizing numbers, beside zuko, a Gaussian mixture, QuantileTransformer and RBIG."""

import functools

import datasets
import numpy as np
from datasets import fitted
from options import OPTIONS, sized
from peers import flows as peers
from sklearn.datasets import load_breast_cancer
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import QuantileTransformer, StandardScaler
from timing import duration, table, timed

import spacefill as sf
from spacefill.sklearn import Gaussianizer

TABLES = "fertility", "housing", "planets", "randhie", "seattle_weather"
ZUKO_SECONDS, LARGE_TABLE = 30, 10_000
LOST = []


def _quantiles(rows):
    count = min(1000, len(rows))
    return QuantileTransformer(n_quantiles=count, output_distribution="normal", random_state=0)


def _whitening(rows, first=None):
    return make_pipeline(first or StandardScaler(), PCA(whiten=True)).fit(rows).transform


_sliced = functools.partial(fitted, loss="sliced")


def gaussianization():
    """SW / NN on unseen rows of made-up tables, as the mean of 3. Ideal is about 1.1 / 0.5."""
    methods = {
        "spacefill": fitted,
        "loss=sliced": _sliced,
        "whitening": _whitening,
        "QuantileTransformer": lambda rows: _whitening(rows, _quantiles(rows)),
        "RBIG": lambda rows: peers.rbig(rows, most=30).forward,
    }
    seconds = {name: [] for name in methods}

    def cell(draw, method):
        scores = []
        for rng in map(np.random.default_rng, range(sized(3, 1))):
            transform, spent = timed(methods[method], draw(sized(10_000, 300), rng))
            scores += [datasets.scores(transform(draw(2000, rng)), rng) for _ in range(2)]
            seconds[method].append(spent)
        return "{:.2f} / {:.2f}".format(*np.mean(scores, axis=0))

    def rows():
        for draw in datasets.banana, datasets.moons, datasets.ring, datasets.skewed:
            yield [draw.__name__, *(cell(draw, method) for method in methods)]
        yield ["median time", *(duration(np.median(spent)) for spent in seconds.values())]

    return table(["data", *methods], rows())


class Contest:
    """Four fifths of a real table to fit on, and the rest to judge by."""

    def __init__(self, rows):
        self.rng = rng = np.random.default_rng(0)
        self.held, self.seen = np.split(rng.permutation(rows), [len(rows) // 5])
        fitted(self.seen, steps=2)  # Compiles.
        self.net, self.seconds = timed(fitted, self.seen)
        self.scores = peers.NormalScores(self.seen)
        self.u, self.unseen = (self.scores.forward(part, rng) for part in (self.seen, self.held))
        self.copula = peers.copula(self.u).log_density(self.unseen).mean()

    def gain(self, model):
        return model.log_density(self.unseen).mean() - self.copula

    def peers(self):
        validation, training = np.split(self.u, [len(self.u) // 10])
        if len(self.seen) > sized(LARGE_TABLE, 460):
            yield "zuko", *timed(peers.spline_flow, training, validation, sized(ZUKO_SECONDS, 1))
        yield "Gaussian mixture", *timed(peers.mixture, training, validation)
        yield "RBIG", *timed(peers.rbig, training, validation)
        yield "Gaussian copula", *timed(peers.copula, self.u)

    def figures(self, seconds, gain, z, sample, inverse):
        """Fit time, gain, NN, AUC, and the seconds for a sampled row and for an inverted one."""
        generated, spent = timed(sample, len(self.held))
        nn = None if z is None else datasets.scores(z, self.rng)[1]
        back = None if z is None else timed(inverse, z)[1] / len(z)
        return (
            seconds,
            gain,
            nn,
            datasets.tree_auc(self.held, generated),
            spent / len(generated),
            back,
        )

    def raw(self, model):
        return lambda given: self.scores.inverse(model(given))

    def results(self):
        net, held = self.net, self.held
        gain = self.gain(fitted(self.u))
        yield "spacefill", self.figures(self.seconds, gain, net(held, 0), net.sample, net.inverse)
        for name, model, seconds in self.peers():
            z = model.forward and model.forward(self.unseen)
            ways = self.raw(model.sample), self.raw(model.inverse)
            yield name, self.figures(model.seconds or seconds, self.gain(model), z, *ways)
        quantiles, seconds = timed(_quantiles(self.seen).fit, self.seen)
        back = quantiles.inverse_transform

        def sample(count):
            return back(self.rng.standard_normal((count, held.shape[1])))

        yield (
            "QuantileTransformer",
            self.figures(seconds, None, quantiles.transform(held), sample, back),
        )

    def seconds_to(self, gain):
        """The first of ever longer runs that reaches `gain`."""
        for steps in 500 * 2 ** np.arange(0, 5, 0.5):
            net, seconds = timed(fitted, self.u, steps=round(steps))
            if self.gain(net) >= gain:
                return seconds
        return np.inf

    def returned(self):
        misses = np.abs(self.net.inverse(self.net(self.held)) - self.held)
        return np.mean((misses <= 1e-3 * self.seen.std(axis=0)).all(axis=1))

    def flagged(self):
        """For each column, the share of rows that score low when moved 10 deviations either way."""
        low, rows = np.quantile(self.net.log_density(self.held), 0.01), self.held[:1000]
        moves = np.diag(10 * self.seen.std(axis=0))
        return [np.mean(self.net.log_density([rows + move, rows - move]) < low) for move in moves]


@functools.cache
def _contests():
    """Each table's numbers, in the rows that have them all."""
    frames = datasets.real_tables(*TABLES) if OPTIONS.tables else {}
    tables = {
        name: frame.select_dtypes("number").dropna(axis=1, how="all").dropna().to_numpy(float)
        for name, frame in frames.items()
    }
    tables["breast cancer"] = load_breast_cancer().data
    contests = {name: Contest(rows) for name, rows in tables.items()}
    return {name: (contest, dict(contest.results())) for name, contest in contests.items()}


def gaussianization_tables():
    """On the numbers of real tables, without rows that have gaps, and a fifth that no method saw.

    The peers are fitted to the columns' normal scores, with ties spread at random, and zuko gets 30
    seconds. Gain is the mean log-density of those scores over a Gaussian copula's, in nats, and
    ours comes from a second fit, to the same scores. NN and AUC are 0.5 at best, and noisy on small
    tables.
    """
    styles = duration, "{:.2f}".format, "{:.2f}".format, "{:.2f}".format, duration, duration
    rows = []
    for name, (contest, results) in _contests().items():
        for method, found in results.items():
            cells = ["" if f is None else style(f) for style, f in zip(styles, found, strict=True)]
            size = "{:,} x {}".format(*contest.seen.shape)
            rows.append([f"{name}, {size}" if method == "spacefill" else "", method, *cells])
        for measure, place, sign in ("gain", 1, 1), ("AUC", 3, -1):
            scores = {m: sign * f[place] for m, f in results.items() if f[place] is not None}
            if (winner := max(scores, key=scores.get)) != "spacefill":
                LOST.append(f"{measure} on {name}, to {winner}")
    header = ["table", "method", "fit", "gain", "NN", "AUC", "sample a row", "invert a row"]
    return table(header, rows)


def gaussianization_targets():
    """The Gaussianizer's other checks, with default settings, on unseen rows."""

    def rows():
        for name, (contest, results) in _contests().items():
            flagged = contest.flagged()
            yield [f"{name}: rows that come back to 1e-3", f"{contest.returned():.2%}"]
            shares = f"{np.mean(flagged):.1%}; {min(flagged):.0%} in the worst column"
            yield [f"{name}: rows moved by 10 deviations that score in the lowest 1%", shares]
            if zuko := results.get("zuko"):
                ours, seconds = results["spacefill"], contest.seconds_to(zuko[1])
                race = f"{duration(seconds)} against {duration(zuko[0])}: {zuko[0] / seconds:.0f}x"
                yield [f"{name}: time to zuko's best log-density", race]
                speeds = f"{zuko[4] / ours[4]:.0f}x, {zuko[5] / ours[5]:.0f}x"
                yield [f"{name}: rows a second over zuko's, sampled and inverted", speeds]
                times = duration(ours[0]), duration(timed(_sliced, contest.seen)[1])
                yield [f"{name}: the default fit, and that of loss=sliced", ", ".join(times)]
        rng = np.random.default_rng(0)
        net, unseen = fitted(datasets.banana(10_000, rng)), datasets.banana(50_000, rng)
        divergence = np.mean(datasets.banana_log_density(unseen) - net.log_density(unseen))
        mesh = np.stack(np.meshgrid(np.arange(-7, 7, 0.02), np.arange(-6, 40, 0.05)), axis=-1)
        yield ["banana: KL divergence from the true density", f"{divergence:.4f}"]
        yield [
            "banana: the density's integral",
            f"{np.exp(net.log_density(mesh)).sum() / 1000:.4f}",
        ]
        pipeline = make_pipeline(Gaussianizer(random_state=0), LogisticRegression())
        accuracy = cross_val_score(pipeline, *load_breast_cancer(return_X_y=True)).mean()
        yield ["breast cancer: logistic regression's accuracy in a pipeline", f"{accuracy:.3f}"]

    return table(["check", "result"], rows())


def gaussianization_speed():
    """The sliced loss, with the same batch and steps in PyTorch, on moons, through 2,64,64,2."""
    from peers import eager

    rng = np.random.default_rng(0)
    training, held = datasets.moons(10_000, rng), datasets.moons(2000, rng)
    white = _whitening(training)
    net = sf.Network.random((2, 64, 64, 2), "tanh", "identity", bias="random", rng=0)

    def row(batch, parts, steps):
        options = {"batch": batch, "parts": parts, "steps": steps, "rate": 0.01}
        _sliced(training, steps=2)
        ours, seconds = timed(_sliced, training, **options)
        peer, peer_seconds = timed(eager.gaussianize, net, white(training), **options)
        scores = [datasets.scores(outputs, rng)[0] for outputs in (ours(held), peer(white(held)))]
        times = duration(seconds), duration(peer_seconds), f"{peer_seconds / seconds:.1f}x"
        return [
            f"{steps:,} steps of {parts} x {batch:,} rows",
            *times,
            "{:.2f}, {:.2f}".format(*scores),
        ]

    steps = sized(2000, 20)
    header = ["recipe", "spacefill", "PyTorch", "ratio", "SW of each"]
    return table(header, (row(*case) for case in ((256, 1, steps), (1024, 2, steps))))


SECTIONS = [gaussianization, gaussianization_tables, gaussianization_targets, gaussianization_speed]
