"""Finds LaTeX's boxes, in which references, replies and probes all mark their answers."""

import re
from typing import NamedTuple

BOX_COMMANDS = "boxed|fbox|framebox"

# Without braces, as in MATH's `\boxed 2`, a box holds all up to the next space or dollar sign.
_BARE = r"(?: |(?=\d|\\[a-z]))(?P<bare>(?:[^\s${}]|\{[^{}]{0,40}\}){1,40})"
_OPENING = re.compile(rf"\\(?:{BOX_COMMANDS})(?:\s{{0,9}}(?P<brace>\{{)|{_BARE})")
_TOKEN = re.compile(rf"{_OPENING.pattern}|\\.|[{{}}]")


class Box(NamedTuple):
    start: int
    end: int
    content: str | None
    """None where the text ends inside it."""


def find_boxes(text: str) -> list[Box]:
    """The boxes that no closed one contains, in order. An escaped brace opens and closes nothing.

    It is one pass over the text, as it runs on the event loop.
    """
    if not (first := _OPENING.search(text)):
        return []
    spans: list[tuple[int, int, slice | None]] = []
    opened: list[re.Match[str]] = []
    for token in _TOKEN.finditer(text, first.start()):
        if token["bare"]:
            spans.append((*token.span(), slice(*token.span("bare"))))
        elif token["brace"] or token[0] == "{":
            opened.append(token)
        elif token[0] == "}" and opened and (opening := opened.pop())["brace"]:
            while spans and spans[-1][0] > opening.start():
                spans.pop()
            spans.append((opening.start(), token.end(), slice(opening.end(), token.start())))
    spans += [(token.start(), len(text), None) for token in opened if token["brace"]]
    return [Box(start, end, inside and text[inside]) for start, end, inside in sorted(spans)]
