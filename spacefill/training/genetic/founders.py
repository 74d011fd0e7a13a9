"""The networks that a classic population, or one in the caller's own loop, grows from."""

import dataclasses

import numpy as np

from spacefill.spec.initializers import AUTO, PILOTED, TAUGHT
from spacefill.spec.settings import GASettings
from spacefill.training.trainer import Job

from . import families

# A start on a pilot batch takes a millisecond or so to make, so a population grows from this many.
PILOTED_FOUNDERS = 32
# Founders that evolve first, and the run that they share: about a twentieth of a default one.
EVOLUTION = GASettings(starts=4, pop=96, generations=400)


def founders(job: Job, most: int) -> np.ndarray:
    """Rows of parameters. Evolved ones come in order of SF, the best first."""
    s, net = job.settings, job.network
    if s.init in (AUTO, TAUGHT):
        settings = EVOLUTION.filled(init=s.init, bias=s.bias)
        job = dataclasses.replace(job, settings=settings)
        trainer = families.Families(dataclasses.replace(job, settings=families.defaults(job)))
        state = trainer.advance(trainer.start(), 0, trainer.steps).state
        return state["candidates"][state["ranking"][:most]]
    if s.init is None:
        return net.params[None]
    rng = np.random.default_rng([job.key("start"), 0])
    count = min(most, PILOTED_FOUNDERS) if s.init in PILOTED else most
    return np.array([net.redrawn(s.init, s.bias, job.targets, rng).params for _ in range(count)])
