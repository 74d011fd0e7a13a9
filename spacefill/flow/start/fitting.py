"""Fitting the start: each column's mean, variance and logits, linear in the earlier columns."""

from typing import NamedTuple

import numpy as np

from spacefill.flow.maps import ColumnMaps
from spacefill.flow.wiring import views, wire_start
from spacefill.kernels.flow import layout
from spacefill.kernels.flow.forward import LEVEL_SHIFT
from spacefill.kernels.flow.network import FARTHEST_LEVEL
from spacefill.training.splitting import find_originals

from .completion import completed_covariance, covariance
from .design import Design, design_of, regressors_of, unseen_bends, with_bends, with_indicators
from .logits import fit_logits
from .ridge import Fit, Moments, ridge_about_strong_effects
from .spreads import fit_spreads

MOST_ROWS, MOST_CELLS = 20_000, 2e7  # The network learns what more would show.
# What a level counts as, in rows, if these rows lack it: one that the table has, and any other.
RARE_ROWS, UNSEEN_ROWS = 0.5, 0.01
MOST_LOGITS, LOGIT_CELLS, FEWEST_LOGIT_ROWS = 128, 15_000, 1500
CLEAR_EVIDENCE = 3.0  # The nats by which a predictor of levels must beat a constant.
# With this many rows, and this many whole ones for each column, the network learns bends, logits
# and heavy tails better than the start does, and a start that has them only hinders it.
PLENTY_OF_ROWS, PLENTY_PER_COLUMN = 5000, 100
MOST_SCREENED, MOST_SMOOTH_ROWS = 128, 4000  # For a column that is fitted on rows of its own.
SPARSE = 0.8  # A column is sparse if it is known less than this times as often as earlier ones.


class Linear(NamedTuple):
    """`regressors @ slopes + biases`, with a column of slopes for each output."""

    slopes: np.ndarray
    biases: np.ndarray


def level_shares(maps: ColumnMaps, intervals: np.ndarray) -> np.ndarray:
    """For each level in turn, its share of the rows whose packed intervals these are."""
    curves, shares = maps.curves, [np.empty(0)]
    for j in np.flatnonzero(curves.levels):
        counts = np.bincount(intervals[:, j, 2], minlength=curves.levels[j] + LEVEL_SHIFT)
        least = np.where(np.arange(curves.levels[j]) == curves.atoms[j], UNSEEN_ROWS, RARE_ROWS)
        shares.append(np.maximum(counts[LEVEL_SHIFT:], least) / len(intervals))
    return np.concatenate(shares)


def fit_start(
    maps: ColumnMaps, rows: np.ndarray, intervals: np.ndarray, rng: np.random.Generator
) -> ColumnMaps:
    """The maps with their regression, for rows in random order and their packed intervals."""
    from scipy.special import ndtri

    rows = rows[:MOST_ROWS]
    whole_rows = np.count_nonzero(~np.isnan(rows).any(axis=1))
    is_linear = len(rows) > PLENTY_OF_ROWS and whole_rows >= PLENTY_PER_COLUMN * maps.width
    low, length, shifted = intervals[:MOST_ROWS].transpose(2, 0, 1)
    levels, atoms = shifted.astype(np.int64) - LEVEL_SHIFT, maps.curves.atoms
    scores = ndtri((low + 0.5 + length * rng.random(low.shape)) / 2**32)
    is_atom = (levels >= 0) & (levels < atoms)
    scores[is_atom] = scores[is_atom].clip(-FARTHEST_LEVEL, FARTHEST_LEVEL)
    scores[levels > atoms] = np.nan
    maps = with_indicators(maps, level_shares(maps, intervals))
    maps = maps if is_linear else with_bends(maps, scores)
    count = int(MOST_CELLS / wire_start(maps).regressors[-1])
    design = design_of(maps, scores[:count], levels[:count])
    independent = len(np.unique(find_originals(rows[:count])))
    fit, means = _regressions(maps, design, independent, rng), design.values.mean(axis=0)
    is_clear = (fit.evidence > CLEAR_EVIDENCE) & (not is_linear)
    logits = [_logits(maps, design, j, fit, is_clear, means) for j in range(maps.width)]
    firsts, known = design.starts[:-1], _information(design)
    slopes = fit.slopes[:, firsts]
    forecasts = Linear(slopes, (means[firsts] - means @ slopes) * maps.has_score)
    variances = np.where(maps.has_score, fit.variances_on_new_rows(known)[firsts], 1.0)
    for j in np.flatnonzero(((atoms > 0) | _is_sparse(design)) & ~maps.curves.all_levels).tolist():
        _refit_on_own_rows(maps, design, j, independent, forecasts, variances)
    added = _allow_for_missing(maps, design, forecasts, variances, logits)
    spreads = Linear(np.zeros((maps.width, maps.width)), np.ones(maps.width))
    if not is_linear:
        usual = design.values @ added + variances
        squares = _squared_misses(design, forecasts) / usual
        is_scored = maps.has_score & ~maps.curves.all_levels
        spreads = Linear(
            *fit_spreads(squares, _is_smooth(maps, design) & is_scored, variances / usual)
        )
    return _with_coefficients(maps, forecasts, Linear(added, variances), logits, spreads)


