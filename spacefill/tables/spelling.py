"""How text spells numbers and missing values. Python's `re` and Arrow both read these patterns."""

import math
import re
from collections.abc import Iterable, Sequence
from itertools import islice

MISSING_WORDS = ["NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "None", "<NA>", "NaT", "#N/A"]
MISSING_WORDS += ["?", "***"]
MISSING = "(?i:" + "|".join(map(re.escape, MISSING_WORDS)) + "|-nan)?"
TRUTHS = {"false": False, "true": True}

# These are keyed by the decimal mark.
_GROUP_MARKS = {".": ", '\u2019\xa0\u2009\u202f", ",": ". '\u2019\xa0\u2009\u202f"}
PLAIN = {
    ".": r"[-+−]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?",
    ",": r"[-+−]?([0-9]+(,[0-9]+)?|,[0-9]+)([eE][-+]?[0-9]+)?",
}
_NUMBER = {
    mark: re.compile(rf"{PLAIN[mark]}|[-+−]?[1-9]\d?\d?([{groups}]\d{{3}})+([{mark}]\d*)?")
    for mark, groups in _GROUP_MARKS.items()
}
_TO_PYTHON = {
    mark: str.maketrans(mark + "−", ".-", groups) for mark, groups in _GROUP_MARKS.items()
}
NUMBER = "|".join(pattern.pattern for pattern in _NUMBER.values())
_VOTES = 100  # So many cells that prove a decimal mark are enough to choose one.
# A postcode or a phone number, which would lose its zero or its plus as a number.
CODE = r"^\s*(0\d{3,}|\+\d[\d ]{6,})\s*$"
FIRST_CELLS = 10  # So many of a column's known cells show what it may hold.

is_number = re.compile(NUMBER).fullmatch
_AMOUNT = rf"-?[$€£¥(] ?({NUMBER})\)?|({NUMBER})( ?[-%$€£¥]| ?°.?| [A-Za-z/]{{1,4}})"
is_amount = re.compile(_AMOUNT).fullmatch
is_infinity = re.compile(r"(?i)[-+]?inf(inity)?").fullmatch
is_missing = re.compile(MISSING).fullmatch


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that most of these cells prove. 1,234 fits both marks, and so proves neither."""
    votes = (bool(_NUMBER["."].fullmatch(c)) - bool(_NUMBER[","].fullmatch(c)) for c in cells)
    proofs = list(islice(filter(None, votes), _VOTES))
    if not proofs:
        return None
    return "." if sum(proofs) >= 0 else ","


def may_be_codes(first: Sequence[str]) -> bool:
    """Whether a column that starts with these cells may hold codes, or dates such as 20240131."""
    has_one_width = len(set(map(len, first))) == 1 and len(first[0]) > 3
    return any(re.match(CODE, cell) for cell in first) or (has_one_width and first[0].isdecimal())


def read_number(text: str, decimal: str = ".") -> float:
    """The value of a number or a truth, NaN for a missing cell, or infinity for any other."""
    if _NUMBER[decimal].fullmatch(text):
        return float(text.translate(_TO_PYTHON[decimal]))
    return math.nan if is_missing(text) else float(TRUTHS.get(text.lower(), math.inf))
