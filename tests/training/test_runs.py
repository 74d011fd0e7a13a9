"""What every trainer promises: the same bits however a run is split, and nothing lost."""

import numpy as np
import pytest

import spacefill as sf

ROWS = np.random.default_rng(0).exponential(size=(400, 2)) + [0, 1e9]
BENT = np.column_stack([ROWS[:, 0], np.sin(3 * ROWS[:, 0]) + ROWS[:, 1] / 9])
PAIRS = np.random.default_rng(1).uniform(-1, 1, (2, 600, 2))
WIDE = np.sin(np.random.default_rng(2).normal(size=(300, 2)) @ np.arange(80).reshape(2, 40) / 40)
GA = {"pop": 20, "generations": 60, "rng": 1}
GD = {"steps": 60, "rng": 1}
RUNS = {
    "ga": lambda **c: sf.evolve((2, 7, 3), **GA, **c),
    "ga original": lambda **c: sf.evolve((2, 7, 3), preset="original", **GA, **c),
    "ga dense": lambda **c: sf.evolve(
        (2, 7, 3), algorithm="classic", crossover="dense", polish=1, **GA, **c
    ),
    "ga wide": lambda **c: sf.evolve((2, 5, 60), **GA, **c),
    "gd wide": lambda **c: sf.descend((2, 5, 5, 60), **GD, **c),
    "gd growing": lambda **c: sf.descend((2, 5, 30), stages="10x5:12,100x5:20", **GD, **c),
    "ga growing": lambda **c: sf.evolve((2, 5, 3), stages="10x3:20", **GA, **c),
    "wide islands": lambda **c: sf.evolve((2, 5, 60), islands=2, epoch=15, **GA, **c),
    "wide table": lambda **c: sf.descend((2, 4, 40), sf.Problem(data=WIDE), **GD, **c),
    "islands": lambda **c: sf.evolve((2, 7, 3), islands=3, epoch=10, **GA, **c),
    "gd": lambda **c: sf.descend((2, 33, 3), starts=2, **GD, **c),
    "gd data": lambda **c: sf.descend((2, 33, 2), sf.Problem(data=PAIRS[0]), **GD, **c),
    "gd lipschitz": lambda **c: sf.descend((2, 33, 3), optimizer="lipschitz", **GD, **c),
    "gd pairs": lambda **c: sf.descend(
        (2, 33, 2), pairs=tuple(PAIRS), optimizer="lipschitz", **GD, **c
    ),
    "gd online": lambda **c: sf.descend((2, 7, 3), preset="original", batch=1, **GD, **c),
    "stretch": lambda **c: sf.descend((2, 7, 3), objective="stretch", preset="original", **GD, **c),
    "gaussianize": lambda **c: sf.gaussianize(BENT, (2, 8, 2), **GD, **c),
    "sliced": lambda **c: sf.gaussianize(ROWS, loss="sliced", **GD, **c),
    "islands data": lambda **c: sf.evolve(
        (2, 7, 2), sf.Problem(data=ROWS), islands=2, epoch=15, **GA, **c
    ),
}
every_run = pytest.mark.parametrize("run", RUNS.values(), ids=RUNS)


def assert_same(a, b):
    assert a.network.params.tobytes() == b.network.params.tobytes()
    assert (a.sf, a.report, a.nit, a.nfev, a.success) == (b.sf, b.report, b.nit, b.nfev, b.success)
    np.testing.assert_equal(a.history, b.history)


def interrupt_at(step):
    def callback(progress):
        if progress.step == step:
            raise KeyboardInterrupt

    return callback


@every_run
def test_resuming_twice_gives_the_unbroken_result(run, tmp_path):
    path = tmp_path / "run.npz"
    with pytest.raises(sf.Interrupted):
        run(out=path, callback=interrupt_at(17))
    assert sf.load_result(path).nit == 17
    stopped = sf.resume(path, callback=lambda progress: progress.step == 40)
    assert (stopped.nit, stopped.success) == (40, False)
    unbroken = run()
    assert_same(sf.resume(path), unbroken)
    assert_same(sf.load_result(path), unbroken)
    assert_same(sf.resume(path), unbroken)


@every_run
def test_threads_do_not_change_the_bits(run, idle_machine):
    sf.set_threads(1)
    alone = run()
    sf.set_threads(1000)
    assert_same(run(), alone)


@every_run
def test_numpys_global_generator_is_left_alone(run):
    before = np.random.get_state()
    run()
    np.testing.assert_equal(np.random.get_state(), before)


def test_checkpoints_are_written_at_intervals(tmp_path):
    path, seen = tmp_path / "run.npz", []
    RUNS["ga"](
        out=path, checkpoint_seconds=0, callback_every=20,
        callback=lambda progress: seen.append(sf.load_result(path).nit),
    )  # fmt: skip
    assert seen == [20, 40, 60]


def test_a_callback_sees_every_step():
    seen = []
    RUNS["gd"](callback=lambda progress: seen.append((progress.step, progress.network.layers)))
    assert seen == [(step, (2, 33, 3)) for step in range(1, 61)]


def test_an_existing_file_is_replaced_only_when_asked(tmp_path):
    path = tmp_path / "run.npz"
    path.write_text("mine")
    with pytest.raises(FileExistsError):
        RUNS["gd"](out=path)
    assert path.read_text() == "mine"
    assert RUNS["gd"](out=path, overwrite=True).sf == sf.load_result(path).sf


def test_a_file_that_appears_during_the_run_is_kept_too(tmp_path):
    path = tmp_path / "run.npz"
    result = RUNS["gd"](out=path, callback=lambda progress: path.write_text("mine"))
    assert path.read_text() == "mine"
    assert result.path.name == "run-2.npz"
    assert_same(sf.load_result(result.path), result)
