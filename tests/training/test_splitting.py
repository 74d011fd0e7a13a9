"""Which rows are set aside, and which count as copies or as outliers."""

import numpy as np
import pytest

from spacefill.stats.hot_deck import filled_table
from spacefill.stats.outliers import find_outliers
from spacefill.training.splitting import split_rows


def values_in(rows, places):
    return {row.tobytes() for row in rows[places]}


def test_parts_have_their_sizes_and_share_no_row(rng):
    split = split_rows(rng.standard_normal((100, 2)), 10, 20, rng)
    assert list(map(len, split)) == [10, 20, 70]
    assert sorted(np.concatenate(split)) == list(range(100))
    assert list(map(len, split_rows(rng.random((20_000, 1)), 0, 8000, rng))) == [0, 5000, 15_000]


@pytest.mark.parametrize(("distinct", "copies", "size"), [(60, 10, 90), (500, 2, 99), (40, 25, 5)])
@pytest.mark.parametrize("spoil", [np.asarray, np.float32, lambda x: np.where(x > 1.5, np.nan, x)])
def test_copies_stay_on_one_side(distinct, copies, size, spoil, rng):
    rows = rng.permutation(spoil(rng.standard_normal((distinct, 4))).repeat(copies, axis=0))
    split = split_rows(rows, size, size, rng)
    assert sum(len(values_in(rows, part)) for part in split) == distinct
    assert all(size <= len(part) < size + copies for part in split[:2])


@pytest.mark.parametrize(("levels", "width"), [(2, 6), (5, 3), (80, 1)])
def test_rows_that_repeat_by_chance_are_split_one_by_one(levels, width, rng):
    rows = rng.integers(levels, size=(3000, width)).astype(float)
    split = split_rows(rows, 450, 450, rng)
    assert values_in(rows, split.held_out) <= values_in(rows, split.training)


def test_a_common_value_is_on_every_side(rng):
    rows = rng.standard_normal((1000, 2)) * (rng.random((1000, 1)) < 0.7)
    assert all((~rows[part].any(axis=1)).any() for part in split_rows(rows, 150, 150, rng))


@pytest.mark.parametrize("group", [3, 16, 800])
def test_a_far_group_is_data_and_a_lone_row_is_an_outlier(group, rng):
    rows = rng.standard_normal((100_000, 3))
    rows[:group] = 40 + 0.1 * rows[:group]
    rows[-1, 1] = -500
    assert np.flatnonzero(find_outliers(rows)).tolist() == [len(rows) - 1]


def test_only_the_furthest_twentieth_of_a_table_can_be_outliers(rng):
    rows = rng.standard_normal((100, 30))
    rows[range(30), range(30)] = np.geomspace(1e5, 1e3, 30)
    assert np.flatnonzero(find_outliers(rows)).tolist() == [0, 1, 2, 3, 4]


def test_gaps_are_filled_from_similar_rows(rng):
    whole = rng.standard_normal((2000, 1)) * [1, 100] + rng.standard_normal((2000, 2)) * [0, 5]
    rows = whole.copy()
    rows[:1000, 1] = np.nan
    with pytest.warns(match="1,000 of 2,000"):
        filled = filled_table(rows)
    assert np.array_equal(filled[1000:], whole[1000:])
    assert np.isin(filled[:, 1], whole[1000:, 1]).all()
    assert (filled - whole)[:1000, 1].std() < 40  # Unrelated donors would miss by 141.
