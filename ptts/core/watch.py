"""Conditions on a trace's tokens. The same ones halt a trace or wake a strategy."""

from collections.abc import Callable, Sequence
from copy import deepcopy

from ptts.core.errors import UsageError
from ptts.core.tokens import Token, Tokens

Watch = Callable[[Token], bool]
"""Called on each new token in turn, until it says True. Each trace gets a copy of its own,
so a watch may keep state."""

Condition = str | Sequence[str] | Watch
"""A watch, or strings to look for."""


class Strings:
    """Fires on the token that completes one of the strings, however they are split."""

    def __init__(self, strings: Sequence[str]) -> None:
        if not strings or not all(strings):
            raise UsageError("a stop string cannot be empty")
        self._strings = strings
        self._overlap = max(map(len, strings)) - 1
        self._tail = ""

    def __call__(self, token: Token) -> bool:
        text = self._tail + token.text
        self._tail = text[-self._overlap :] if self._overlap else ""
        return any(string in text for string in self._strings)


def new_watch(condition: Condition) -> Watch:
    if callable(condition):
        return deepcopy(condition)
    return Strings([condition] if isinstance(condition, str) else condition)


def first_hit(watch: Watch, tokens: Tokens, start: int, stop: int) -> int | None:
    """The length at which the watch fires, if it does on one of `tokens[start:stop]`."""
    return next((at + 1 for at in range(start, stop) if watch(Token(tokens, at))), None)
