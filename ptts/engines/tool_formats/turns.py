"""Function calls: the model ends its turn on them, and the results come in a turn of their own."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple, Protocol, runtime_checkable

from ptts.core.engine import PromptFormat
from ptts.core.errors import UsageError
from ptts.core.problem import Question
from ptts.core.tokens import Watch
from ptts.core.tool_format import Answered, Insertion, Stretch
from ptts.core.tools import ToolCall
from ptts.engines.tool_formats.parsing import PYTHON, described, to_json
from ptts.engines.tool_formats.syntaxes import Harmony, Syntax
from ptts.engines.tool_formats.text import TextWatch, Untrusted, Writer, briefed

Message = dict[str, Any]

_LAST_WORD = "LASTWORD"
# The quotation mark shows whether a template writes a result as a JSON string.
_SLOT = '@@"@@'
_SLOTS = re.compile(r'@@(\\?)"@@')
_TAG = re.compile(r"</?\w+>|\[/?[A-Z_]+\]")
_CALL_ID = re.compile(r"[A-Za-z0-9]{9}")  # as Mistral's templates demand


@runtime_checkable
class Chat(PromptFormat, Protocol):
    """What is needed of a model that has a chat template. `ChatFormat` has it."""

    model: str
    tokenizer: Any
    template_source: str
    end_tokens: Sequence[str]

    def with_template_args(self, **arguments: Any) -> "Chat": ...

    def continued(
        self, turns: Sequence[Message], system: str | None = None, *, think: bool = True
    ) -> tuple[str, str]: ...


class _Frame(NamedTuple):
    """All between a turn's last word and the next turn's first, with slots for the texts."""

    end: str
    markup: str
    opened: str


class TurnFormat:
    def __init__(self, syntax: Syntax, name: str, format: PromptFormat, *, is_own: bool) -> None:
        """Unless the syntax `is_own` to the model, its template would describe another."""
        self.name, self.tools, self._syntax = name, syntax.tools, syntax
        self._chat = format if isinstance(format, Chat) and format.template_source else None
        self._format = format
        self._native = False
        """Whether the template describes tools. If not, results come in a user's turn."""
        if self._chat and is_own:
            told = self._chat.with_template_args(**self._template_args())
            with suppress(UsageError):
                self._native = told.continued([]) != self._chat.continued([])
            if self._native:
                self._chat = self._format = told
        self._frame = lru_cache(256)(self._new_frame)
        frame = self._frame(((self.tools[0].name, _id_of(0)),), False, None, True)
        assert frame is not None
        self._writer = Writer(format, {*syntax.tags, *_TAG.findall(frame.markup)})

    def prompt(self, question: Question, *, think: bool = True) -> tuple[list[int], str]:
        if not self._native:
            listed = "\n".join(to_json(described(tool)["function"]) for tool in self.tools)
            example = self._syntax.write([ToolCall("NAME", {"PARAMETER": "VALUE"})])
            question = briefed(
                question,
                f"You can call these functions:\n{listed}\n\n"
                f"To call one, end your reply with:\n{example}\nYou are then given its result.",
            )
        return self._format.prompt(question, think=think)

    def watch(self, before: str = "") -> Watch | None:
        ends = self._chat.end_tokens if self._chat else ()
        unlisted = [end for end in self._syntax.ends if end not in ends]
        return TextWatch(unlisted, lambda t: self.calls(Stretch(t)), before) if unlisted else None

    def calls(self, stretch: Stretch) -> list[ToolCall]:
        text, ended = self._without_end(stretch)
        parts = self._format.thinking.split(text)
        if not (parts.unclosed or isinstance(self._syntax, Harmony)):
            text = parts.reply  # what it only thought of calling is no call
        blocks = [*self._syntax.blocks(text)]
        last = bool(blocks) and not text[blocks[-1].end :].strip()
        if not (ended or (last and blocks[-1].closed)):
            return []
        if parts.unclosed:  # a turn may end on its calls without closing the thought
            gaps = zip(blocks, [*(block.start for block in blocks[1:]), len(text)], strict=False)
            mentioned = [n for n, (b, end) in enumerate(gaps, 1) if text[b.end : end].strip()]
            blocks = blocks[max(mentioned, default=0) :]
        return [call for block in blocks for call in block.calls]

    def insertion(
        self,
        stretch: Stretch,
        answered: Answered = (),
        *,
        notice: str = "",
        question: Question | None = None,
        think: bool = True,
    ) -> Insertion:
        known = {tool.name for tool in self.tools}
        calls = tuple(
            (call.name if call.name in known else "unknown", _id_of(at, call.id))
            for at, (call, _) in enumerate(answered)
        )
        texts = [result.text for _, result in answered] + [notice] * bool(notice)
        first = question.earlier[0] if question and question.earlier else {}
        system = first["content"] if first.get("role") == "system" else None
        if (frame := self._frame(calls, bool(notice), system, think)) is None:
            # Some templates let no user speak after a tool.
            texts[-2:] = ["\n\n".join(texts[-2:])]
            frame = self._frame(calls, False, system, think)
        assert frame is not None
        markup, *rest = _SLOTS.split(frame.markup)
        parts: list[str | Untrusted] = [frame.end * (not self._without_end(stretch).ended) + markup]
        for text, quoted, markup in zip(texts, rest[::2], rest[1::2], strict=True):
            text = self._writer.escaped(text)
            parts += [Untrusted(to_json(text)[1:-1] if quoted else text), markup]
        return Insertion(self._writer.ids(parts), frame.opened, new_turn=True)

    def without_calls(self, reply: str) -> str:
        for block in reversed([*self._syntax.blocks(reply)]):
            reply = reply[: block.start] + reply[block.end :]
        return reply

    def write(self, calls: Sequence[ToolCall]) -> str:
        return self._syntax.write(calls)

    def _template_args(self) -> dict[str, Any]:
        return {"tools": [*map(described, self.tools)]}

    def _without_end(self, stretch: Stretch) -> Stretch:
        """An end token is still in the text if it was given, or if the checkpoint omits it."""
        for end in [*self._syntax.ends, *(self._chat.end_tokens if self._chat else ())]:
            if stretch.text.endswith(end):
                return Stretch(stretch.text.removesuffix(end), ended=True)
        return stretch

    def _new_frame(
        self, calls: tuple[tuple[str, str], ...], notice: bool, system: str | None, think: bool
    ) -> _Frame | None:
        """Cut from the rendering of a dummy exchange, as rendering the real one again would
        change its ids. None if the template refuses the notice."""
        responses = [f"<tool_response>\n{_SLOT}\n</tool_response>"] * len(calls)
        plain = "\n".join(responses + [_SLOT] * notice)
        if self._chat is None:
            return _Frame("", f"\n{plain}\n", "")
        spoken = {"role": "assistant", "content": _LAST_WORD}
        exchanges = [[spoken, {"role": "user", "content": plain}]]
        if self._native and calls:
            after = [_result(*call) for call in calls] + [
                {"role": "user", "content": _SLOT}
            ] * notice
            # Llama's template refuses two calls, and SmolLM3's shows none.
            exchanges = [[turn, *after] for turn in (_calling(calls), _calling(calls[:1]), spoken)]
        ends = "|".join(map(re.escape, [*self._chat.end_tokens, *self._syntax.ends]))
        pattern = re.compile(rf".*{_LAST_WORD}[^@]*?({ends})(.*)", re.DOTALL)
        for exchange in exchanges:
            with suppress(UsageError):
                text, opened = self._chat.continued(exchange, system, think=think)
                found = pattern.match(text)
                if found and len(_SLOTS.findall(found[2])) == len(calls) + notice:
                    return _Frame(found[1], found[2], opened)
        if notice and calls:
            return None
        raise UsageError(
            f"the chat template of {self._chat.model} cannot show a tool's result after one of the "
            "model's end tokens: try the tool format 'fences'"
        )


