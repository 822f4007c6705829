"""Sets of real numbers, however they are written: intervals, inequalities, set-builder notation."""

import operator
import re
from collections.abc import Callable
from decimal import Decimal, localcontext
from itertools import groupby, pairwise
from typing import NamedTuple

from ptts.graders.maths.meaning import Meaning, Region, Tagged
from ptts.graders.maths.notation import without_text_commands
from ptts.graders.maths.worker.brackets import enclosed, parts, split
from ptts.graders.maths.worker.expressions import VARIABLE, UnreadableError, name_of
from ptts.graders.maths.worker.values import Evaluated

RELATION = r"[=<>]|\\(?:le|ge|ne)(?![a-z])"

_INFINITY = Decimal("inf")
_TESTS = {
    "=": operator.eq,
    "<": operator.lt,
    ">": operator.gt,
    "\\le": operator.le,
    "\\ge": operator.ge,
    "\\ne": operator.ne,
}
_EVERYTHING = re.compile(r"\\mathbb ?\{?R\}?|(?i:(?:all|any) reals?(?: numbers?)?)")
_BUILDER = re.compile(rf"{VARIABLE.pattern} ?(?:\\in ?\\mathbb\{{R\}} ?)?[|:](.+)")
_MEMBER = re.compile(rf"({VARIABLE.pattern}) ?\\in(?![a-z])(.+)")
_CONTINUOUS = re.compile(r"[<>]|[(\[].*,|\\(?:le|ge|ne|mathbb)(?![a-z])|(?i:real)")

Test = Callable[[Decimal], bool]


def read_region(text: str) -> Meaning | None:
    if not _CONTINUOUS.search(text):
        return None
    reader = _Reader()
    try:
        holds = reader.read(text)
    except UnreadableError:
        return None
    region = _normalised(holds, reader.cuts)
    if len(reader.names) > 1 or not region.spans:
        return None
    return Tagged("name", reader.names.pop(), region) if reader.names else region


class _Reader:
    """Turns text into a test of membership, noting the numbers at which it can change."""

    def __init__(self) -> None:
        self.cuts: set[Decimal] = set()
        self.names: set[str] = set()

    def read(self, text: str) -> Test:
        text = text.strip()
        if len(pieces := parts(text, r"\bor\b|\\cup(?![a-z])")) > 1:
            return _joined(any, [self.read(piece.strip(" ,")) for piece in pieces])
        if len(pieces := parts(text, r",? ?\band\b|,|\\cap(?![a-z])")) > 1:
            tests = list(map(self.read, pieces))
            overlap = _normalised(_joined(all, tests), self.cuts).spans
            if "\\cap" in text or (overlap and self.names):
                return _joined(all, tests)
            if overlap or not (self.names or "infty" in text):
                raise UnreadableError  # a list of points, more likely
            return _joined(any, tests)  # conditions that contradict each other are alternatives
        if member := _MEMBER.fullmatch(text):
            self.names.add(name_of(member[1]))
            return self.read(member[2])
        if len(pieces := split(text, RELATION)) > 1:
            triples = zip(pieces[::2], pieces[1::2], pieces[2::2], strict=False)
            return _joined(all, [self._comparison(*triple) for triple in triples])
        if len(pieces := parts(text, r"\\setminus|-(?= ?\\\{)")) == 2:
            kept, removed = map(self.read, pieces)
            return lambda x: kept(x) and not removed(x)
        return self._literal(text)

    def _literal(self, text: str) -> Test:
        if _EVERYTHING.fullmatch(without_text_commands(text)):
            return lambda _: True
        brackets, inside = enclosed(text)
        if brackets == "{}" and (builder := _BUILDER.fullmatch(inside)):
            named = set(self.names)
            test = self.read(builder[1])
            if len(self.names - named) > 1:
                raise UnreadableError
            self.names = named
            return test
        ends = [self._number(part) for part in parts(inside, ",")] if brackets else []
        if brackets == "{}":
            return ends.__contains__
        if len(ends) != 2 or ends[0] >= ends[1]:
            raise UnreadableError
        above, below = (operator.le if bracket in "[]" else operator.lt for bracket in brackets)
        return lambda x: above(ends[0], x) and below(x, ends[1])

    def _comparison(self, left: str, relation: str, right: str) -> Test:
        test, flipped = _TESTS[relation], not VARIABLE.fullmatch(left) or left == "e"
        name, bound = (right, self._number(left)) if flipped else (left, self._number(right))
        if not VARIABLE.fullmatch(name):
            raise UnreadableError
        self.names.add(name_of(name))
        return lambda x: test(bound, x) if flipped else test(x, bound)

    def _number(self, text: str) -> Decimal:
        if (number := Evaluated(text).constant) is None:
            raise UnreadableError
        self.cuts.add(number)
        return number


def _joined(quantifier: Callable[[list[bool]], bool], tests: list[Test]) -> Test:
    return lambda x: quantifier([test(x) for test in tests])


class _Piece(NamedTuple):
    """A cut, or the open stretch between two."""

    low: Decimal
    high: Decimal
    inside: Decimal


def _normalised(holds: Test, cuts: set[Decimal]) -> Region:
    pieces = []
    with localcontext(prec=120):
        for low, high in pairwise(sorted(cuts | {-_INFINITY, _INFINITY})):
            pieces += [_Piece(low, low, low), _Piece(low, high, low.next_plus())]
    spans = []
    for held, group in groupby(pieces[1:], key=lambda piece: holds(piece.inside)):
        if held:
            run = list(group)
            first, last = run[0], run[-1]
            spans.append((first.low, first.low == first.high, last.high, last.low == last.high))
    return Region(tuple(spans))
