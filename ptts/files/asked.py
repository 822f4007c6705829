"""The text that a row asks, which may be spread over several fields."""

import re
from collections.abc import Iterable

from ptts.files.chat import Turn, is_chat, read_chat
from ptts.files.row import ABSENT, Row, fold

BEFORE = (
    *("instruction", "background", "context", "passage", "article", "paragraph", "document"),
    *("story", "narrative", "scenario", "situation", "puzzle", "premise", "body", "table"),
)
AFTER = ("input",)

_PARTS = frozenset(BEFORE + AFTER)
_PROMPTS = ("instruction", "input", "text", "question")
_SYSTEM_NAMES = re.compile("system(prompt|message)?")
_NAME = re.compile(r"[!-~]+")
_SHORTEST_QUOTE = 8


def read_asked(row: Row) -> tuple[tuple[Turn, ...], str]:
    """The earlier turns of a chat, and the question."""
    if len(names := row.named("problem")) > 1:
        if lost := next((name for name in names if row.find(name) is ABSENT), None):
            raise row.missing("problem", lost)
        if not (text := paragraphs(map(row.text, names))):
            raise row.missing("problem", names[-1])
        return (), text
    name = row.name_of("problem")
    if name is None or row.get(name) is None:
        raise row.missing("problem")
    if is_chat(row.get(name)):
        return read_chat(row, name)[:2]
    text = row.text(name)
    if is_chat(row.get("messages")):
        earlier, last, _ = read_chat(row, "messages")
        if last == text:
            return earlier, text
    return (), text


def with_system(row: Row, earlier: tuple[Turn, ...]) -> tuple[Turn, ...]:
    """With the row's system prompt. A single word there is the name of a system that replied."""
    for name in () if "problem" in row.fields else row.matching(_SYSTEM_NAMES):
        is_prompt = isinstance(text := row.peek(name), str) and not _NAME.fullmatch(text.strip())
        if is_prompt and all(turn["role"] != "system" for turn in earlier):
            return {"role": "system", "content": row.text(name)}, *earlier
    return earlier


def with_parts(row: Row, question: str) -> str:
    """The question with its passage, its table and the like, unless it holds them already."""
    if _PARTS.isdisjoint(row.layout) or is_whole(row):
        return question
    taken = {fold(name) for role, name in row.fields.items() if role != "keep"}

    def part(name: str) -> str:
        # A part that is not text stays unread, and is refused as such.
        is_text = name not in taken and isinstance(row.peek(name), str)
        return row.text(name) if is_text and not is_shown(row, name, question) else ""

    before, after = paragraphs(map(part, BEFORE)), paragraphs(map(part, AFTER))
    return paragraphs([before, question, after]) if before or after else question


def is_whole(row: Row) -> bool:
    """A chat is a finished prompt, and so is what the user or a shape has named."""
    return "problem" in row.fields or is_chat(row.peek(row.name_of("problem") or "problem"))


def is_shown(row: Row, name: str, question: str) -> bool:
    """Whether the question holds this field's text, or that is a prompt made from the question."""
    part, whole = row.peek(name), " ".join(question.split())
    if not isinstance(part, str):
        return False
    part = " ".join(part.split())
    if name in _PROMPTS and whole in part:
        return True
    # An input such as "2" is not shown by a question that happens to hold a 2.
    return part in whole and (len(part) >= _SHORTEST_QUOTE or part == whole)


def paragraphs(parts: Iterable[str]) -> str:
    return "\n\n".join(part.strip() for part in parts if part.strip())
