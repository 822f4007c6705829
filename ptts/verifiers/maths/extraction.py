"""Finding the answer that a reply gives."""

import re

from ptts.core.thinking import outside_thinking

_BOX = re.compile(r"\\(?:boxed|fbox)\s*\{")
_BRACE = re.compile(r"\\.|[{}]", re.DOTALL)
_TAGGED = re.compile(r"<answer>([^<]*)</answer>|####[ \t]*([-+$.\d][^\n]*)")
_ANNOUNCED = re.compile(r"\banswer(?:\s+is\b|\**\s*:)[\s:*]*([^\n]*)", re.IGNORECASE)
_MATHS = re.compile(r"\$+([^$]+)\$|\\\((.+?)\\\)|\\\[(.+?)\\\]")
_CHOICE = re.compile(r"\(?([A-J])\)?[\s.*]*$|\(([A-J])\)")
_NUMBER = re.compile(
    r"(?:(?<![\w)])[-\u2212])?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+|(?<![\w.])(?=\.\d))(?:\.\d+|/\d+)?"
)
_SENTENCE_END = re.compile(r"[.!?](?:\s|$)")


def find_answer(text: str, *, truncated: bool) -> str | None:
    """The last box, else the last announced answer, else the last number.

    A reply that was cut off counts only where its answer is closed by a brace or a tag.
    """
    reply = outside_thinking(text)
    for opening in reversed(list(_BOX.finditer(reply))):
        content = _braced(reply, opening.end())
        if content is None or content.strip():
            return content
    if tagged := _TAGGED.findall(reply):
        closed, open_ended = tagged[-1]
        return closed or (None if truncated else open_ended)
    if truncated:
        return None
    for line in reversed(_ANNOUNCED.findall(reply)):
        if answer := _announced(line):
            return answer
    return _last_number(reply)


def _braced(text: str, start: int) -> str | None:
    depth = 1
    for match in _BRACE.finditer(text, start):
        depth += {"{": 1, "}": -1}.get(match[0], 0)
        if depth == 0:
            return text[start : match.start()]
    return None


def _announced(line: str) -> str | None:
    if match := _MATHS.match(line) or _CHOICE.match(line):
        return next(filter(None, match.groups()))
    sentence = _SENTENCE_END.split(line)[0]
    if number := _NUMBER.search(sentence.rpartition("=")[2]):
        return number[0]
    words = sentence.strip(" *")
    return words if words.isalpha() else None


def _last_number(text: str) -> str | None:
    numbers = _NUMBER.findall(text)
    return numbers[-1] if numbers else None
