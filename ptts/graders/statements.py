"""Where a reply states its answer: in a box, in a tag, after "the answer is", or in passing.

This runs on the event loop, so each step is one pass over the reply or reads a bounded window.
"""

import re
from abc import ABC, abstractmethod
from collections import deque

from ptts.core.boxes import Box, find_boxes

WINDOW = 400

_MOST_TRIED = 8
_SPECIAL_TOKEN = re.compile(r"<[|\uff5c][^<>\s]{1,40}[|\uff5c]>|</s>|<end_of_turn>")
_DELIMITERS = re.compile(r"\\[()\[\],; ]|\\q?quad|\\text|[$*{}\s]")
_JOINING = re.compile(r"(?:[,;]|,?and|,?or)(?:[a-zA-Z](?:_\w)?=)?")
_NAMING = re.compile(r"\b[a-zA-Z](?:_\w)? ?= ?\$?$")
_PLACEHOLDER = re.compile(r"(?:\\text)?[\s{}<>\[\].?]*(?:(?:your |final )*answer[\s{}<>\[\]]*)?")
_HASHES = re.compile(r"####[ \t]*([-+\u2212$\\.]{0,3}\d(?!\d?[.)] +[*A-Za-z])[^\n#]{0,40})")
_ANNOUNCEMENT = re.compile(
    r"(?:\banswers?(?: to [^.\n]{1,40}?)?|\b(?:correct|right|best) (?:option|choice))"
    r"(?:\*{0,2} (?:is|are|(?:would|will|should|must) be)\b|[*\"]{0,2} ?[:\uff1a]|\*{0,2}(?=\n))"
    r"(?:[\s:\"]|\*\*(?=[\s:])){0,20}|答案(?:是|为|[:\uff1a])[\s:\uff1a]{0,9}",
    re.IGNORECASE,
)
_RETRACTION = re.compile(
    r"(?<!if )(?<!whether )\b(?:that|this)(?: answer)?(?:['\u2019]s| is| was) "
    r"(?:wrong|incorrect|not (?:right|correct)|a mistake)"
    r"|\bI (?:was wrong|made an? (?:mistake|error))|\boops\b|\bscratch that|\bcorrection:"
    r"|\b(?:wait|actually),? no\b|\bno, (?:that|this|wait|I)\b"
    r"|\bI (?:missed|forgot|miscounted|miscalculated|misread|overlooked)\b",
    re.IGNORECASE,
)
_REFUSAL = re.compile(
    r"\b(?:I|we)(?:['\u2019]m| am| was| are| were)?(?: \w+ly| still)? "
    r"(?:can ?not|(?:ca|could|do|did|wo)n['\u2019]t|(?:could|do|did|will) not|(?:unable|not able"
    r"|failed) to) (?:\w+ )?(?:solve|answer|find|determine|know|help|tell|say|work|finish|provide"
    r"|compute|calculate|figure|understand)"
    r"|\bI give up|\bno idea\b|\b(?:cannot|can['\u2019]t) be (?:determined|solved|answered)"
    r"|\b(?:not enough|insufficient) information",
    re.IGNORECASE,
)
_LAST_DIGIT = re.compile(r".*\d", re.DOTALL)
_RECOVERY = re.compile(r"\b(?:but|however|so|therefore|thus)\b|=|[.!?]\s+\S", re.IGNORECASE)


class Extractor(ABC):
    """Finds the last statement. A subclass knows what an answer of its kind looks like."""

    @abstractmethod
    def announced(self, following: str, *, is_last: bool) -> str | None:
        """The answer at the start of what follows "the answer is". `is_last` if the reply ends."""

    @abstractmethod
    def in_passing(self, reply: str) -> str | None:
        """The answer of a finished reply that announces none."""

    def find(self, text: str, *, truncated: bool) -> str | None:
        """A reply that was cut off counts only where a brace or a tag closes its answer."""
        reply = _SPECIAL_TOKEN.sub("", text)
        marks = filter(None, (_last_boxes(reply), self._last_tag(reply)))
        if mark := max(marks, key=lambda mark: mark.end, default=None):
            reply = reply[mark.end :]
            if mark.content is None or not _RETRACTION.search(reply[: WINDOW // 2]):
                return mark.content
        if truncated:
            return None
        if hashed := _HASHES.findall(reply):
            return self._stated(hashed[-1])
        return self._last_announced(reply) or self._unless_refused(reply)

    def _last_tag(self, reply: str) -> Box | None:
        if (start := reply.rfind("<answer>")) < 0:
            return None
        content, closing, rest = reply[start + len("<answer>") :].partition("</answer>")
        if not closing:
            return Box(start, len(reply), None)
        if _PLACEHOLDER.fullmatch(content[:WINDOW]):
            return None
        boxed = _last_boxes(content)
        return Box(start, len(reply) - len(rest), boxed.content if boxed else self._stated(content))

    def _stated(self, content: str) -> str:
        content = content.strip()
        return (
            self._last_announced(content)
            or self.announced(content[:WINDOW], is_last=True)
            or content
        )

    def _last_announced(self, reply: str) -> str | None:
        lower = reply.lower()
        if not any(cue in lower for cue in ("answer", "option", "choice", "答案")):
            return None  # far quicker than the pattern
        for match in reversed(deque(_ANNOUNCEMENT.finditer(reply), _MOST_TRIED)):
            following = reply[match.end() : match.end() + WINDOW]
            if answer := self.announced(following, is_last=len(following) < WINDOW):
                retraction = _RETRACTION.search(following[: WINDOW // 2])
                return None if retraction else answer
        return None

    def _unless_refused(self, reply: str) -> str | None:
        """Giving up, or taking an answer back, voids all that came before."""
        ending = reply[-2 * WINDOW :]
        if digit := _LAST_DIGIT.match(ending):
            ending = ending[ending.rfind("\n", 0, digit.end()) + 1 :]
        doubts = [*_REFUSAL.finditer(ending), *_RETRACTION.finditer(ending)]
        if not doubts:
            return self.in_passing(reply)
        doubt = max(doubts, key=lambda match: match.end())
        rest = ending[doubt.end() :]
        if doubt.re is _REFUSAL:
            recovery = _RECOVERY.search(rest)
            rest = rest[recovery.start() :] if recovery else ""
        return self.in_passing(rest)


def _last_boxes(reply: str) -> Box | None:
    """The last box, with those before it that only "and", "or" or a comma keeps apart."""
    boxes = _boxes(reply)
    if not boxes or boxes[-1].content is None:
        return boxes[-1] if boxes else None
    run = [boxes.pop()]
    while boxes and _JOINING.fullmatch(_DELIMITERS.sub("", reply[boxes[-1].end : run[-1].start])):
        run.append(boxes.pop())
    if len({box.content for box in run}) == 1:
        return run[0]
    items = []
    for box in reversed(run):
        name = _NAMING.search(reply[max(box.start - 12, 0) : box.start])
        items.append(f"{name[0] if name else ''}{box.content}")
    joint = " or " if "or" in reply[run[1].end : run[0].start] else ", "
    return Box(run[-1].start, run[0].end, joint.join(items))


def _boxes(reply: str) -> list[Box]:
    """Those that hold something. One that is never closed counts only if it is the last."""
    boxes = [
        box
        for box in find_boxes(reply)
        if box.content is None or not _PLACEHOLDER.fullmatch(box.content[:WINDOW].lower())
    ]
    return [box for box in boxes[:-1] if box.content is not None] + boxes[-1:]
