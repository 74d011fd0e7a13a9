"""How cells spell numbers and gaps. Python's `re` and Arrow both read these patterns."""

import re
import unicodedata

OTHER_MARK = {".": ",", ",": "."}
GROUP_SPACES = " '\u2019\xa0\u2009\u202f"
GAPS = (
    "", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "None", "<NA>", "NaT", "#N/A", "?", "***",
)  # fmt: skip
GAP = "(?i:" + "|".join(map(re.escape, GAPS)) + "|-nan)"
GAPS_AMONG_LABELS = frozenset(GAPS) - {"None"}  # As in None, Mild and Severe.
TRUTH = "(?i:true|false)"

_SIGN, _POWER = "[-+−]?", "([eE][-+]?[0-9]+)?"
PLAIN = {
    ".": rf"{_SIGN}(([0-9]+(\.[0-9]*)?|\.[0-9]+){_POWER}|(?i:inf|infinity))",
    ",": rf"{_SIGN}(([0-9]+(,[0-9]+)?|,[0-9]+){_POWER}|(?i:inf|infinity))",
}
GROUPED = {
    mark: rf"{_SIGN}[1-9][0-9]{{0,2}}([{other}{GROUP_SPACES}][0-9]{{3}})+([{mark}][0-9]*)?"
    for mark, other in OTHER_MARK.items()
}
WITH_MARK = {mark: f"{PLAIN[mark]}|{GROUPED[mark]}" for mark in OTHER_MARK}
NUMBER = "|".join(WITH_MARK.values())
# 1,234 and 1.234: the mark could set off decimals or thousands.
DOUBTFUL = {mark: rf"{_SIGN}[1-9][0-9]{{0,2}}[{mark}][0-9]{{3}}" for mark in OTHER_MARK}

is_number = re.compile(NUMBER).fullmatch
is_plain_number = re.compile(PLAIN["."]).fullmatch
is_amount = re.compile(
    rf"-?[$€£¥(] ?({NUMBER})\)?|({NUMBER})( ?[-%$€£¥]| ?°.?| ([^\W\d_]|/){{1,4}})"
).fullmatch
is_gap = re.compile(GAP).fullmatch
is_truth = re.compile(TRUTH).fullmatch


def normalised(text: str) -> str:
    return unicodedata.normalize("NFKC", text).strip()


def shown(text: str) -> str:
    return repr(text if len(text) <= 40 else text[:37] + "...")
