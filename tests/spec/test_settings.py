"""Settings are resolved once, saved, and refused where they would do nothing."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import spacefill as sf

FORMAT_1 = Path(__file__).parents[1] / "data" / "format-1"
RESUMED = json.loads(Path(__file__).with_name("resumed-by-0.1.json").read_text())
LAYERS, X = (1, 4, 2), np.linspace(-1, 1, 40)
PAIRS = X, np.column_stack([X, X**2])


@pytest.mark.parametrize(
    ("train", "options"),
    [
        (sf.evolve, {"pop": 8, "generations": 5}),
        (sf.evolve, {"pop": 8, "generations": 5, "preset": "original", "polish": 1}),
        (sf.descend, {"steps": 30}),
        (sf.descend, {"steps": 30, "optimizer": "lipschitz", "preset": "original"}),
        (sf.descend, {"steps": 30, "objective": "stretch", "preset": "original"}),
        (sf.descend, {"steps": 30, "pairs": PAIRS}),
    ],
)
def test_a_results_settings_repeat_it(train, options):
    first = train(LAYERS, **options)
    inputs = {"pairs": PAIRS} if "pairs" in options else {"problem": first.problem}
    again = train(LAYERS, rng=first.seed, **inputs, **first.settings)
    assert np.array_equal(again.network.params, first.network.params)
    assert again.settings == first.settings


def test_defaults_are_saved(tmp_path):
    sf.descend(LAYERS, out=tmp_path / "run.npz", callback=lambda progress: True)
    settings = sf.load_result(tmp_path / "run.npz").settings
    assert None not in [settings[name] for name in ("steps", "rate", "starts", "sets", "init")]


@pytest.mark.parametrize(
    ("train", "name", "options"),
    [
        (sf.descend, "batch", {"batch": 32}),
        (sf.descend, "anchors", {"anchors": 3}),
        (sf.descend, "n_pairs", {"n_pairs": 7}),
        (sf.descend, "n_pairs", {"n_pairs": 7, "pairs": PAIRS}),
        (sf.descend, "sets", {"sets": 2, "preset": "original"}),
        (sf.descend, "smoothing", {"smoothing": 0.5, "optimizer": "sgd"}),
        (sf.evolve, "epoch", {"epoch": 7}),
        (sf.evolve, "mutation_rate", {"mutation_rate": 0.5}),
        (sf.evolve, "polish_rate", {"polish_rate": 0.5}),
    ],
)
def test_a_setting_that_would_do_nothing_is_named(train, name, options):
    with pytest.raises(ValueError, match=name):
        train(LAYERS, **options)


def test_sweeps_and_resume_refuse_them_too():
    with pytest.raises(ValueError, match="batch does not apply"):
        sf.sweep("gd", {"batch": [1, 32]})
    with pytest.raises(TypeError, match="nonsense"):
        sf.resume(FORMAT_1 / "gd.npz", nonsense=1)


def test_every_trainer_refuses_a_history_that_cannot_fit(rng):
    with pytest.raises(ValueError, match="history of 1,000,000,000,000 steps"):
        sf.gaussianize(rng.normal(size=(200, 2)), steps=10**12)


@pytest.mark.parametrize("name", RESUMED)
def test_a_format_1_checkpoint_goes_on_as_it_did_in_its_release(name, tmp_path):
    """The losses are those of spacefill 0.1, so new draws or defaults after a resume show."""
    result = sf.resume(shutil.copy(FORMAT_1 / name, tmp_path))
    np.testing.assert_allclose(result.history["loss"], RESUMED[name], rtol=1e-3)


def test_format_1_settings_are_filled_in():
    settings = sf.load_result(FORMAT_1 / "gd.npz").settings
    assert (settings["rate"], settings["starts"], settings["targets"]) == (0.08, 1, 128)


def test_fine_tuning_that_is_stopped_early_has_not_diverged():
    start = sf.descend(LAYERS, steps=2000, rng=0).network
    result = sf.descend(start, rate=3, steps=100, rng=0, callback=lambda at: at.step == 30)
    assert result.sf.value > 1.5 * result.watch["sf"][0]
    assert result.status == "stopped" and "callback" in result.message