class HarmonyFormat(TurnFormat):
    """gpt-oss has `python` built in, and its template can describe that tool but not answer it."""

    def _template_args(self) -> dict[str, Any]:
        functions = [described(tool) for tool in self.tools if tool.name != PYTHON]
        built_in = {"builtin_tools": [PYTHON]} if len(functions) < len(self.tools) else {}
        return built_in | ({"tools": functions} if functions else {})

    def _new_frame(
        self, calls: tuple[tuple[str, str], ...], notice: bool, system: str | None, think: bool
    ) -> _Frame | None:
        if self._native and not calls:  # the template ends a plain turn with no end token
            frame = self._frame(((PYTHON, _id_of(0)),), True, system, think)
            assert frame is not None
            return frame._replace(end="<|end|>", markup=frame.markup.partition("<|end|>")[2])
        if frame := super()._new_frame(calls, notice, system, think):
            to_function = "functions.python to=assistant<|channel|>commentary<|message|>"
            to_python = f"python to=assistant<|channel|>analysis<|message|>{_SLOT}"
            markup = frame.markup.replace(to_function + json.dumps(_SLOT), to_python)
            return frame._replace(markup=markup)
        return None


def _id_of(position: int, given: str | None = None) -> str:
    return given if given and _CALL_ID.fullmatch(given) else f"{position:09d}"


def _calling(calls: Sequence[tuple[str, str]]) -> Message:
    made = [
        {"id": id_, "type": "function", "function": {"name": name, "arguments": {"a": _LAST_WORD}}}
        for name, id_ in calls
    ]
    return {"role": "assistant", "content": "", "tool_calls": made}


def _result(name: str, id_: str) -> Message:
    return {"role": "tool", "name": name, "tool_call_id": id_, "content": _SLOT}
