"""The stages of a descent: a trial for each start if there are several, and then the winner's."""

from typing import Any, Literal, NamedTuple

WINNER = -1
# The share of a taught start's steps that fit its teacher.
LESSON = 0.4


class Stage(NamedTuple):
    """Steps up to `end`, on a schedule of rates that runs from `first` to `last`."""

    end: int
    first: int
    last: int
    start: int
    loss: Literal["teacher", "squared", "own"]


def stages(s: Any, taught: list[bool]) -> list[Stage]:
    """`taught` says which starts begin by fitting a teacher."""
    trial, found = s.steps // (2 * s.starts) if s.starts > 1 else s.steps, []
    for start, has_lesson in enumerate(taught):
        begin, end = start * trial, (start + 1) * trial
        first = begin + int(LESSON * trial) * has_lesson
        found += [
            Stage(first, begin, first, start, "teacher"),
            Stage(first + int((s.lead_in or 0) * (end - first)), first, end, start, "squared"),
            Stage(end, first, end, start, "own"),
        ]
    found.append(Stage(s.steps, s.starts * trial, s.steps, WINNER, "own"))
    return [stage for stage in found if stage.end > stage.first]
