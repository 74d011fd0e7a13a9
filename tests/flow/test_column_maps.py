"""Columns as they really are, through the start of a one-to-one map."""

import numpy as np
import pytest
from maps import start_of
from scipy.stats import kstest, norm, poisson

import spacefill as sf
from spacefill.flow.columns.relations import find_relations

COUNT = 4000
TIED = {
    "binary": lambda rng: rng.random(COUNT) < 0.1,
    "counts": lambda rng: rng.negative_binomial(1, 0.1, COUNT),
    "big counts": lambda rng: rng.poisson(5000, COUNT),
    "decimals": lambda rng: rng.normal(10, 5, COUNT).round(1),
    "levels": lambda rng: np.log(rng.choice([1, 26, 51, 96], COUNT)),
    "float32 levels": lambda rng: rng.choice(np.float32([0.1, 0.25, 0.7]), COUNT),
}
OTHERS = {
    "zeros": lambda rng: rng.lognormal(0, 2, COUNT) * (rng.random(COUNT) < 0.4),
    "capped": lambda rng: rng.lognormal(0, 1, COUNT).clip(max=np.pi),
    "uniform": lambda rng: rng.random(COUNT),
    "cauchy": lambda rng: rng.standard_cauchy(COUNT),
    "spiked": lambda rng: rng.gamma(2, 1, COUNT) * np.where(rng.random(COUNT) < 0.002, 1e6, 1),
    "timestamps": lambda rng: 1.8e9 + 30 * rng.standard_normal(COUNT),
    "nanoseconds": lambda rng: 1.8e18 + 1e12 * rng.random(COUNT),
    "tiny": lambda rng: -1e-200 * rng.exponential(size=COUNT),
    "huge": lambda rng: 1e200 * rng.standard_normal(COUNT),
}
KINDS = TIED | OTHERS


def fitted(draw, rng):
    seen, unseen = (np.asarray(draw(rng), float).reshape(COUNT, -1) for _ in range(2))
    return start_of(seen, rng), seen, unseen


@pytest.mark.parametrize("kind", KINDS)
def test_unseen_values_come_out_normal_and_come_back(kind, rng):
    net, seen, unseen = fitted(KINDS[kind], rng)
    assert kstest(net(unseen, rng)[:, 0], "norm")[0] < 0.055
    for z in (net(unseen), net(unseen, rng)):
        misses = np.abs(net.inverse(z) - unseen)
        assert (
            np.mean(
                misses
                <= (1e-7 * (kind == "float32 levels") if kind in TIED else 1e-4 * np.ptp(seen))
            )
            >= 0.999
        )


@pytest.mark.parametrize("kind", KINDS)
def test_far_values_stay_finite_ordered_and_reversible(kind, rng):
    net, seen, _ = fitted(KINDS[kind], rng)
    reach = np.ptp(seen) * np.array([0.7, 10.3, 1e3, 1e9, 1e30])
    far = np.r_[seen.min() - reach[::-1], seen.max() + reach][:, None]
    z = net(far)[:, 0]
    assert (np.diff(z) > 0).all() and np.isfinite(net.log_density(far)).all()
    np.testing.assert_allclose(net.inverse(z) - seen.mean(), far - seen.mean(), rtol=2e-3)
    assert np.isfinite(net([[1e308], [-1e308]])).all()
    assert np.isfinite(net.inverse([[1e30], [-1e30]])).all()


@pytest.mark.parametrize("kind", KINDS)
def test_samples_keep_the_columns_sign_zeros_and_grid(kind, rng):
    net, seen, _ = fitted(KINDS[kind], rng)
    drawn = net.sample(50_000, rng)
    assert set(np.sign(drawn).ravel()) <= set(np.sign(seen).ravel())
    for value in (0, np.pi):
        assert np.mean(drawn == value) == pytest.approx(np.mean(seen == value), abs=0.02)
    if kind == "capped":
        assert drawn.max() == np.pi
    elif "levels" in kind or kind == "binary":
        assert np.isin(drawn.astype(np.float32), seen.astype(np.float32)).all()
    elif kind in TIED:
        assert np.array_equal(drawn, drawn.round(1 if kind == "decimals" else 0))


def test_a_count_has_its_probability_even_if_it_was_never_seen(rng):
    net, seen, _ = fitted(lambda rng: rng.poisson(4, COUNT), rng)
    counts = np.arange(60.0)
    found = np.exp(net.log_density(counts))
    np.testing.assert_allclose(found, poisson.pmf(counts, 4), atol=0.03)
    assert found.sum() == pytest.approx(1, abs=0.005)
    assert np.array_equal(net.inverse(net(counts))[:, 0], counts)


def test_a_value_between_two_levels_is_improbable(rng):
    net, _, _ = fitted(TIED["binary"], rng)
    zero, one, *between = net.log_density([0, 1, 0.3, 1.2])
    assert np.exp([zero, one]) == pytest.approx([0.9, 0.1], abs=0.025) and max(between) < -7


def test_the_maps_hold_no_untied_value_even_of_a_wild_row(rng):
    rows = np.vstack([rng.standard_normal((500, 2)), [9999.5, 9999.5]])
    net = start_of(rows, rng)
    assert not any(np.isin(array, rows).any() for array in net.own_arrays().values())
    assert np.mean(np.abs(net.sample(20_000, rng)) > 10) < 0.01


def test_relations_are_found_through_wild_rows_and_pick_the_total(rng):
    a, b, c = rng.lognormal(size=(3, 300)) * np.r_[1e9, np.ones(299)]
    columns = np.array([a + b, a, c, b, 1.8 * c + 32, c + rng.normal(0, 1e-3, 300)])
    found = find_relations(columns, range(6))
    assert {j: list(r.weights) for j, r in found.items() if r.constant is not None} == {
        0: [0, 1, 0, 1, 0, 0],
        4: [0, 0, 1.8, 0, 0, 0],
    }
    assert not find_relations(rng.standard_normal((80, 50)), range(80))


@pytest.mark.parametrize("kind", ["uniform", "cauchy", "capped"])
def test_beyond_the_range_the_density_is_still_the_outputs_slope(kind, rng):
    net, seen, _ = fitted(KINDS[kind], rng)
    far = np.r_[seen.min() - np.ptp(seen) * np.array([0.1, 3]), seen.max() + np.ptp(seen) * 2]
    step = np.ptp(seen) * 1e-3
    slopes = (net(far + step) - net(far - step))[:, 0] / (2 * step)
    expected = norm.logpdf(net(far)[:, 0].astype(float)) + np.log(slopes)
    np.testing.assert_allclose(net.log_density(far), expected, atol=0.05, rtol=1e-4)


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("x", lambda a: a[::-1]),
        ("order", lambda a: a + 1),
        ("starts", lambda a: a * 2),
        ("keys", lambda a: a + 7),
        ("slope", lambda a: a[:-1]),
        ("heads", lambda a: np.r_[a, a, 0]),
    ],
)
def test_a_damaged_map_is_refused(name, damage, rng, tmp_path):
    start_of(rng.poisson(30, (300, 2)).astype(float), rng).save(tmp_path / "map.npz")
    arrays = dict(np.load(tmp_path / "map.npz"))
    np.savez(tmp_path / "map.npz", **arrays | {f"column_{name}": damage(arrays[f"column_{name}"])})
    with pytest.raises(ValueError, match="damaged"):
        sf.load(tmp_path / "map.npz")
