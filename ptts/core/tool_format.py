"""How a model calls tools and is given their results. The tool loop and strategies use this.

A reply is a run of stretches that the model wrote, with insertions between them. The formats
themselves are in `ptts.engines.tool_formats`.
"""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol, runtime_checkable

from ptts.core.problem import Question
from ptts.core.tokens import Watch
from ptts.core.tools import ToolCall, ToolResult, ToolSpec

Answered = Sequence[tuple[ToolCall, ToolResult]]


class Stretch(NamedTuple):
    text: str
    """All since the last call or insertion, with any prefix or suffix, and no end token."""
    ended: bool = False
    """Whether the model ended its turn there. Its end token stays, as it was sampled."""


class Insertion(NamedTuple):
    ids: list[int]
    """To be appended with mask 0."""
    stands_for: str
    """What takes its place in the model's own text, from which the answer is read."""
    new_turn: bool
    """Whether that text starts afresh with `stands_for`, the thinking that the template opens.
    Only the last turn holds the reply. Otherwise the turn goes on, and so does any thinking."""


class ToolFormat(Protocol):
    """One way to call one list of tools. It keeps no state, so all traces share it."""

    name: str
    tools: Sequence[ToolSpec]

    def prompt(self, question: Question, *, think: bool = True) -> tuple[list[int], str]:
        """`PromptFormat.prompt`, with the tools described. A verbatim prompt is left as it is."""

    def watch(self, before: str = "") -> Watch | None:
        """A new watch that fires on the token that completes a call, for a stretch that has got
        as far as `before`. None where calls end the turn, so that the end token is enough."""

    def calls(self, stretch: Stretch) -> list[ToolCall]:
        """Those to run now, the malformed among them; none if the stretch is an ordinary reply.

        Ask where the watch fires, where the turn ends, and at the end of a prefix or a suffix.
        A stretch that has not ended has calls only if it ends with one.
        """

    def insertion(
        self,
        stretch: Stretch,
        answered: Answered = (),
        *,
        notice: str = "",
        question: Question | None = None,
        think: bool = True,
    ) -> Insertion:
        """What follows a stretch: whatever its call or turn still lacks, the results in order,
        a notice, and the start of the model's next turn. Either may be given without the other.

        No result or notice becomes a control token, or closes the tag that it stands in.
        `question` and `think` are those of the prompt, as they decide how a turn is opened.
        """

    def without_calls(self, reply: str) -> str:
        """What an answer is read from, unless it is a program: a box in a cell is no answer."""

    def write(self, calls: Sequence[ToolCall]) -> str:
        """The calls as the model would write them, without an end token."""


@runtime_checkable
class InterruptFormat(ToolFormat, Protocol):
    """AsyncLM's markup, in which decoding goes on after a call. A call without an `id` gets no
    result. The watch also fires on a trap and on a forged interrupt, which hold no call."""

    def in_block(self, text: str) -> bool:
        """Whether the text ends within a call or a trap, where nothing may be inserted."""

    def traps(self, text: str) -> bool:
        """Whether it ends with a trap: the model waits for the next result."""

    def forged_at(self, text: str) -> int | None:
        """Where the model has begun an interrupt of its own, which is to be cut off."""


_TYPES: dict[str, tuple[type, ...]] = {
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "null": (type(None),),
    "array": (list,),
    "object": (dict,),
}
_PYTHON_WORDS = {"True": "true", "False": "false", "None": "null"}


def typed_value(text: str, schema: Mapping[str, Any]) -> Any:
    """An argument that was written as bare text, read by its JSON schema: "007" stays a string.
    A text that fits none of the types is returned as it is, for the tool to refuse."""
    kinds = _kinds(schema)
    try:
        value = json.loads(_PYTHON_WORDS.get(text.strip(), text), strict=False)
    except (ValueError, RecursionError):
        return text
    if "string" in kinds:
        return None if value is None and "null" in kinds else text
    fits = any(type(value) in _TYPES[kind] for kind in kinds if kind in _TYPES)
    return value if fits or not kinds <= _TYPES.keys() or not kinds else text


def _kinds(schema: Any) -> set[str]:
    if not isinstance(schema, Mapping):
        return set()
    declared = schema.get("type", [])
    choices = [*schema.get("anyOf", ()), *schema.get("oneOf", ())]
    return set([declared] if isinstance(declared, str) else declared).union(*map(_kinds, choices))
