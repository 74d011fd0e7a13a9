"""A fitted map takes frames and arrays as it took the table that it was fitted on."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

import spacefill as sf

pytestmark = pytest.mark.filterwarnings(
    "ignore::spacefill.base.checks.Notice", "ignore:.*see report_"
)
ROWS = np.random.default_rng(0).standard_normal((200, 3)) + [0, 10, 20]


def fitted(data, **options):
    return sf.gaussianize(data, steps=5, rng=0, **options).network


def scikit_learns(**options):
    pytest.importorskip("sklearn")
    from spacefill.sklearn import Gaussianizer

    return Gaussianizer(steps=5, random_state=0, **options)


@pytest.mark.parametrize("container", [pd.DataFrame, np.asarray])
def test_a_frames_integer_labels_are_names(container, rng):
    net, frame = fitted(container(ROWS)), pd.DataFrame(ROWS)
    for count in 1, 5:
        assert_array_equal(net(frame[[2, 0, 1]][:count]), net(ROWS[:count]))
    for given in frame[[1]][:1], frame[[1]].iloc[0]:
        drawn = net.sample(3, rng, given=given, as_frame=True)
        assert list(drawn) == [0, 1, 2] and drawn[1].tolist() == [ROWS[0, 1]] * 3


def test_integer_labels_pick_and_declare_columns():
    net = fitted(pd.DataFrame(ROWS), columns=[2, 1, 0], kinds={1: "skip"})
    assert list(net.sample(1, 0, as_frame=True)) == [2, 0]


def test_declared_codes_come_back_as_they_were(rng, tmp_path):
    frame = pd.DataFrame({"id": range(200), "zip": rng.choice([10115, 80331, 20095], 200)})
    frame["x"] = ROWS[:, 0]
    fitted(frame, kinds={"zip": "category", "id": "skip"}).save(tmp_path / "map.npz")
    net = sf.load(tmp_path / "map.npz")
    assert [column.declared for column in net.schema.columns] == [True, True, False]
    assert_frame_equal(net.inverse(net(frame), as_frame=True), frame[["zip", "x"]], atol=1e-3)
    assert fitted(frame, kinds={"zip": "category"}, loss="moments").columns == ("id", "x")


def test_scikit_learns_class_takes_kinds_for_an_array(rng):
    rows = np.column_stack([ROWS[:, 0], rng.choice([10, 20, 70], 200)])
    model = scikit_learns(kinds={2: "category"})
    back = model.inverse_transform(model.fit_transform(rows))
    assert model.network_.schema.used[1].labels == (10, 20, 70)
    np.testing.assert_allclose(back, rows, atol=1e-3)


def test_an_array_with_a_column_that_was_left_out_is_accepted():
    rows = np.column_stack([np.where(np.arange(200) < 3, 1.5, np.nan), ROWS])
    model = scikit_learns()
    assert_array_equal(model.fit_transform(rows), model.network_(ROWS))
    assert_array_equal(model.score_samples(rows), model.network_.log_density(ROWS))


def test_an_arrow_table_is_taken_as_a_frame_is():
    frame = pd.DataFrame(ROWS, columns=["a", "b", "c"])
    model = scikit_learns().fit(pa.table(frame))
    z, net = model.transform(pa.table(frame)), model.network_
    assert_array_equal(z, net(frame))
    outputs = pa.table({f"z{j + 1}": z[:, j] for j in (2, 0, 1)})
    assert_array_equal(net.inverse(outputs), net.inverse(z))
