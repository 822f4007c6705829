"""One spelling for each rational number, and a tidied one for everything else."""

import re
from fractions import Fraction

_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        ("\u2212", "-"),
        (r"\\[dt]frac", r"\\frac"),
        (r"(?<!\\)\\(?:left|right|displaystyle)(?![a-z])|(?<!\\)\\[,;! $]|\$", ""),
        (r"\\(?:text|textbf|mathrm|mathbf)\{([^{}]*)\}", r"\1"),
        (r"\{,\}", ","),
        (r"\^\{?\\circ\}?|°", ""),
        (r"\s+", " "),
    ]
]
_DECIMAL = r"[-+]?(?:\d{1,3}(?:,\d{3})+|\d{1,1000})(?:\.\d{0,1000})?|[-+]?\.\d{1,1000}"
_RATIONAL = re.compile(
    rf"(?P<whole>{_DECIMAL})(?:/(?P<under>{_DECIMAL}))?"
    rf"|(?P<sign>-?)\\frac(?:\{{(?P<top>{_DECIMAL})\}}|(?P<t>\d))"
    rf"(?:\{{(?P<bottom>{_DECIMAL})\}}|(?P<b>\d))"
)
_SETTLED = re.compile(r"-?\d+(?:[./]\d+)?|[^\W\d_]+")


def canonical(answer: str) -> str:
    while (tidied := _tidy(answer)) != answer:
        answer = tidied
    number = _rational(answer)
    return answer if number is None else _spell(number)


def is_settled(form: str) -> bool:
    """Whether a canonical form is a number or a word, and so equal to no other such form."""
    return _SETTLED.fullmatch(form) is not None


def _tidy(answer: str) -> str:
    for pattern, replacement in _REWRITES:
        answer = pattern.sub(replacement, answer)
    return answer.strip().rstrip(".")


def _rational(text: str) -> Fraction | None:
    match = _RATIONAL.fullmatch(text)
    if match is None or len(text) > 1000:
        return None
    top = match["whole"] or match["top"] or match["t"]
    bottom = match["under"] or match["bottom"] or match["b"] or "1"
    numerator, denominator = (Fraction(part.replace(",", "")) for part in (top, bottom))
    return (-1 if match["sign"] else 1) * numerator / denominator if denominator else None


def _spell(number: Fraction) -> str:
    """A decimal where one of at most 12 places is exact, and otherwise a fraction."""
    scaled = abs(number) * 10**12
    if number.denominator == 1 or scaled.denominator != 1:
        return str(number)
    whole, places = divmod(int(scaled), 10**12)
    return f"{'-' * (number < 0)}{whole}.{places:012d}".rstrip("0")
