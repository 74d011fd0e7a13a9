"""`seconds`, against a clock that only the steps move."""

import contextlib
import time

import numpy as np
import pytest
from numba.core.compiler_lock import global_compiler_lock

import spacefill as sf
from spacefill.training import loop, methods
from spacefill.training.genetic.families import Families
from spacefill.training.gradient.stepper import Stepper
from spacefill.training.starts import candidates
from spacefill.training.tasks.gaussian import GaussianTargets
from spacefill.training.tasks.table import TableTargets

ROWS = np.random.default_rng(0).exponential(size=(3000, 2))
RUNS = {
    "ga": lambda **s: sf.evolve((1, 4, 2), **{"pop": 8, "sets": 1, "rng": 0} | s),
    "gd": lambda **s: sf.descend((1, 4, 2), **{"starts": 3, "rng": 0} | s),
    "gaussianize": lambda **s: sf.gaussianize(ROWS, **{"loss": "sliced", "rng": 0} | s),
}
every_run = pytest.mark.parametrize("run", RUNS.values(), ids=RUNS)


@pytest.fixture
def clock(monkeypatch):
    """A step takes 0.01 s, and `slowdown` times that after the first 2 s."""
    state = {"now": 0.0, "slowdown": 1}

    def timed(run):
        def wrapper(*arguments):
            done = run(*arguments)
            step = 0.01 * (state["slowdown"] if state["now"] > 2 else 1)
            state["now"] += step * len(done.history["loss"])
            return done

        return wrapper

    for owner in (Families, Stepper):
        monkeypatch.setattr(owner, "run", timed(owner.run))

    def working_time():
        began = state["now"]
        return contextlib.nullcontext(lambda: state["now"] - began)

    for module in (methods, loop):
        monkeypatch.setattr(module, "working_time", working_time)
    return state


@every_run
@pytest.mark.parametrize("slowdown", [1, 2])
def test_a_timed_run_ends_on_time_and_its_settings_repeat_it(run, slowdown, clock):
    clock["slowdown"] = slowdown
    timed = run(seconds=4, callback=lambda progress: None)
    assert 3.6 < clock["now"] < 4.4
    assert (timed.settings["skips"] is not None) == (slowdown > 1)
    again = run(**timed.settings)
    assert np.array_equal(again.network.params, timed.network.params)
    assert again.nit == timed.nit == len(timed.history["loss"])


def taking(seconds, function, clock):
    def wrapper(*arguments):
        clock["now"] += seconds
        return function(*arguments)

    return wrapper


@pytest.mark.parametrize("name", ["ga", "gd"])
def test_starts_and_scores_are_paid_from_the_budget(name, clock, monkeypatch):
    monkeypatch.setattr(candidates, "warm_start", taking(1, candidates.warm_start, clock))
    for part, seconds in ("outcome", 0.8), ("watch", 0.03):
        slowed = taking(seconds, getattr(GaussianTargets, part), clock)
        monkeypatch.setattr(GaussianTargets, part, slowed)
    timed = RUNS[name](seconds=8, starts=2, init="taught")
    assert 7.5 < clock["now"] < 8.1 and timed.seconds == pytest.approx(clock["now"])
    assert timed.settings["skips"] is None
    assert timed.nit > 300  # Each start was made once.


@pytest.mark.parametrize("train", [sf.evolve, sf.descend])
def test_slow_starts_are_fewer(train, clock, monkeypatch):
    monkeypatch.setattr(candidates, "warm_start", taking(10, candidates.warm_start, clock))
    timed = train((1, 4, 2), init="taught", seconds=40, rng=0, callback=lambda progress: True)
    assert timed.settings["starts"] == 1
    assert 2500 < timed.settings["generations" if train is sf.evolve else "steps"] < 3000


def test_a_slow_first_call_does_not_set_the_pace(clock, monkeypatch):
    calls, run = [], Stepper.run

    def slow_at_first(*arguments):
        clock["now"] += 0 if calls else 1
        calls.append(arguments)
        return run(*arguments)

    monkeypatch.setattr(Stepper, "run", slow_at_first)
    assert RUNS["gd"](seconds=4).nit > 250


def test_building_a_trainer_is_paid_from_the_budget(clock, monkeypatch):
    monkeypatch.setattr(Stepper, "__init__", taking(1, Stepper.__init__, clock))
    timed = RUNS["gd"](seconds=5, init="spread")
    assert 4.7 < clock["now"] < 5.1 and timed.settings["skips"] is None


def test_a_resumed_run_counts_its_earlier_seconds(clock, tmp_path):
    RUNS["gd"](steps=50, starts=1, out=tmp_path / "run.npz", callback=lambda at: at.step == 30)
    assert sf.resume(tmp_path / "run.npz").seconds == pytest.approx(0.5)


def test_validation_is_paid_from_the_budget(clock, monkeypatch):
    monkeypatch.setattr(TableTargets, "losses", taking(0.05, TableTargets.losses, clock))
    timed = sf.descend((2, 4, 2), sf.Problem(data=ROWS), seconds=6, rng=0)
    assert 5.4 < clock["now"] < 6.4 and timed.settings["skips"] is None


@pytest.mark.parametrize("train", [sf.evolve, sf.descend])
def test_a_network_to_start_from_keeps_its_budget(train, clock):
    timed = train(sf.Network.random((1, 4, 2), rng=0), seconds=2, rng=0)
    assert timed.success and 1.8 < clock["now"] < 2.2


def test_stages_of_different_costs_share_the_time(clock, monkeypatch):
    run = Stepper.run

    def costly_when_wide(self, state, first, rates, *more):
        clock["now"] += 0.09 * len(rates) * (self.shape.outputs > 5)
        return run(self, state, first, rates, *more)

    monkeypatch.setattr(Stepper, "run", costly_when_wide)
    result = sf.descend((3, 5, 60), seconds=20, rng=0)
    assert result.settings["stages"].startswith("100x5:") and not result.settings["skips"]
    assert 18 < clock["now"] < 21


def test_a_checkpoint_resumes_a_timed_run(clock, tmp_path):
    clock["slowdown"], path = 2, tmp_path / "run.npz"
    stopped = RUNS["gd"](seconds=4, out=path, callback=lambda progress: clock["now"] > 3.5)
    assert stopped.status == "stopped" and stopped.settings["skips"]
    whole = RUNS["gd"](**stopped.settings)
    assert np.array_equal(sf.resume(path).network.params, whole.network.params)


def test_a_timed_run_that_diverges_at_once_ends():
    options = {"activation": "identity", "optimizer": "sgd", "rate": 1e30, "starts": 1}
    assert RUNS["gd"](seconds=5, **options).status == "diverged"


def test_a_budget_too_short_for_a_step_still_gives_a_result():
    assert RUNS["ga"](seconds=0.001).nit >= 1


@pytest.mark.parametrize("options", [{"seconds": 1, "steps": 5}, {"seconds": 0}, {"skips": "x"}])
def test_bad_budgets_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        RUNS["gd"](**options)


def test_a_runs_seconds_leave_out_compiling():
    def compile_slowly(progress):
        with global_compiler_lock:
            time.sleep(0.3)

    began = time.perf_counter()
    result = sf.descend((1, 4, 2), steps=1, rng=0, callback=compile_slowly)
    assert 0 < result.seconds < time.perf_counter() - began - 0.29
