"""Samples copy nobody by default, and the report names the columns that they do copy."""

import numpy as np
import pandas as pd
import pytest

import spacefill as sf
from spacefill.flow.report.copying import copied_together


def visits(rng):
    """500 people, with 6 rows each."""
    people = pd.DataFrame({
        "id": [f"p{i}" for i in range(500)],
        "born": pd.to_datetime(rng.integers(-10_000, 10_000, 500), unit="D"),
        "postcode": rng.integers(10_000, 99_999, 500),
        "flag": rng.random(500) < 0.3,
    })  # fmt: skip
    return people.loc[people.index.repeat(6)].assign(cost=rng.lognormal(size=3000))


@pytest.mark.parametrize("ids", ["text", "numbers", "none"])
@pytest.mark.filterwarnings("ignore:.*'id'")
def test_no_sample_is_a_real_person(ids, rng):
    frame = visits(rng)
    if ids != "text":
        frame = frame.assign(id=frame.index) if ids == "numbers" else frame.drop(columns="id")
    result = sf.gaussianize(frame, steps=100, rng=rng)
    drawn = result.network.sample(5000, rng, as_frame=True)
    assert len(drawn.merge(frame.drop_duplicates("postcode"), on=["born", "postcode"])) <= 5
    assert drawn.postcode.isin(frame.postcode).mean() < 0.03  # Chance gives 0.006.
    assert result.report.copied_columns == () and "copy" not in str(result.report)


def test_a_declared_id_is_copied_and_the_report_says_with_what(rng, tmp_path):
    path = tmp_path / "map.npz"
    report = sf.gaussianize(
        visits(rng), kinds={"id": "category"}, steps=20, rng=rng, out=path
    ).report
    assert report.copied_columns == ("id", "born", "postcode", "flag")
    assert "each: 'id', 'born', 'postcode', 'flag'." in str(report)
    assert sf.load_result(path).report == report


def test_only_columns_that_come_from_the_same_rows_count_as_copied(rng):
    training = np.column_stack([rng.standard_normal((1000, 3)), rng.integers(0, 2, 1000)])
    shuffled = rng.permuted(training, axis=0)
    assert copied_together(shuffled, training) == []
    shuffled[:, [0, 2]] = rng.permutation(training)[:, [0, 2]]
    assert copied_together(shuffled, training) == [0, 2]


def test_a_table_with_each_row_twice_is_adequate(rng):
    result = sf.gaussianize(rng.standard_normal((2000, 4)).repeat(2, axis=0), rng=rng)
    assert result.success and result.report.gaussian is not False
