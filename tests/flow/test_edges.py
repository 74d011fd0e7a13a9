"""Values beyond the range that was seen, and labels and rules that few rows show."""

import numpy as np
import pandas as pd
import pytest

import spacefill as sf
from spacefill.flow.columns.relations import find_relations


def test_beyond_its_range_a_column_predicts_as_at_its_edge(rng):
    age = rng.integers(18, 66, 2000)
    frame = pd.DataFrame({"age": age, "pressure": rng.normal(100 + 0.8 * age, 5)})
    net, ages = sf.gaussianize(frame, rng=rng).network, np.array([5, 18, 65, 75, 500])
    filled = net.impute(pd.DataFrame({"age": ages, "pressure": np.nan}), rng=rng)
    assert np.array_equal(filled.age, ages)
    np.testing.assert_allclose(filled.pressure, 100 + 0.8 * ages.clip(18, 65), atol=4)


def test_next_years_rows_are_filled_as_the_last_days_are(rng):
    days, size = np.arange(1095), rng.standard_normal(1095)
    frame = pd.DataFrame({"day": pd.to_datetime(19_000 + days, unit="D"), "size": size})
    frame["sales"] = rng.normal(days / 365 + 2 * size, 0.5)
    net, later = sf.gaussianize(frame[:730], rng=rng).network, frame[730:]
    filled = net.impute(later.assign(sales=np.nan), rng=rng)
    assert (filled.sales - 2 - 2 * later["size"]).abs().mean() < 0.6


def test_towns_that_only_held_out_rows_have_keep_their_regions(rng):
    town, regions = np.r_[:400, rng.integers(0, 100, 800)], rng.integers(0, 12, 400)
    frame = pd.DataFrame({"town": town, "region": regions[town]}).astype("category")
    net = sf.gaussianize(frame, steps=20, rng=rng).network
    drawn = net.sample(5000, rng, as_frame=True)
    assert np.array_equal(drawn.region, regions[drawn.town.astype(int)])
    assert np.array_equal(net.impute(frame[:400].assign(region=None), rng=rng).region, regions)
    assert len(net.sample(1, rng, given=frame[:400])) == 400


def test_a_flag_in_a_handful_of_many_rows_is_no_constant(rng):
    rows = np.column_stack([rng.standard_normal(600_000), np.arange(600_000) % 100_000 == 99_999])
    result = sf.gaussianize(rows, steps=20, rng=rng)
    assert "Constant" not in str(result.report)
    flagged, plain = result.network.log_density([[0, 1], [0, 0]])
    assert flagged - plain == pytest.approx(np.log(1e-5), abs=2.5)
    assert (result.network.sample(5, rng, given={2: 1})[:, 1] == 1).all()


def test_large_codes_one_apart_are_told_apart(rng):
    store = rng.integers(0, 12, 1000)
    frame = pd.DataFrame({"store": [f"s{s}" for s in store], "account": 10_000_000 + store % 4})
    net = sf.gaussianize(frame.assign(sales=rng.normal(store)), steps=20, rng=rng).network
    filled = net.impute(frame.assign(store=None, sales=np.nan), draw=True, rng=rng)
    assert np.array_equal(filled.store.str[1:].astype(int) % 4, store % 4)


def test_a_wide_table_is_searched_for_relations_in_one_factorisation(rng, monkeypatch):
    columns = rng.normal(rng.standard_normal((300, 5)) @ rng.standard_normal((5, 1000)), 0.1)
    columns[-1], calls = 3 * (columns[0] + columns[1]), []
    for name in ("qr", "lstsq", "svd", "solve", "cholesky"):
        solver = getattr(np.linalg, name)
        monkeypatch.setattr(
            np.linalg, name, lambda *a, f=solver, **k: calls.append(f) or f(*a, **k)
        )
    (relation,) = find_relations(columns, range(300)).values()
    assert np.count_nonzero(relation.weights) == 2 and len(calls) <= 2
