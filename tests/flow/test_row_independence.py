"""A row's filled cells and a context's draws depend on neither their batch nor the threads."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer

import spacefill as sf

FILLS = [{}, {"quantile": 0.1}, {"mean": True}, {"draw": True}]


def table(count, rng):
    town, x = rng.integers(0, 9, count), rng.standard_normal(count)
    labels = {"town": [f"town {t}" for t in town], "region": [f"region {t // 3}" for t in town]}
    numbers = {"x": x, "y": rng.normal(x * x + town / 3, 0.3), "visits": rng.poisson(np.exp(x))}
    return pd.DataFrame(labels | numbers)


@pytest.fixture(scope="module")
def net():
    return sf.gaussianize(table(1500, np.random.default_rng(0)), steps=200, rng=0).network


@pytest.fixture
def holed(net, rng):
    """Distinct rows, since equal ones get different draws."""
    rows = net.sample(60, rng)
    is_blank = rng.random(rows.shape) < 0.5
    is_blank[np.arange(60), rng.integers(2, 4, 60)] = False
    return np.where(is_blank, np.nan, rows)


@pytest.mark.parametrize("options", FILLS, ids=str)
def test_a_row_is_filled_alike_in_any_batch(net, holed, options):
    together = net.impute(holed, rng=1, **options)
    assert np.array_equal(net.impute(holed[::-1], rng=1, **options)[::-1], together)
    alone = [net.impute(row[None], rng=1, **options)[0] for row in holed]
    assert np.array_equal(alone, together)


@pytest.mark.parametrize("known", [["y"], ["region", "y", "visits"], ["town", "x"]], ids="+".join)
def test_a_context_has_the_same_draws_in_any_batch(net, known, rng):
    contexts = net.sample(20, rng, as_frame=True)[known]
    alone = [net.sample(40, 1, given=contexts[i : i + 1]) for i in range(20)]
    assert np.array_equal(np.vstack(alone), net.sample(40, 1, given=contexts))


def test_threads_change_no_bits(net, holed, rng, idle_machine):
    contexts, results = net.sample(50, rng, as_frame=True)[["y"]], []
    for threads in (1, 2):
        sf.set_threads(threads)
        filled = [net.impute(holed, rng=1, **options) for options in FILLS]
        results.append([*filled, net.sample(40, 1, given=contexts)])
    assert all(map(np.array_equal, *results))


@pytest.mark.filterwarnings("ignore:.*contexts lie beyond")
def test_no_real_row_fails_a_batch_of_contexts(rng):
    frame = load_breast_cancer(as_frame=True).data
    net, contexts = sf.gaussianize(frame, steps=100, rng=rng).network, frame.iloc[:150, -16:]
    drawn = net.sample(2, 1, given=contexts)
    assert np.isfinite(drawn).all() and np.array_equal(drawn[::2, -16:], contexts)
    assert np.array_equal(net.sample(2, 1, given=contexts[70:71]), drawn[140:142])
