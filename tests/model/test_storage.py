import errno
import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest

import spacefill as sf

FIXTURES = {
    f"{listing.parent.name}/{name}": (listing.parent / name, expected)
    for listing in sorted(Path(__file__).parents[1].glob("data/format-*/outputs.json"))
    for name, expected in json.loads(listing.read_text()).items()
}
NET = sf.Network.random((2, 5, 3), "sine", "identity", bias="random", rng=0)


def rewritten(source, target, meta=(), **arrays):
    content = dict(np.load(source))
    content["meta"] = json.dumps({**json.loads(content["meta"].item()), **dict(meta)})
    np.savez(target, **{name: a for name, a in (content | arrays).items() if a is not None})
    return target


@pytest.fixture
def saved(tmp_path):
    NET.save(tmp_path / "net.npz")
    return tmp_path / "net.npz"


def test_a_file_is_plain_arrays_under_pytorchs_names(saved):
    with np.load(saved, allow_pickle=False) as content:
        assert set(content) == {"0.weight", "0.bias", "2.weight", "2.bias", "meta"}
        assert np.array_equal(content["2.weight"], NET.weights[1])
        assert json.loads(content["meta"].item())["output_activation"] == "identity"
    assert np.array_equal(sf.load(saved)([[1, 2]]), NET([[1, 2]]))


@pytest.mark.parametrize("name", FIXTURES)
def test_released_files_still_open_and_resume(name, tmp_path):
    path, expected = FIXTURES[name]
    np.testing.assert_allclose(sf.load(path)(expected["x"]), expected["y"], atol=1e-5)
    if path.name != "network.npz":
        result = sf.resume(shutil.copy(path, tmp_path))
        assert result.nit == len(result.history["loss"]) == 20
        if "loss" in expected:
            np.testing.assert_allclose(result.history["loss"], expected["loss"], rtol=2e-2)


def test_a_format_2_descent_goes_on_from_the_best_of_its_starts(tmp_path):
    source = FIXTURES["format-2/gd-checkpoint.npz"][0]
    winner = np.zeros_like(sf.load(source).params)  # No gradient leads away from a constant.
    state = {"state/winner": winner, "state/winner_sf": np.array(0.1)}
    result = sf.resume(rewritten(source, tmp_path / "run.npz", **state))
    assert result.history["loss"][-1] == pytest.approx(result.collapsed, rel=0.03)


def test_any_damage_gives_a_clear_error_or_the_same_network(saved):
    whole, rng = saved.read_bytes(), np.random.default_rng(0)
    damaged = [whole[:size] for size in range(0, len(whole) - 1, 97)]
    for place in rng.integers(len(whole), size=300):
        damaged.append(whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :])
    for content in damaged:
        saved.write_bytes(content)
        try:
            assert np.array_equal(sf.load(saved).params, NET.params)
        except ValueError as error:
            assert "damaged or not a spacefill file" in str(error)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"meta": {"format": 5}}, "newer format 5"),
        ({"meta": {"layers": [2, 6, 3]}}, "its metadata"),
        ({"meta": {"activation": "swish"}}, "activation must be one of"),
        ({"2.bias": None}, "lacks '2.bias'"),
        ({"0.bias": np.full(5, np.nan)}, "not finite"),
        ({"2.weight": np.zeros((3, 4))}, "do not chain"),
    ],
)
def test_inconsistent_files_are_named(saved, changes, words):
    with pytest.raises(ValueError, match=words):
        sf.load(rewritten(saved, saved.with_name("changed.npz"), **changes))


def with_a_key_removed(content):
    """Copies of some JSON, each without one of its keys, however deep that lies."""
    if isinstance(content, dict):
        for key, value in content.items():
            yield {other: content[other] for other in content if other != key}
            yield from (content | {key: less} for less in with_a_key_removed(value))
    elif isinstance(content, list):
        for i, value in enumerate(content):
            yield from (
                [*content[:i], less, *content[i + 1 :]] for less in with_a_key_removed(value)
            )


def test_a_map_without_a_key_of_its_json_is_refused_unless_that_is_optional(rng, tmp_path):
    path, refused = tmp_path / "map.npz", 0
    sf.gaussianize(rng.standard_normal((60, 2)), steps=1, rng=rng).save(path)
    arrays = dict(np.load(path))
    meta, schema = json.loads(arrays["meta"].item()), json.loads(arrays["column_schema"].tobytes())
    changes = [{"meta": json.dumps(less)} for less in with_a_key_removed(meta)]
    for less in with_a_key_removed(schema):
        changes.append({"column_schema": np.frombuffer(json.dumps(less).encode(), np.uint8)})
    for change in changes:
        np.savez(path, **arrays | change)
        try:
            sf.load_result(path).network.sample(1, 0)
        except ValueError as error:
            assert "damaged" in str(error) or "no training run" in str(error)
            refused += 1
    assert refused > 10


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("state/lineage", lambda a: a + 99),
        ("state/population", lambda a: a[:3]),
        ("start", lambda a: None),
    ],
)
def test_a_checkpoint_that_disagrees_with_itself_is_refused(name, change, tmp_path):
    source = FIXTURES["format-1/ga-checkpoint.npz"][0]
    path = rewritten(source, tmp_path / "run.npz", **{name: change(np.load(source)[name])})
    with pytest.raises(ValueError, match="damaged"):
        sf.resume(path)


@pytest.mark.parametrize("y", [None, np.zeros(3, np.float32), np.zeros((50, 2), np.float32)])
def test_a_checkpoint_with_damaged_pairs_is_refused(y, tmp_path):
    x, path = np.linspace(0, 1, 50), tmp_path / "run.npz"
    sf.descend((1, 3, 1), pairs=(x, x), out=path, callback=lambda progress: True)
    with pytest.raises(ValueError, match="damaged"):
        sf.resume(rewritten(path, tmp_path / "changed.npz", **{"job/y": y}))


@pytest.mark.parametrize("name", ["res.csv", "res.PNG", "res.parquet"])
def test_no_zip_goes_under_a_tables_or_pictures_name(name, tmp_path):
    with pytest.raises(ValueError, match="end the name in .npz"):
        NET.save(tmp_path / name)
    with pytest.raises(ValueError, match="end the name in .npz"):
        sf.descend((1, 2), out=tmp_path / name, callback=lambda _: pytest.fail("it trained"))
    assert not list(tmp_path.iterdir())


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_loading_never_unpickles(saved, tmp_path):
    trap = Trap(tmp_path / "sprung")
    (tmp_path / "pickle.npz").write_bytes(pickle.dumps(trap))
    for path in (
        tmp_path / "pickle.npz",
        rewritten(saved, tmp_path / "object.npz", extra=np.array([trap])),
    ):
        with pytest.raises(ValueError, match="not a spacefill file"):
            sf.load(path)
    assert not trap.path.exists()


def test_a_full_disk_leaves_the_previous_file_whole(saved, monkeypatch):
    def fail(file, **arrays):
        file.write(b"half a file")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(np, "savez", fail)
    with pytest.raises(OSError, match="No space"):
        sf.Network((1, 1)).save(saved)
    assert np.array_equal(sf.load(saved).params, NET.params)
    assert [path.name for path in saved.parent.iterdir()] == ["net.npz"]