def _squared_misses(design: Design, forecasts: Linear) -> np.ndarray:
    scores = design.values[:, design.starts[:-1]]
    return (scores - design.values @ forecasts.slopes - forecasts.biases) ** 2


def _is_smooth(maps: ColumnMaps, design: Design) -> np.ndarray:
    return (design.levels == maps.curves.atoms) | (design.levels == layout.NO_LEVEL)


def _is_sparse(design: Design) -> np.ndarray:
    """Which columns are known far less often than those before them.

    EM converges too slowly for these, and has little to add to the rows that know them.
    """
    known = design.known_shares()[design.starts[:-1]]
    return known < SPARSE * np.cumsum(known) / np.arange(1, len(known) + 1)


def _information(design: Design) -> np.ndarray:
    """About the share of the rows' information that missing cells leave each regression."""
    known = design.known_shares()
    return known * known[design.scales == 1].mean() if design.missing else known


def _regressions(maps: ColumnMaps, design: Design, rows: int, rng: np.random.Generator) -> Fit:
    """Of each regressor, on those of earlier columns. One that is never forecast reads none."""
    gram, scales = completed_covariance(design, rows, rng), design.scales
    owners = np.repeat(np.arange(maps.width), np.diff(design.starts))
    within = np.arange(len(owners)) - design.starts[owners]
    is_indicator = within > maps.start.has_bends[owners] * len(layout.BENDS)
    has_few = maps.curves.levels[owners] <= MOST_LOGITS
    stops = design.starts[owners] * np.where(is_indicator, has_few, (within == 0) & (scales > 0))
    scaled = gram * scales[:, None]
    moments = Moments(scaled * scales, scaled, np.diag(gram), stops, rows, _information(design))
    fit = ridge_about_strong_effects(moments)
    return fit._replace(slopes=fit.slopes * scales[:, None])


