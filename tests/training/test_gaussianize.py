import numpy as np
import pytest
from scipy.spatial import cKDTree
from scipy.stats import kstest

import spacefill as sf
from spacefill.training.gradient.sliced import sorting_network

QUICK = {"steps": 600, "batch": 256, "rng": 0}


def banana(count, rng):
    a, b = rng.standard_normal((2, count))
    return np.column_stack([a, a * a - 1 + b / 2])


ROWS, UNSEEN = banana(4000, np.random.default_rng(0)), banana(2000, np.random.default_rng(1))


def worst_projection(outputs):
    """The largest Kolmogorov distance from normal, over eight directions."""
    angles = np.arange(8) * np.pi / 8
    return max(
        kstest(column, "norm")[0] for column in (outputs @ [np.cos(angles), np.sin(angles)]).T
    )


@pytest.fixture(scope="module")
def trained():
    return sf.gaussianize(ROWS, **QUICK)


def test_unseen_rows_come_out_gaussian(trained):
    outputs = trained.network(UNSEEN)
    assert trained.success and trained.report.gaussian
    assert worst_projection(outputs) < 0.05
    both = np.vstack([outputs, np.random.default_rng(2).standard_normal(outputs.shape)])
    neighbours = cKDTree(both).query(both, 2)[1][:, 1]
    assert np.mean((neighbours < 2000) == (np.arange(4000) < 2000)) < 0.55


def test_the_result_is_a_plain_network_of_raw_rows(trained):
    net = trained.network
    plain = sf.Network.from_arrays(net.weights, net.biases, "tanh", "identity")
    assert np.array_equal(plain(UNSEEN), net(UNSEEN))


def test_timestamps_and_tiny_columns_stay_accurate(trained, tmp_path):
    def disguised(rows):
        return rows * [30, 1e-14] + [1.8e9, 0]

    sf.gaussianize(disguised(ROWS), **QUICK).save(tmp_path / "map.npz")
    outputs = sf.load(tmp_path / "map.npz")(disguised(UNSEEN))
    assert worst_projection(outputs) < 0.05
    assert len(np.unique(outputs[:, 0])) > 1990


def test_rows_far_outside_the_data_give_finite_outputs():
    net = sf.gaussianize(ROWS * 1e-12, steps=5, rng=0).network
    assert np.isfinite(net([[1e30, -1e30], [3e38, 3e38], [0, 1e5]])).all()
    assert np.isnan(net([np.nan, 0])).all()


def test_the_moment_loss_matches_moments_and_is_reported_as_not_gaussian():
    result = sf.gaussianize(ROWS, loss="moments", **QUICK)
    np.testing.assert_allclose(np.cov(result.network(ROWS).T), np.eye(2), atol=0.15)
    assert not result.success
    assert "NOT Gaussian" in str(result.report)


def test_a_sampler_and_fewer_outputs():
    result = sf.gaussianize(banana, (2, 32, 1), samples=5000, **QUICK)
    assert kstest(result.network(UNSEEN)[:, 0], "norm")[0] < 0.05


def test_discrete_data_is_called_out():
    rows = np.column_stack([ROWS[:, 0], ROWS[:, 1] > 0])
    report = sf.gaussianize(rows, columns=["size", "flag"], **QUICK).report
    assert "Most values repeat in column 'flag'" in str(report)


def test_the_report_tells_gaussian_rows_from_others():
    rng = np.random.default_rng(3)
    true = sf.normality_report(rng.standard_normal((2000, 2)))
    assert true.gaussian and abs(true.sw.value - 1) < 0.5 and abs(true.nn.value - 0.5) < 0.04
    bent = sf.normality_report(UNSEEN / UNSEEN.std(axis=0))
    assert not bent.gaussian and bent.sw.value > 5 and bent.nn.value > 0.62


@pytest.mark.parametrize("count", [64, 96, 352, 1024])
def test_the_sorting_network_sorts(count):
    values = np.random.default_rng(count).random((count, 200))
    for pair in sorting_network(count).reshape(-1, 2):
        values[pair] = np.sort(values[pair], axis=0)
    assert (np.diff(values, axis=0) >= 0).all()


@pytest.mark.parametrize(
    ("rows", "layers", "words"),
    [
        (ROWS[:20], None, "too few rows: got 20"),
        (np.column_stack([ROWS, np.full(4000, 0.1)]), None, "column 3 is constant"),
        (ROWS[:, [0, 1, 0]], None, "column 3 duplicates column 1"),
        (np.column_stack([ROWS, ROWS.sum(axis=1)]), None, "linearly dependent"),
        (np.vstack([ROWS, [0, np.nan]]), None, r"rows\[4000, 1\] is nan"),
        (ROWS, (3, 8, 2), "data has 2 columns"),
        (ROWS, (2, 8, 3), "3 outputs cannot be Gaussian"),
    ],
)
def test_tables_that_cannot_work_are_refused(rows, layers, words):
    with pytest.raises(ValueError, match=words):
        sf.gaussianize(rows, layers)
