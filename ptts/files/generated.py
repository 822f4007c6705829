"""What a row says of its responses: their texts, how they ended, and their lengths."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from ptts.core.families import ANY_THINKING
from ptts.core.problem import Problem
from ptts.files.chat import is_chat, last_reply
from ptts.files.kept_fields import ALL_OTHERS
from ptts.files.recordings import whole_tokens
from ptts.files.row import ABSENT, Row, as_text, fold, plain, shown

_TEXTS = ("text", "message.content", "content")
_THOUGHTS = ("message.reasoning", "message.reasoning_content", "reasoning", "reasoning_content")
_COUNTS = (
    *("tokens", "num_tokens", "completion_tokens", "output_tokens", "generated_tokens"),
    *("usage.completion_tokens", "usage.output_tokens", "meta_info.completion_tokens"),
)
_GROUPED = re.compile(r"\d{1,3}\.\d{3}")
_ENDINGS = ("finish_reasons", "stop_reason", "truncated")
_IDS = ("token_ids", "completion_ids", "output_ids", "output_token_ids", "response_ids")


def read_generated(row: Row, name: str, given: Sequence[Any]) -> list[tuple[str, bool]]:
    """The texts, and whether they were cut off. Each is given as a text, as a chat, or as an object
    such as those of vLLM, SGLang and OpenAI's API."""
    cuts = _cut(row, name, len(given))
    return [_response(row, name, *each) for each in zip(given, cuts, strict=True)]


def read_lengths(row: Row, name: str, given: Sequence[Any], is_list: bool) -> list[int | None]:
    """In tokens. A total over several responses, such as an API's `usage`, is of no use."""
    named = row.fields.get("tokens")
    names = (named,) if named else (*_COUNTS, *_IDS)
    own = [
        _first_length(Row(each, row.where), names) if isinstance(each, Mapping) else None
        for each in given
    ]
    if None not in own:
        return own
    for field in names if named else _beside(name, names):
        if (value := row.structure(field)) is None:
            continue
        is_each = is_list and isinstance(value, list | tuple) and len(value) == len(given)
        # The ids of a list's only response may stand bare.
        if is_each and (not field.endswith("ids") or isinstance(plain(value[0]), list | tuple)):
            return [_length(row, field, plain(each)) for each in value]
        if len(given) == 1:
            return [_length(row, field, value)]
        if named:
            raise row.error(f'"{field}" must have an entry for each of {len(given)} responses')
    if named and row.find(named) is ABSENT and not any(own) and any(given):
        raise row.error(f'there is no "{named}", which --tokens-field names')
    return own


def without_generated(problem: Problem, row: Row, name: str | None) -> Problem:
    """`--keep-fields` without names is for what is said of the problem, and not of a sample."""
    if row.fields.get("keep") != ALL_OTHERS:
        return problem
    own = (name or "", *row.named("tokens"), *_COUNTS, *_IDS, *_ENDINGS, "finish_reason")
    dropped = {fold(each.partition(".")[0]) for each in own}
    kept = {k: v for k, v in (problem.kept_fields or {}).items() if fold(k) not in dropped}
    return replace(problem, kept_fields=kept)


def _response(row: Row, name: str, given: Any, is_cut: bool) -> tuple[str, bool]:
    if isinstance(given, Mapping):
        inner = Row(given, row.where)
        if field := next((each for each in _TEXTS if inner.find(each) is not ABSENT), None):
            is_cut = is_cut or _cut(inner, "meta_info.text", 1)[0]
            return _with_thinking(inner, inner.text(field)), is_cut
    if isinstance(given, list) and is_chat(given):  # as TRL stores a completion
        return last_reply(row, name, given), is_cut
    if isinstance(given, list | dict | bytes):
        raise row.error(f'"{name}" must be text or a list of texts, not {shown(given)}')
    text = given if isinstance(given, str) else "" if given is None else as_text(given)
    return text, is_cut


def _with_thinking(response: Row, reply: str) -> str:
    """A server's reasoning parser takes the thinking out, and it was paid for too."""
    thought = next(filter(None, map(response.get, _THOUGHTS)), None)
    if not isinstance(thought, str):
        return reply
    markers = ANY_THINKING.markers[0]
    opened = f"{markers.open}\n{thought.strip()}"
    return f"{opened}{markers.closing}{reply.lstrip()}" if reply else opened


def _cut(row: Row, response: str, count: int) -> list[bool]:
    """Whether each response ended at a token limit."""
    names = (*_beside(response, ("finish_reason",)), *_ENDINGS)
    name = next((name for name in names if row.get(name) is not None), None)
    if name is None:
        return [False] * count
    reasons = row.structure(name)
    if not isinstance(reasons, list | tuple):
        reasons = [reasons] * count
    if len(reasons) != count:
        raise row.error(f'"{name}" has {len(reasons)} entries for {count} responses')
    # SGLang gives an object.
    reasons = [each.get("type") if isinstance(each, Mapping) else each for each in reasons]
    words = ("true", "1") if name == "truncated" else ("length", "max_tokens")
    return [as_text(reason).lower() in words for reason in reasons]


def _first_length(row: Row, names: Sequence[str]) -> int | None:
    name = next((name for name in names if row.get(name) is not None), None)
    return None if name is None else _length(row, name, row.structure(name))


def _length(row: Row, name: str, given: Any) -> int | None:
    if given is None or isinstance(given, list | tuple):
        return None if given is None else len(given)
    # As text, 2.000 may be two thousand.
    if (count := whole_tokens(given)) is None or _GROUPED.fullmatch(str(given).strip()):
        raise row.error(f'"{name}" must be a count of tokens or a list of them, not {shown(given)}')
    return count


@cache
def _beside(response: str, names: tuple[str, ...]) -> Sequence[str]:
    """A response inside an object may have these beside it, or further out."""
    path = response.split(".")
    depths = reversed(range(len(path)))
    return tuple(".".join([*path[:depth], name]) for depth in depths for name in names)
