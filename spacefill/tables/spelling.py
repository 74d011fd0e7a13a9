"""How text spells numbers and missing values. Python's `re` and Arrow both read these patterns."""

import math
import re
from collections.abc import Iterable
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
_VOTES = 100

is_number = re.compile(NUMBER).fullmatch
_AMOUNT = rf"-?[$€£¥(] ?({NUMBER})\)?|({NUMBER})( ?[-%$€£¥]| ?°.?| [A-Za-z/]{{1,4}})"
is_amount = re.compile(_AMOUNT).fullmatch
is_missing = re.compile(MISSING).fullmatch


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that most of these cells prove. 1,234 fits both marks, and so proves neither."""
    votes = (bool(_NUMBER["."].fullmatch(c)) - bool(_NUMBER[","].fullmatch(c)) for c in cells)
    proofs = list(islice(filter(None, votes), _VOTES))
    if not proofs:
        return None
    return "." if sum(proofs) >= 0 else ","


def read_number(text: str, decimal: str = ".") -> float:
    """The value of a number or a truth, NaN for a missing cell, or infinity for any other."""
    if _NUMBER[decimal].fullmatch(text):
        return float(text.translate(_TO_PYTHON[decimal]))
    return math.nan if is_missing(text) else float(TRUTHS.get(text.lower(), math.inf))
