"""Writing a tool's output into a trace as text, and watching a trace's text for a call."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple

from ptts.core.engine import PromptFormat
from ptts.core.problem import Question
from ptts.core.tokens import Token


class Untrusted(NamedTuple):
    """A text from outside, among the markup of an insertion."""

    text: str


class Writer:
    """Encodes an insertion so that only its markup can hold control tokens."""

    def __init__(self, format: PromptFormat, tags: Iterable[str]) -> None:
        self._encode = format.encode
        self._control: Collection[int] = getattr(format, "control_ids", ())
        thinking = [tag for each in format.thinking.markers for tag in (each.open, each.close)]
        # A look-ahead, as tags can overlap: four backticks hold two fences.
        self._tag = re.compile(f"(?={'|'.join(map(re.escape, [*tags, *thinking]))}).", re.DOTALL)

    def escaped(self, text: str) -> str:
        """With the first character of each tag as a character reference: `&lt;/think>`."""
        text = text.rstrip("\n").encode(errors="replace").decode()
        return self._tag.sub(lambda found: _reference(found[0]), text)

    def ids(self, parts: Sequence[str | Untrusted]) -> list[int]:
        texts = [part if isinstance(part, str) else part.text for part in parts]
        outside = [part.text for part in parts if isinstance(part, Untrusted)]
        if not self._control or all(self._is_plain(self._encode(text)) for text in outside):
            return self._encode("".join(texts))  # in one piece, as the model saw it in training
        ids: list[int] = []
        for part, text in zip(parts, texts, strict=True):
            ids += self._as_text(text) if isinstance(part, Untrusted) else self._encode(text)
        return ids

    def _as_text(self, text: str) -> list[int]:
        """Halved until no piece holds a control token. `split_special_tokens` would switch the
        tokenizer's mode under the threads that share it, and misses added tokens."""
        ids = self._encode(text)
        if self._is_plain(ids):
            return ids
        if len(text) == 1:
            return self._encode(_reference(text))
        return self._as_text(text[: len(text) // 2]) + self._as_text(text[len(text) // 2 :])

    def _is_plain(self, ids: Sequence[int]) -> bool:
        return not any(id_ in self._control for id_ in ids)


class TextWatch:
    """Fires on the first token that completes one of `tags` and makes `done` true of the text."""

    def __init__(self, tags: Sequence[str], done: Callable[[str], object], before: str) -> None:
        self._tags, self._done, self._text = tags, done, before

    def __call__(self, token: Token) -> bool:
        known, text = len(self._text), self._text + token.text
        self._text = text
        completed = any(text.find(tag, max(known - len(tag) + 1, 0)) >= 0 for tag in self._tags)
        return completed and bool(self._done(text))

    def __deepcopy__(self, _memo: dict[int, Any]) -> "TextWatch":
        return copy(self)  # `done` leads to a tokenizer


def briefed(question: Question, briefing: str) -> Question:
    return replace(question, briefing="\n\n".join(filter(None, [question.briefing, briefing])))


def missing(text: str, markup: str) -> str:
    """`markup`, less the start of it that `text` ends with."""
    return next(markup[n:] for n in range(len(markup), -1, -1) if text.endswith(markup[:n]))


def _reference(character: str) -> str:
    return "&lt;" if character == "<" else f"&#{ord(character)};"
