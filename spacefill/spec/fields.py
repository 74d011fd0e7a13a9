"""How a setting is declared, checked and resolved. One declaration serves API, CLI and files."""

import dataclasses
import functools
import math
import typing
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, TypeVar

from spacefill.base import checks

S = TypeVar("S", bound="Settings")


class Needs(NamedTuple):
    """When a setting applies, in words and as a test of the other settings.

    Where it does not, a caller may still give its default value, unless the need is `strict`.
    """

    text: str
    holds: Callable[[Any], bool]
    strict: bool = False


class Inapplicable(ValueError):
    """A setting was given that the run would ignore."""


def when(name: str, *values: Any) -> Needs:
    text = f"{name}={' or '.join(map(repr, values))}"
    return Needs(text, lambda settings: getattr(settings, name) in values)


def both(first: Needs, second: Needs) -> Needs:
    text = f"{first.text} and {second.text}"
    return Needs(text, lambda s: first.holds(s) and second.holds(s), first.strict or second.strict)


def setting(
    default: Any,
    help: str,
    least: float = 0,
    most: float = math.inf,
    options: Collection[str] = (),
    needs: Needs | None = None,
) -> Any:
    """A default of None is chosen to suit the job, by the method's `defaults`."""
    facts = {"help": help, "least": least, "most": most, "options": tuple(options), "needs": needs}
    return dataclasses.field(default=default, metadata=facts)


@functools.cache
def kind_of(field: dataclasses.Field[Any]) -> type:
    """A setting's type, leaving out None."""
    return (typing.get_args(field.type) or (field.type,))[0]


@dataclass(frozen=True, kw_only=True)
class Settings:
    PRESETS: ClassVar[dict[str, dict[str, Any]]] = {}
    # The settings that lead a command's help.
    EVERYDAY: ClassVar[tuple[str, ...]] = ()
    # The setting that holds a run's length.
    LENGTH: ClassVar[str] = "steps"

    seconds: float | None = setting(
        None, "Fit the whole run into this time, in place of a length.", 1e-3
    )
    skips: str | None = setting(
        None, "Steps that a timed run left out to keep up, such as 70-80,95-99."
    )

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            name, value, kind = field.name, getattr(self, field.name), kind_of(field)
            least, most = field.metadata["least"], field.metadata["most"]
            if value is None:
                continue
            if kind is int:
                value = checks.whole(name, value, least, min(most, 2**53))
            elif kind is float:
                value = checks.real(name, value, least, most)
            elif kind is bool:
                value = bool(checks.choice(name, value, (False, True)))
            elif field.metadata["options"]:
                checks.choice(name, value, field.metadata["options"])
            object.__setattr__(self, name, value)

    @classmethod
    def resolve(cls: type[S], preset: str | None, given: Mapping[str, Any]) -> S:
        """What is given, then the preset, then the defaults. None counts as not given."""
        given = {name: value for name, value in given.items() if value is not None}
        names = [field.name for field in dataclasses.fields(cls)]
        if unknown := sorted(given.keys() - names):
            raise TypeError(f"unknown setting {unknown[0]!r}; the settings are {', '.join(names)}")
        if preset is None:
            return cls(**given)
        base = cls.PRESETS[checks.choice("preset", preset, cls.PRESETS)]
        return cls(**{**base, **cls.preset_variant(given), **given})

    @classmethod
    def preset_variant(cls, given: dict[str, Any]) -> dict[str, Any]:
        """The preset's constants that follow from other choices."""
        return {}

    def filled(self: S, **values: Any) -> S:
        """These settings, with `values` in place of those that are still None."""
        missing = {name: value for name, value in values.items() if getattr(self, name) is None}
        return dataclasses.replace(self, **missing)

    def applicable(self: S, given: Mapping[str, Any]) -> S:
        """Reset each setting that does not apply to its default, or raise if it was `given`."""
        unused: dict[str, Any] = {}
        for field in dataclasses.fields(self):
            if (needs := field.metadata["needs"]) and not needs.holds(self):
                allowed = (None,) if needs.strict else (None, field.default)
                if given.get(field.name) not in allowed:
                    raise Inapplicable(f"{field.name} does not apply here: it needs {needs.text}")
                unused[field.name] = field.default
        return dataclasses.replace(self, **unused)

    def as_keywords(self) -> dict[str, Any]:
        """The settings as keywords that repeat the run. Those that it would refuse are None."""
        needs = {field.name: field.metadata["needs"] for field in dataclasses.fields(self)}
        refused = [
            name for name, need in needs.items() if need and need.strict and not need.holds(self)
        ]
        return dataclasses.asdict(self) | dict.fromkeys(refused)


def refuse_given(settings: Settings, needs: str, *names: str) -> None:
    for name in names:
        if getattr(settings, name) is not None:
            raise Inapplicable(f"{name} does not apply here: it needs {needs}")
