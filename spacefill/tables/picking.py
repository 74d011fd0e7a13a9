"""Find columns by name or position."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from spacefill.base.checks import whole

Columns = Sequence[str | int] | None


def _loose(name: str) -> str:
    """A name without its case, a comment sign, or the apostrophe that guards a formula."""
    return name.strip().removeprefix("# ").removeprefix("'").casefold()


def find(
    wanted: Sequence[str | int], names: Sequence[str] | None, width: int, positions: bool = True
) -> list[int]:
    """The 0-based columns that `wanted` gives by name or, if allowed, by position from 1."""
    exact, loose = defaultdict(list), defaultdict(list)
    for index, name in enumerate(names or ()):
        exact[name].append(index)
        loose[_loose(name)].append(index)

    def index_of(column: str | int) -> int:
        if not isinstance(column, str):
            return whole("a column position", column, 1, width) - 1
        found = exact.get(column) or loose.get(_loose(column), [])
        if len(found) == 1:
            return found[0]
        if found:
            raise ValueError(
                f"{column!r} matches columns {found[0] + 1} and {found[1] + 1}; "
                "pick by position with `columns`"
            )
        if positions and column.strip().isdecimal():
            return index_of(int(column))
        if not names:
            raise ValueError(f"has no header to find {column!r} in; use positions 1 to {width}")
        raise ValueError(f"has no column {column!r}; its columns are {listed(names)}")

    picked = list(map(index_of, wanted))
    if not picked:
        raise ValueError("`columns` must pick at least one column")
    if len(set(picked)) < len(picked):
        raise ValueError(
            f"column {Counter(picked).most_common(1)[0][0] + 1} is picked more than once"
        )
    return picked


def distinct_names(header: Sequence[str], picked: Sequence[int]) -> tuple[str, ...]:
    """The picked columns' names, which must differ for a network to find them again."""
    names = tuple(header[i] or f"column {i + 1}" for i in picked)
    if len(set(names)) < len(names):
        raise ValueError(
            f"more than one column is named {Counter(names).most_common(1)[0][0]!r}; "
            "rename one, or leave it out with `columns`"
        )
    return names


def listed(names: Sequence[object], most: int = 12) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + more


def counted(count: int, thing: str) -> str:
    return f"1 {thing}" if count == 1 else f"{count:,} {thing}s"
