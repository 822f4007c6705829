"""Answers in JSON, which are equal if they parse to equal values."""

import json
import re
from contextlib import suppress
from typing import Any, NamedTuple

# The braces of an empty `\boxed{}` are no object.
_OPENING = re.compile(r'\{\s*"|(?<![\w}^\\])(?<!boxed )\{\s*\}|\[\s*["{\[]')
_AFTER_ANOTHER = re.compile(r"(?i)[}\]][\s`,.]*or(?: maybe| perhaps)?[\s`:]*(?:json\s*)?\Z")
# Each failed start may read to the end of the reply.
_MOST_TRIED = 16


class Found(NamedTuple):
    start: int
    end: int
    value: Any


def _number(literal: str) -> float:
    """1.0 is 1."""
    return int(value) if (value := float(literal)).is_integer() and abs(value) < 2**53 else value


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A key that has two values offers both, and so neither is right."""
    found: dict[str, Any] = {}
    for key, value in pairs:
        is_rival = key in found and written(found[key]) != written(value)
        found[key] = f"{written(found[key])} or {written(value)}" if is_rival else value
    return found


DECODER = json.JSONDecoder(parse_float=_number, object_pairs_hook=_object, strict=False)


def last_json(text: str) -> Found | None:
    """The last object, or array of more than numbers, that no other holds."""
    if "{" not in text and "[" not in text:
        return None
    found, at, failures = None, 0, 0
    while failures < _MOST_TRIED and (opening := _OPENING.search(text, at)):
        try:
            value, at = DECODER.raw_decode(text, opening.start())
            found = Found(opening.start(), at, value)
        except json.JSONDecodeError as error:  # a whole part of a broken object is no answer
            found, at, failures = None, max(error.pos, opening.end()), failures + 1
        except (ValueError, RecursionError):
            return None
    return found


def is_alternative(text: str, found: Found) -> bool:
    """Whether it is offered beside another, as in `{"a": 1} or {"a": 2}`."""
    return _AFTER_ANOTHER.search(text, max(found.start - 40, 0), found.start) is not None


def parsed(answer: str) -> Any:
    """An answer that is one object or array, also with its braces escaped for a box; else None."""
    if answer.lstrip(" \n\\")[:1] in ("{", "["):
        for text in (answer, answer.replace("\\{", "{").replace("\\}", "}")):
            with suppress(ValueError, RecursionError):
                return DECODER.decode(text)
    return None


def written(value: Any) -> str:
    """One spelling for each value. A text stands bare."""
    return (
        value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, sort_keys=True)
    )


def value_at(value: Any, path: str) -> Any:
    """A path has dots between its keys and indices. None where it leads nowhere."""
    if isinstance(value, dict) and path in value:
        return value[path]
    step, dot, rest = path.partition(".")
    if isinstance(value, list) and step.isdecimal() and int(step) < len(value):
        value = value[int(step)]
    else:
        value = value.get(step) if isinstance(value, dict) else None
    return value_at(value, rest) if dot else value
