"""AsyncLM's markup (arXiv 2412.07017): a call does not block, and its result interrupts."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace

from ptts.core.engine import PromptFormat
from ptts.core.problem import Question
from ptts.core.tokens import Watch
from ptts.core.tool_format import Answered, Insertion, Stretch
from ptts.core.tools import ToolCall, ToolSpec
from ptts.engines.tool_formats.parsing import described, python_call, write_python_call
from ptts.engines.tool_formats.text import TextWatch, Untrusted, Writer, briefed

_CALL, _HEAD, _END, _INTR, _TRAP = _TAGS = "[CALL]", "[HEAD]", "[END]", "[INTR]", "[TRAP]"
BLOCK = re.compile(r"\[(CALL|TRAP)\]((?:(?!\[(?:CALL|TRAP)\]).)*?)\[END\]", re.DOTALL)
_ID = re.compile(r"[\w.-]{1,64}")

_BRIEFING = """\
You can call these functions:
{tools}

Write a call as [CALL] id [HEAD] function(argument=value) [END], with a new Python name for its \
id. Go on working while it runs. Its result is put into your text when it is ready, as \
[INTR] id [HEAD] result [END]; never write [INTR] yourself. If you can do nothing until a result \
comes, write [TRAP][END]. Of the calls that are ready to be made, make the slowest first."""


class InterruptMarkup:
    def __init__(self, name: str, format: PromptFormat, tools: Sequence[ToolSpec]) -> None:
        self.name, self.tools = name, tools
        self._format, self._writer = format, Writer(format, _TAGS)

    def prompt(self, question: Question, *, think: bool = True) -> tuple[list[int], str]:
        lines = [json.dumps(_timed(tool), ensure_ascii=False) for tool in self.tools]
        briefing = _BRIEFING.format(tools="\n".join(lines))
        return self._format.prompt(briefed(question, briefing), think=think)

    def watch(self, before: str = "") -> Watch:
        return TextWatch((_END, _INTR), self._is_event, before)

    def calls(self, stretch: Stretch) -> list[ToolCall]:
        block = _last_block(stretch.text)
        if block is None or block[1] != "CALL":
            return []
        id_, headed, written = (part.strip() for part in block[2].partition(_HEAD))
        if not headed:
            return [python_call(id_, self.tools)]
        return [replace(python_call(written, self.tools), id=id_ if _ID.fullmatch(id_) else "call")]

    def insertion(
        self,
        stretch: Stretch,
        answered: Answered = (),
        *,
        notice: str = "",
        question: Question | None = None,
        think: bool = True,
    ) -> Insertion:
        values = [(call.id, result.text) for call, result in answered if call.id]
        parts: list[str | Untrusted] = []
        for id_, text in [*values, ("notice", notice)] if notice else values:
            value = Untrusted(self._writer.escaped(text))
            parts += [f" {_INTR} {id_} {_HEAD} ", value, f" {_END}"]
        return Insertion(self._writer.ids(parts), "", new_turn=False)

    def without_calls(self, reply: str) -> str:
        return BLOCK.sub("", reply)

    def write(self, calls: Sequence[ToolCall]) -> str:
        heads = [f"{call.id} {_HEAD} " if call.id else "" for call in calls]
        written = zip(heads, map(write_python_call, calls), strict=True)
        return "".join(f" {_CALL} {head}{call} {_END}" for head, call in written)

    def in_block(self, text: str) -> bool:
        begun = any(text.endswith(tag[:n]) for tag in (_CALL, _TRAP) for n in range(1, len(tag)))
        return begun or max(text.rfind(_CALL), text.rfind(_TRAP)) > text.rfind(_END)

    def traps(self, text: str) -> bool:
        block = _last_block(text)
        return block is not None and block[1] == "TRAP"

    def forged_at(self, text: str) -> int | None:
        return at if (at := text.find(_INTR)) >= 0 else None

    def _is_event(self, text: str) -> bool:
        return _INTR in text or _last_block(text) is not None


def _last_block(text: str) -> re.Match[str] | None:
    """One that ends the text, but for the rest of its last token, which may be `][`."""
    block = BLOCK.match(text, max(text.rfind(_CALL), text.rfind(_TRAP), 0))
    return block if block and not re.search(r"\w", text[block.end() :]) else None


def _timed(tool: ToolSpec) -> dict[str, object]:
    known = isinstance(tool.latency, int) and tool.latency > 0
    return {**described(tool)["function"], **({"takes_tokens": tool.latency} if known else {})}
