"""What a study is made of: trials that yield readings, and panels that show them."""

from collections.abc import Callable, Iterable
from typing import NamedTuple


class Reading(NamedTuple):
    """One seed's value of `measure`, which names a panel. `x` is a number or a label.

    A series has its own colour, and a variant its own line and marker. `seconds` is the training
    time that it took to get there.
    """

    measure: str
    x: float | str
    value: float
    series: str = ""
    variant: str = ""
    seconds: float | None = None


class Panel(NamedTuple):
    """How to draw a measure. `marks` are reference values by name."""

    measure: str
    value_label: str
    x_label: str = ""
    log: bool = True
    against: str = "x"
    marks: tuple[tuple[str, float], ...] = ()
    limits: tuple[float, float] | None = None


# Takes a seed. It must pickle, so it is a module's function or a partial of one.
Trial = Callable[[int], Iterable[Reading]]