def _logits(
    maps: ColumnMaps, design: Design, j: int, fit: Fit, is_clear: np.ndarray, means: np.ndarray
) -> Linear:
    """Each level's logit reads the prediction of its indicator, and that of an ordered score."""
    shares, first = maps.start.shares[maps.curves.levels_of(j)], design.starts[j]
    indicators = maps.start.indicators[maps.curves.levels_of(j)]
    marked = np.flatnonzero(indicators >= 0)
    atoms = np.arange(maps.curves.atoms[j] if len(shares) <= MOST_LOGITS else 0)
    owners = np.r_[marked, atoms]
    targets = np.r_[
        design.starts[j + 1] - len(marked) + indicators[marked], np.full(len(atoms), first)
    ]
    owners, targets = owners[is_clear[targets]], targets[is_clear[targets]]
    if not len(targets):
        return Linear(np.zeros((0, len(shares))), np.zeros(len(shares)))
    values = design.values[: max(LOGIT_CELLS // len(shares), FEWEST_LOGIT_ROWS)]
    slopes, leverages = fit.slopes[:first, targets], fit.leverages[targets]
    fitted = values[:, :first] @ slopes - means[:first] @ slopes
    # These are the predictions that fits without each row would make for it.
    predictors = (fitted - leverages * (values[:, targets] - means[targets])) / (1 - leverages)
    factors, biases = fit_logits(
        predictors, owners, design.levels[: len(values), j], np.log(shares)
    )
    slopes = slopes * factors @ (owners[:, None] == np.arange(len(shares)))
    return Linear(slopes, biases - means[:first] @ slopes)


def _refit_on_own_rows(
    maps: ColumnMaps, design: Design, j: int, rows: int, forecasts: Linear, variances: np.ndarray
) -> None:
    """Fit a column's score on the rows where it is known, apart from peaks, which have logits."""
    first, smooth = design.starts[j], np.flatnonzero(design.levels[:, j] == maps.curves.atoms[j])
    forecasts.slopes[:, j], forecasts.biases[j], variances[j] = 0, 0, 1
    if len(smooth) < 5:
        return
    smooth = smooth[:MOST_SMOOTH_ROWS]
    scales = (design.scales * ~unseen_bends(maps, design, smooth))[:first]
    values = design.values[smooth, : first + 1] * np.r_[scales, 1]
    means = values.mean(axis=0)
    values -= means
    strengths = np.abs(values[:, -1] @ values) / (np.linalg.norm(values, axis=0) + 1e-9)
    used = np.argsort(-strengths[:-1], kind="stable")[:MOST_SCREENED]
    gram, known = covariance(values[:, [*used, first]]), np.ones(1)
    count = max(len(smooth) * rows / len(design.values), 3)
    target = gram[:-1, -1:], gram[-1, -1:], np.array([len(used)])
    fit = ridge_about_strong_effects(Moments(gram[:-1, :-1], *target, count, known))
    forecasts.slopes[used, j] = fit.slopes[:, 0] * scales[used]
    forecasts.biases[j] = means[first] - means[used] @ fit.slopes[:, 0]
    variances[j] = fit.variances_on_new_rows(known)[0]


def _allow_for_missing(
    maps: ColumnMaps, design: Design, forecasts: Linear, variances: np.ndarray, logits: list[Linear]
) -> np.ndarray:
    """Correct the slopes of the markers of missing cells, and return what those add to variances.

    The kernels put a missing cell's forecast in its place. Its marker makes up for the difference
    on average, and for the variance of that. This leaves those values in `design.values`.
    """
    values, added = design.values, np.zeros(forecasts.slopes.shape)
    if not design.missing:
        return added
    shifts = np.zeros((values.shape[1],) * 2)
    for j, (rows, _, marker) in design.missing.items():
        block = slice(design.starts[j], marker + 1)
        if len(rows):
            forecast = values[rows] @ forecasts.slopes[:, j] + forecasts.biases[j]
            standing_in = regressors_of(maps, j, forecast, design.levels[rows, j])
            errors, slopes = values[rows, block] - standing_in, forecasts.slopes[block]
            values[rows, block], shifts[marker, block] = standing_in, errors.mean(axis=0)
            added[marker] = np.maximum((slopes * (covariance(errors) @ slopes)).sum(axis=0), 0)
            slopes[-1] += shifts[marker, block] @ slopes
    for slopes, _ in logits:
        slopes += shifts[: len(slopes), : len(slopes)] @ slopes
    # The errors of several missing cells are not independent, so each column's sum is rescaled.
    expected = values @ added * _is_smooth(maps, design)
    excess = _squared_misses(design, forecasts) - variances
    factors = (expected * excess).sum(axis=0) / ((expected**2).sum(axis=0) + 1e-30)
    return added * factors.clip(0.1, 10)


def _with_coefficients(
    maps: ColumnMaps, forecasts: Linear, variances: Linear, logits: list[Linear], spreads: Linear
) -> ColumnMaps:
    has_logits = np.array([len(part.slopes) > 0 for part in logits])
    maps = maps.with_start(
        has_logits=has_logits, has_spread=np.count_nonzero(spreads.slopes, axis=0) > 0
    )
    wiring = wire_start(maps)
    coefficients = np.zeros(wiring.size, np.float32)
    for j, terms in enumerate(wiring.terms):
        weights, biases = views(terms[layout.MOMENTS], coefficients)
        for output, part in enumerate((forecasts, variances)):
            weights[output], biases[output] = part.slopes[: weights.shape[1], j], part.biases[j]
        weights, biases = views(terms[layout.LOGITS], coefficients)
        weights[:], biases[:] = logits[j].slopes.T, logits[j].biases
        weights, biases = views(terms[layout.SPREAD], coefficients)
        weights[:], biases[:] = spreads.slopes[: weights.shape[1], j], spreads.biases[j]
    return maps.with_start(coefficients=coefficients)
