"""Reading a literal rational number, and spelling it one way."""

import re
from fractions import Fraction

_LONGEST = 600
_PLACES = 12

DECIMAL = r"(?:(?:[1-9]\d{0,2}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|\.\d+)"
REPEATING = r"(\d*)\.(\d*)(?:\\(?:overline|bar) ?\{?(\d+)\}?|\\dot\{(\d)\}(?:(\d*)\\dot\{(\d)\})?)"
MIXED = r"(\d+) ?\\frac\{(\d+)\}\{(\d+)\}|(\d+) (\d+)/(\d+)"

_SIGNED = rf" ?([-+]?{DECIMAL}) ?"
_PLAIN = re.compile(DECIMAL)
_GROUPED = re.compile(r"\d{1,3}(?: \d{3})+(?:\.\d+)?")
_REPEATING, _MIXED = re.compile(REPEATING), re.compile(MIXED)
_TRAILING_OFF = re.compile(r"(\d*)\.(\d{0,20}?)(\d{1,20}?)\3{2,} ?(?:\.\.\.|\\[lc]?dots)")
_QUOTIENT = re.compile(rf"\\frac\{{{_SIGNED}\}}\{{{_SIGNED}\}}|{_SIGNED}/{_SIGNED}")
# `2e-1` is left out, as its e may be Euler's number.
_SCIENTIFIC = re.compile(
    rf"(?![2-9]\d*e[-+]\d$)({DECIMAL})"
    r"(?:[eE]([-+]?\d{1,2})| ?(?:\\times|\\cdot|[x*]) ?10\^[{(]?([-+]?\d{1,2})[})]?)"
)
_UNITS = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
    "fifteen sixteen seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_NAMED = {name: value for value, name in enumerate(_UNITS.split())} | {
    f"{tens} {unit}".removesuffix(" zero"): 10 * t + u
    for t, tens in enumerate(_TENS.split(), 2)
    for u, unit in enumerate(_UNITS.split()[:10])
}


def read_number(text: str) -> Fraction | None:
    """The value of a tidied literal, such as `-1,250.5`, `2\\frac{1}{2}` or `0.\\overline{3}`."""
    if len(text) > _LONGEST:
        return None
    try:
        size = _unsigned(text[1:].lstrip() if text.startswith(("-", "+")) else text)
    except ZeroDivisionError:
        return None
    return -size if size is not None and text.startswith("-") else size


def spell(number: Fraction) -> str:
    """A decimal where a short one is exact, and otherwise a fraction."""
    scaled = abs(number) * 10**_PLACES
    if number.denominator == 1 or scaled.denominator != 1:
        return str(number)
    whole, places = divmod(int(scaled), 10**_PLACES)
    return f"{'-' * (number < 0)}{whole}.{places:0{_PLACES}d}".rstrip("0")


def _unsigned(text: str) -> Fraction | None:
    if _PLAIN.fullmatch(text) or _GROUPED.fullmatch(text):
        return _decimal(text)
    if match := _QUOTIENT.fullmatch(text):
        top, bottom = map(_decimal, filter(None, match.groups()))
        return top / bottom
    if match := _MIXED.fullmatch(text):
        whole, top, bottom = map(_decimal, filter(None, match.groups()))
        return whole + top / bottom if top < bottom else None
    if match := _SCIENTIFIC.fullmatch(text):
        return _decimal(match[1]) * Fraction(10) ** int(match[2] or match[3])
    if match := _REPEATING.fullmatch(text) or _TRAILING_OFF.fullmatch(text):
        units, fixed, *repeated = match.groups("")
        cycle = "".join(repeated)
        tail = Fraction(int(cycle), (10 ** len(cycle) - 1) * 10 ** len(fixed))
        return Fraction(f"0{units}.{fixed}0") + tail
    named = _NAMED.get(text.lower().replace("-", " "))
    return None if named is None else Fraction(named)


def _decimal(text: str) -> Fraction:
    return Fraction(text.replace(",", "").replace(" ", ""))
