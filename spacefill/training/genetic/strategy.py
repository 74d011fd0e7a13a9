"""The default genetic algorithm for a loss that the caller works out.

Families grow from one start with different step sizes, and one goes on after a short trial. Two
specimens of each generation are not mutants: the *champion*, which is the network to return, and
a family's mean, which takes its place by beating it several times in a row.
"""

import math

import numpy as np

from spacefill.base import checks
from spacefill.base.machine import serial_blas
from spacefill.formats.archive import group, grouped
from spacefill.model.network import Network
from spacefill.spec.settings import GASettings
from spacefill.training.starts.candidates import candidate
from spacefill.training.trainer import Advance, Arrays, Job

from .adaptation import Family, adapted, mutate, new_family, rank_weights, reshaped
from .told import Asked, Pressures, Told

CHAMPION, CHALLENGER, MUTANTS = range(3)  # Rows of a generation. The mutants fill the rest.
# Control needs steps as large as the weights. Each further family's are this many times smaller.
LARGEST_SIZE, FINER = 1.0, 10
SMALLEST_FAMILY, MOST_FAMILIES = 15, 3
# A trial takes this many specimens, but no fewer or more generations than these.
TRIAL_SPECIMENS, SHORTEST_TRIAL, LONGEST_TRIAL = 640, 6, 20
WINS_NEEDED = 0.3  # To go on, a family must win this share of the trial's second half.
RESHAPING = 10  # Generations between measurements of the shapes.
STREAK = 3  # The challenger must beat the champion in this many generations in a row.


def defaults(s: GASettings) -> GASettings:
    """By default step sizes compete. If the caller gives `mutation_size`, there is one family."""
    families = min(max((s.pop - MUTANTS) // SMALLEST_FAMILY, 2), MOST_FAMILIES)
    competes = s.mutation_size is None and s.pop - MUTANTS >= 4
    return s.filled(starts=families if competes else 1, mutation_size=LARGEST_SIZE)


class Strategy(Told):
    """The state holds each family's arrays under its number. Family 0 has the largest steps."""

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        s = job.settings
        if 2 * s.starts + MUTANTS > s.pop:
            raise ValueError(
                f"each of {s.starts} starts needs two specimens, beside two that compare networks, "
                f"and pop is {s.pop}"
            )
        self.trial = min(max(TRIAL_SPECIMENS // s.pop, SHORTEST_TRIAL), LONGEST_TRIAL)
        checks.fits_in_memory(f"a population of {s.pop:,}", 20 * s.pop * len(job.network.params))

    def start(self) -> Arrays:
        s, net = self.job.settings, self.job.once(candidate, 0).network
        state = {
            "champion": net.params,
            "standing": np.array(math.inf),
            "streak": np.array(0),
            "leader": np.array(s.starts - 1),
            "wins": np.zeros(s.starts, np.int64),
        }
        for index in range(s.starts):
            family = new_family(net, s.mutation_size / FINER**index)
            family = reshaped(family, net, self.job.key("shapes"))
            state |= grouped(str(index), family._asdict())
        return state

    def _rows(self, state: Arrays, step: int) -> dict[int, slice]:
        """Where the mutants of each family that is still alive lie."""
        s = self.job.settings
        alive = range(s.starts) if step < self.trial else [int(state["leader"])]
        edges = [MUTANTS + (s.pop - MUTANTS) * i // len(alive) for i in range(len(alive) + 1)]
        return dict(zip(alive, map(slice, edges, edges[1:]), strict=True))

    def ask(self, state: Arrays, step: int) -> Asked:
        net, draws = self.job.network, {}
        specimens = np.empty((self.job.settings.pop, len(net.params)), np.float32)
        specimens[CHAMPION] = state["champion"]
        specimens[CHALLENGER] = state[f"{state['leader']}/mean"]
        with serial_blas():  # BLAS's idle threads would spin on the cores that the loss needs.
            for index, rows in self._rows(state, step).items():
                family, seed = _family(state, index), self.job.key(f"mutate {step} {index}")
                draws[index] = mutate(family, net, seed, specimens[rows])
        return Asked(specimens, draws)

    def tell(
        self, state: Arrays, step: int, asked: Asked, losses: np.ndarray, pressures: Pressures
    ) -> Advance:
        alive, following = self._rows(state, step), state | _duel(state, asked.specimens, losses)
        with serial_blas():
            for index, rows in alive.items():
                weights = rank_weights(losses[rows], min(pressures or [-1.0]))
                mutants, draws = asked.specimens[rows], asked.draws[index]
                family = adapted(_family(state, index), step, mutants, draws, weights)
                if (step + 1) % RESHAPING == 0:
                    family = reshaped(family, self.job.network, self.job.key(f"shapes {step}"))
                following |= grouped(str(index), family._asdict())
        if len(alive) > 1:
            ordered_by_family = [np.sort(losses[rows]) for rows in alive.values()]
            following |= _trial(state, step, self.trial, ordered_by_family)
        ordered = np.sort(losses)
        history = {
            "loss": ordered[0],
            "median_loss": ordered[len(ordered) // 2],
            "champion_loss": following["standing"],
            "mutation_size": following[f"{following['leader']}/size"],
        }
        return Advance(following, {name: np.array([value]) for name, value in history.items()})

    def current(self, state: Arrays) -> Network:
        return self.job.network.with_params(state["champion"])

    def with_migrants(self, state: Arrays, source: Arrays) -> Arrays:
        """An island whose neighbour's champion is ahead takes up that neighbour's search."""
        return source if self.standing(source) < self.standing(state) else state

    def check(self, state: Arrays) -> None:
        if not 0 <= state["leader"] < self.job.settings.starts:
            raise ValueError("its leader is not one of its families")


def _family(state: Arrays, index: int) -> Family:
    return Family(**group(str(index), state))


def _duel(state: Arrays, specimens: np.ndarray, losses: np.ndarray) -> Arrays:
    """The champion after a generation. One win may be luck, so the challenger needs a streak."""
    has_won = np.argsort(losses[:MUTANTS], kind="stable")[0] == CHALLENGER
    streak = state["streak"] + 1 if has_won else 0
    row = CHALLENGER if streak >= STREAK else CHAMPION
    return {
        "champion": specimens[row].copy(),
        "standing": np.array(losses[row]),
        "streak": np.array(streak),
    }


def _trial(state: Arrays, step: int, length: int, losses: list[np.ndarray]) -> Arrays:
    """The families' wins and their leader, from each one's sorted losses.

    Large steps look worse at first, but escape the traps that small ones settle in. So a family
    wins a generation if its best few mutants match the median of every finer one, and the boldest
    family that wins often enough goes on.
    """
    medians = np.nan_to_num([ordered[len(ordered) // 2] for ordered in losses], nan=math.inf)
    tops = [ordered[(len(ordered) - 1) // SMALLEST_FAMILY] for ordered in losses]
    won = [top <= medians[index:].min() for index, top in enumerate(tops)]
    wins = state["wins"] + np.array(won) * (step >= length // 2)
    enough = wins >= WINS_NEEDED * length / 2
    leader = enough.argmax() if step + 1 == length and enough.any() else medians.argmin()
    return {"wins": wins, "leader": np.array(leader)}
