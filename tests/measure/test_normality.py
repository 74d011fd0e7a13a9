import numpy as np
from scipy.spatial import cKDTree

import spacefill as sf
from spacefill.measure.normality import neighbour_score


def test_the_report_tells_gaussian_rows_from_others(rng):
    a, b = rng.standard_normal((2, 2000))
    true = sf.normality_report(np.column_stack([a, b]))
    assert true.gaussian and abs(true.sw.value - 1) < 0.7 and abs(true.nn.value - 0.5) < 0.04
    bent = sf.normality_report(np.column_stack([a, (a * a - 1 + b / 2) / 1.5]))
    assert bent.gaussian is False and bent.sw.value > 5 and bent.nn.value > 0.62


def test_a_dozen_rows_prove_nothing_unless_they_are_far_off(rng):
    rows = rng.standard_normal((12, 3))
    report = sf.normality_report(rows)
    assert report.gaussian is None
    assert "too few" in str(report) and "close to" not in str(report)
    assert sf.normality_report(rows + 9).gaussian is False


def test_theneighbour_score_matches_a_tree_and_states_its_own_chance_spread(rng):
    draws = rng.standard_normal((400, 2, 70, 3))
    scores = np.array([neighbour_score(*pair) for pair in draws])
    both = np.vstack(draws[0])
    nearest = cKDTree(both).query(both, 2)[1][:, 1]
    assert scores[0, 0] == np.mean((nearest < 70) == (np.arange(140) < 70))
    assert abs(scores[:, 0].mean() - scores[0, 1]) < 0.012
    assert abs(scores[:, 0].std() / scores[:, 2].mean() - 1) < 0.16
