"""Early stopping and skips, on a trainer and a task whose losses are written out."""

import dataclasses
from types import SimpleNamespace

import numpy as np
import pytest

import spacefill as sf
from spacefill.training.genetic import method
from spacefill.training.methods import job_for, prepared
from spacefill.training.stopping import EarlyStopping, exceeds
from spacefill.training.task import Stopping
from spacefill.training.trainer import Advance, Job, Trainer, next_multiple

RULE = Stopping(checks=10, tolerance=1.0, patience=3)  # Checks come every 100 steps.
SHAPE, NOISE = sf.Network((1, 1)), np.array([-1.0, 1.0, -1.0, 1.0, 0.0])


class Counter(Trainer):
    """Its network's weight is the number of steps taken. It lists the boundaries that it meets."""

    evaluations_per_step = 1

    def start(self):
        return {"taken": np.array(0), "met": ()}

    def run(self, state, step, count):
        return Advance(state | {"taken": state["taken"] + count}, {"loss": np.zeros(count)})

    def boundary(self, step):
        return next_multiple(step, 70)

    def at_boundary(self, state, step):
        return state | {"met": (*state["met"], step)}

    def current(self, state):
        return SHAPE.with_params([state["taken"], 0])


def stopper(validation, training=lambda step: -step, rule=RULE):
    task = SimpleNamespace(
        losses=lambda net, seed: validation(net.params[0]) + np.zeros(5),
        training_loss=lambda net, seed: training(net.params[0]),
    )
    return EarlyStopping(Counter(Job(SHAPE, task, sf.GDSettings(steps=1000), 0)), rule)


def ended_and_kept(trainer):
    state = trainer.advance(trainer.start(), 0, 1000).state
    return state["taken"], trainer.best(state).params[0]


@pytest.mark.parametrize(
    ("validation", "expected"),
    [
        (lambda step: abs(step - 300), (600, 300)),
        (lambda step: abs(step - 16), (300, 16)),  # Early checks keep, but use up no patience.
        (lambda step: step, (300, 0)),
        (lambda step: -step, (1000, 1000)),
        (lambda step: abs(step - 900), (1000, 900)),
        (lambda step: 9 if step in (200, 300, 500, 600) else -step, (1000, 1000)),
        (lambda step: np.nan if step > 200 else -step, (500, 200)),
    ],
)
def test_the_best_network_is_kept_and_patience_ends_the_run(validation, expected):
    assert ended_and_kept(stopper(validation)) == expected


def test_a_later_network_is_kept_while_it_is_within_the_noise():
    def validation(step):
        return (step > 0) * NOISE + step / 1000  # The rise has a standard error of 0.447.

    assert ended_and_kept(stopper(validation)) == (700, 400)


def test_worse_validation_ends_no_run_whose_training_loss_is_worse_too():
    assert ended_and_kept(stopper(lambda step: step, lambda step: step)) == (1000, 0)


def test_a_plateau_is_not_taken_for_memorising():
    rule = RULE._replace(least_gain=0.02)
    creeping = stopper(lambda step: step if step < 800 else -step, lambda step: 1e6 - step, rule)
    assert ended_and_kept(creeping) == (1000, 1000)


@pytest.mark.parametrize(("proof", "kept"), [(2.0, 1000), (2.5, 0)])
def test_a_gain_on_the_start_must_be_proven(proof, kept):
    trainer = stopper(
        lambda step: (step > 0) * NOISE - step / 1000, rule=RULE._replace(proof=proof)
    )
    assert ended_and_kept(trainer)[1] == kept


def test_losses_are_compared_row_by_row():
    rows = np.arange(5.0) * 100
    assert exceeds(rows + 1 + NOISE, rows, 2) and not exceeds(rows + 1 + NOISE, rows, 2.5)


def test_a_skip_passes_through_each_boundary_once():
    trainer = stopper(lambda step: -step)
    state = trainer.skip(trainer.advance(trainer.start(), 0, 70).state, 70, 280)
    assert (state["taken"], state["met"]) == (70, (70, 140, 210, 280))
    assert trainer.advance(state, 280, 75).state["met"][4:] == (350,)


def test_a_skip_ranks_the_starts_on_each_island():
    job = job_for("ga", layers=(2, 4, 3), islands=2, starts=2, generations=100, epoch=100, rng=0)
    trainer = EarlyStopping(method.trainer(job, None), RULE._replace(checks=1))
    state = trainer.start()
    leader = state["1/ranking"][0]
    state["1/candidates"][leader] = 0
    assert trainer.skip(state, 10, 50)["1/ranking"][0] != leader


@pytest.mark.parametrize("kind", ["problem", "pairs"])
def test_validation_sees_its_own_rows_and_the_score_the_held_out_ones(kind, rng):
    x, y = rng.standard_normal((2, 200, 2))
    data = {"problem": sf.Problem(data=y)}
    if kind == "pairs":
        data = {"pairs": (sf.Table(x, None), sf.Table(y, None)), "objective": "proxy"}
    task, net = prepared("gd", {"layers": (2, 4, 2)} | data).task, sf.Network.random((2, 4, 2))
    other_held_out = dataclasses.replace(task, held_out=task.held_out + 9)
    other_validation = dataclasses.replace(task, validation=task.validation + 9)
    assert np.array_equal(other_held_out.losses(net, 0), task.losses(net, 0))
    assert other_held_out.training_loss(net, 0) == task.training_loss(net, 0)
    assert other_validation.losses(net, 0).mean() > 3 * task.losses(net, 0).mean()
    assert other_validation.outcome(net, 0) == task.outcome(net, 0)
    assert other_held_out.outcome(net, 0) != task.outcome(net, 0)
