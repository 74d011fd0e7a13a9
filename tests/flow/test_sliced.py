import numpy as np
import pytest
from scipy.spatial import cKDTree
from scipy.stats import kstest

import spacefill as sf
from spacefill.flow.training.sliced import sorting_network

QUICK = {"loss": "sliced", "steps": 600, "batch": 256, "rng": 0}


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
    net = sf.gaussianize(ROWS * 1e-12, loss="sliced", steps=5, rng=0).network
    assert np.isfinite(net([[1e30, -1e30], [3e38, 3e38], [0, 1e5]])).all()
    assert np.isnan(net([np.nan, 0])).all()


def test_the_moment_loss_matches_moments_and_is_reported_as_not_gaussian():
    result = sf.gaussianize(ROWS, **QUICK | {"loss": "moments"})
    np.testing.assert_allclose(np.cov(result.network(ROWS).T), np.eye(2), atol=0.15)
    assert not result.success
    assert "NOT Gaussian" in str(result.report)


def test_a_sampler_and_fewer_outputs():
    result = sf.gaussianize(banana, (2, 32, 1), samples=5000, **QUICK | {"loss": None})
    assert result.network.layers == (2, 32, 1) and "no inverse" in str(result.report)
    assert kstest(result.network(UNSEEN)[:, 0], "norm")[0] < 0.05


def test_discrete_data_is_called_out():
    rows = np.column_stack([ROWS[:, 0], ROWS[:, 1] > 0])
    report = sf.gaussianize(rows, columns=["size", "flag"], **QUICK).report
    assert "Most values repeat in column 'flag'" in str(report)


def test_constant_and_derived_columns_are_named_and_ignored():
    sizes = np.exp(ROWS[:, 0])
    rows = np.column_stack([ROWS, (7.31 * sizes) / sizes, 9 + ROWS.sum(axis=1)])
    result = sf.gaussianize(rows, **QUICK | {"steps": 5})
    assert result.network.outputs == 2
    assert "ignores column 3" in str(result.report) and "ignores column 4" in str(result.report)
    np.testing.assert_array_equal(result.network(rows + [0, 0, 1e-3, 0]), result.network(rows))


@pytest.mark.parametrize("count", [64, 96, 352, 1024])
def test_the_sorting_network_sorts(count):
    values = np.random.default_rng(count).random((count, 200))
    for pair in sorting_network(count).reshape(-1, 2):
        values[pair] = np.sort(values[pair], axis=0)
    assert (np.diff(values, axis=0) >= 0).all()
