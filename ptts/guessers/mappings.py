"""Where an argument of the next call comes from, in the problem or the calls before it."""

import ast
import json
import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from ptts.core.tools import ToolCall, ToolResult

Signature = tuple[str, bool]
"""A tool, and whether it succeeded."""
Path = tuple[str | int | None, ...]
"""Keys and indices. None is the index of the first item that has not been tried."""

_URL = re.compile(r"https?://[^\s\"'<>]*[^\s\"'<>.,;:!?)\]]")
# A shorter value turns up inside other strings by chance.
_LEAST_QUOTED = 3
_DEEPEST = 8


@dataclass(frozen=True)
class Event:
    call: ToolCall
    result: ToolResult

    @property
    def signature(self) -> Signature:
        return self.call.name, self.result.ok

    @cached_property
    def payload(self) -> dict[str, Any]:
        return {"output": _structure(self.result.text), "arguments": dict(self.call.arguments)}


@dataclass(frozen=True)
class Constant:
    json: str

    def value(self, events: Sequence[Event], tried: Sequence[Any]) -> Any:
        return json.loads(self.json)


@dataclass(frozen=True)
class Lookup:
    """A path into the latest event with a signature, with any text around what it finds."""

    signature: Signature
    path: Path
    around: tuple[str, str] | None = None

    def value(self, events: Sequence[Event], tried: Sequence[Any]) -> Any:
        """`tried` are the values that the argument has had. Raises `LookupError` for none."""
        latest = [each.payload for each in events if each.signature == self.signature][-1]
        for found in _follow(latest, self.path):
            value = str(found).join(self.around) if self.around else found
            if None not in self.path or value not in tried:
                return value
        raise LookupError(self.path)


Source = Constant | Lookup


def tried_values(events: Sequence[Event], tool: str, argument: str) -> list[Any]:
    calls = (event.call for event in events if event.call.name == tool)
    return [call.arguments[argument] for call in calls if argument in call.arguments]


def sources_of(value: Any, events: Sequence[Event], tried: Sequence[Any]) -> list[Source]:
    """All that would have given this value, from the latest event back."""
    sources: list[Source] = []
    latest = {event.signature: event for event in events}
    for signature in dict.fromkeys(event.signature for event in reversed(events)):
        for path, found in _walk(latest[signature].payload):
            if type(found) is type(value) and found == value:
                fixed = Lookup(signature, path)
            elif _quotes(value, found):
                fixed = Lookup(signature, path, value.partition(str(found))[::2])
            else:
                continue
            if value not in tried:
                moving = (replace(fixed, path=each) for each in _with_a_moving_index(path))
                sources += [each for each in moving if each.value(events, tried) == value]
            sources.append(fixed)
    return list(dict.fromkeys([*sources, Constant(json.dumps(value, sort_keys=True))]))


def _quotes(value: Any, found: Any) -> bool:
    if not isinstance(value, str) or type(found) not in (str, int):
        return False
    return len(text := str(found)) >= _LEAST_QUOTED and text in value


def _with_a_moving_index(path: Path) -> Iterator[Path]:
    return ((*path[:at], None, *path[at + 1 :]) for at, key in enumerate(path) if type(key) is int)


def _structure(text: str) -> Any:
    """JSON or a Python literal as it is. Other text has lines, URLs, and identifiers by shape."""
    with warnings.catch_warnings(action="ignore"):
        for parse in json.loads, lambda text: json.loads(json.dumps(ast.literal_eval(text))):
            try:
                return parse(text)
            except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                continue
    identifiers: dict[str, list[str]] = {}
    for word in re.findall(r"\w+(?:-\w+)*", text):
        if any(map(str.isdigit, word)):
            identifiers.setdefault(_shape(word), []).append(word)
    return {"urls": _URL.findall(text), "identifiers": identifiers, "lines": text.splitlines()}


def _shape(word: str) -> str:
    """Such as a_9 for user_17, and A for X7K2."""
    word = re.sub(r"[A-Z\d]+", lambda run: "9" if run[0].isdigit() else "A", word)
    return re.sub(r"[a-z]+", "a", word)


def _walk(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    yield path, value
    if isinstance(value, dict | list) and len(path) < _DEEPEST:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _walk(item, (*path, key))


def _follow(value: Any, path: Path) -> Iterator[Any]:
    if not path:
        yield value
    elif isinstance(value, dict) and path[0] in value:
        yield from _follow(value[path[0]], path[1:])
    elif isinstance(value, list) and not isinstance(index := path[0], str):
        for item in value if index is None else value[index : index + 1]:
            yield from _follow(item, path[1:])
