"""Telling a quantity from the words that follow it."""

import re
from typing import NamedTuple

from ptts.graders.maths.notation import is_word, without_text_commands

SCALES = {"dozen": 12, "hundred": 100, "thousand": 1000} | {
    name: 1000**power for power, name in enumerate(("million", "billion", "trillion"), 2)
}

# The first of each group is its spelling. Two answers differ if they name different ones.
_MEASURES = """
    mm millimeter millimetre, cm centimeter centimetre, m meter metre, km kilometer kilometre,
    in inch inches, ft foot feet, yd yard, mi mile, mg milligram, g gram, kg kilogram,
    lb lbs pound, oz ounce, ton tonne, ml milliliter millilitre, l liter litre, gal gallon,
    ms millisecond, s sec second, min minute, h hr hrs hour, day, week, month, year yr,
    mi/h mph, km/h kph kmh, cent, % percent, ° degree deg, rad radian, c celsius, f fahrenheit,
    k kelvin, j joule, kj kilojoule, n newton, w watt, kw kilowatt, v volt, hz hertz, mol mole,
    am, pm, bc bce, ad ce, north, south, east, west, increase gain profit, decrease loss
"""
_SPELLING = {name: group.split()[0] for group in _MEASURES.split(",") for name in group.split()}
_POWERS = {"square": "^2", "sq": "^2", "cubic": "^3"}
# After a number, these make a different claim: "5 or more", "2 thirds", "7 is wrong".
_QUALIFYING = re.compile(
    r"\b(?:or|and|not|no|is|if|for|when|where|than|least|most|plus|minus|over|divided|root|base"
    r"|mod|modulo|factorial|squared|cubed|half|halves|(?:third|fourth|fifth|tenth|hundredth)s?"
    rf"|times \w+|{'|'.join(SCALES)})\b"
)
_WORDS_BEGIN = re.compile(
    r"(?<=[\d})!])(?: ?(?=\\text\{|[%°]|[a-zA-Z]{2})| )|(?<=\\pi) ?(?=\\text)"
)
_TERM = re.compile(r"([a-z]+|[%°/])(?: ?\^\{?(-?\d)\}?)? ?")
_ORDINAL = re.compile(r"(?<=\d)(?:st|nd|rd|th|\^?\{?\\text\{(?:st|nd|rd|th)\}\}?|\^\{th\})(?!\w)")
_MOST_WORDS = 5


class Quantity(NamedTuple):
    amount: str
    unit: str
    """Empty for what is merely counted, such as apples or dollars."""
    scale: int = 1


def split_unit(text: str) -> Quantity | None:
    """None unless a tidied answer ends in a unit. In `4m` and `6 s` the letter is a variable."""
    if (cardinal := _ORDINAL.sub("", text)) != text:
        return split_unit(cardinal) or Quantity(cardinal, "")
    for gap in list(_WORDS_BEGIN.finditer(text))[-_MOST_WORDS:]:
        amount, words = text[: gap.start()], text[gap.end() :]
        if quantity := _quantity(amount, words):
            return quantity
    return None


def _quantity(amount: str, written: str) -> Quantity | None:
    words = without_text_commands(re.sub(r"\{ ?\(([a-z ]+)\) ?\}", r"{\1}", written))
    words = words.replace(".", "").lower().replace("per cent", "percent")
    if not words or _TERM.sub("", words):
        return None
    terms = _TERM.findall(words)
    first = terms[0][0]
    is_measure = len(first) > 1 and _spelling(first)
    is_noun = is_word(first) and len(first) > 3
    is_rate = "/" in words and all(_spelling(name) or name == "/" for name, _ in terms)
    is_marked = written.startswith(("\\text", "%", "°")) or first in _POWERS
    if not (is_marked or is_measure or is_noun or is_rate):
        return None
    scale = 1
    while terms and terms[0][0] in SCALES:
        scale *= SCALES[terms.pop(0)[0]]
    if _QUALIFYING.search(" ".join(name for name, _ in terms)):
        return None
    return Quantity(amount, _unit(terms), scale)


def _unit(terms: list[tuple[str, str]]) -> str:
    parts, raised = [], ""
    for index, (name, power) in enumerate(terms):
        if name == "in" and not power and index < len(terms) - 1 and terms[index + 1][0] != "/":
            break  # "in total"
        if name in ("per", "/"):
            parts.append("/")
        elif spelling := _spelling(name):
            parts.append(spelling + (f"^{power}" if power else raised))
        raised = _POWERS.get(name, "")
    unit = " ".join(parts).replace(" / ", "/")
    return "" if unit.startswith("/") else unit.removesuffix(" /")


def _spelling(name: str) -> str | None:
    if name in ("%", "°"):
        return name
    return _SPELLING.get(name) or (_SPELLING.get(name[:-1]) if name[3:].endswith("s") else None)
