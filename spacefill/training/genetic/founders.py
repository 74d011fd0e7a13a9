"""The networks that a population grows from."""

import itertools

import numpy as np

from spacefill.model.network import Network
from spacefill.spec.initializers import PILOTED, TAUGHT
from spacefill.training.setup import starting_networks, validation_sf
from spacefill.training.starts.last_layer import LastLayer, fitting_work
from spacefill.training.starts.pupils import has_spiral, has_teacher, taught
from spacefill.training.trainer import Job

# A spread start takes a pilot batch to make, so a population grows from this many.
SPREAD_FOUNDERS = 32
# How many are taught, how many of the best then have Lloyd's rounds, and their share of the usual
# rounds. Spirals are cheap, and a search among many is less often left with a poor one.
MAPS, SPIRALS, SEARCHED_SPIRALS = (4, 3, 1.0), (16, 3, 1.0), (48, 16, 0.4)
# Selection can move this many genes far from where they start. More can only be fine-tuned.
SEARCHABLE_GENES = 400
# For each second of a time budget, a founder may take this many multiply-adds to teach.
WORK_PER_SECOND = 3e9


def can_afford_teaching(job: Job) -> bool:
    seconds = job.settings.seconds
    return not seconds or fitting_work(job.network) < WORK_PER_SECOND * seconds


def is_fine_tuned(job: Job) -> bool:
    return job.settings.init == TAUGHT and len(job.network.params) > SEARCHABLE_GENES


def first_mutation_size(job: Job) -> float:
    """Full-size mutations would undo what the founders were taught."""
    if job.settings.init != TAUGHT:
        return 1.0
    return 0.002 if is_fine_tuned(job) else 0.02


def founders(job: Job) -> list[Network]:
    """The best comes first, if they are taught."""
    s, net, problem = job.settings, job.network, job.targets
    starts = starting_networks(job)
    if s.init != TAUGHT:
        count = min(s.pop, SPREAD_FOUNDERS) if s.init in PILOTED else s.pop if s.init else 1
        return list(itertools.islice(starts, count))
    rng, key = np.random.default_rng(job.key("teacher")), job.key("validation")
    spirals = SPIRALS if is_fine_tuned(job) else SEARCHED_SPIRALS
    count, kept, effort = spirals if has_spiral(job) else MAPS
    found = list(itertools.islice(starts, count // 4))
    for _ in range(count if has_teacher(job) else 0):
        found.append(taught(job, net.layers[-2] * rng.uniform(1, 3), rng)[0])
    found.sort(key=lambda founder: validation_sf(founder, problem, key, 32))
    # The rounds can go astray where few outputs win, so the best founder also stays as it was.
    settled = [founder.copy() for founder in found[:kept]]
    for founder in settled:
        LastLayer(founder, rng).settle(problem, effort)
    found = sorted([*settled, found[0]], key=lambda one: validation_sf(one, problem, key, 256))
    return found[: min(kept, s.pop)]
