"""How each family writes its function calls. Results come back through its chat template."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ptts.core.tools import ToolCall, ToolSpec
from ptts.engines.tool_formats.parsing import (
    NAME,
    PYTHON,
    bare_call,
    bare_text,
    cell_call,
    code_of,
    json_calls,
    json_end,
    malformed,
    named_call,
    object_call,
    python_call,
    to_json,
)


class Block(NamedTuple):
    """The part of a text that holds calls."""

    start: int
    end: int
    calls: list[ToolCall]
    closed: bool = True
    """False if only the end of the turn says that it is complete."""


class Syntax(ABC):
    tags: tuple[str, ...] = ()
    """To be escaped in results."""
    ends: tuple[str, ...] = ()
    """Tokens that end a calling turn, whether or not a checkpoint lists them as end tokens."""

    def __init__(self, tools: Sequence[ToolSpec]) -> None:
        self.tools = tools

    @abstractmethod
    def blocks(self, text: str) -> Iterator[Block]: ...

    @abstractmethod
    def write(self, calls: Sequence[ToolCall]) -> str: ...


class _Tagged(Syntax):
    """Each call stands between `<tool_call>` tags."""

    tags = ("<tool_call>", "</tool_call>", "<tool_response>", "</tool_response>")
    begins: str
    """A pattern for a call's start, which tells one that is left open from a mention of the tag."""

    def blocks(self, text: str) -> Iterator[Block]:
        opening, closing = self.tags[:2]
        end = 0
        while (start := text.find(opening, end)) >= 0:
            end = inner = start + len(opening)
            # A JSON string may hold either tag.
            tag = re.compile("</?tool_call>|\\Z").search(text, json_end(text, inner))
            assert tag is not None
            body, closed = text[inner : tag.start()].strip(), tag[0] == closing
            if closed or re.match(self.begins, body):
                end = tag.end() if closed else tag.start()
                yield Block(start, end, self.read(body), closed)

    def write(self, calls: Sequence[ToolCall]) -> str:
        return "\n".join(f"<tool_call>{self.body(call)}</tool_call>" for call in calls)

    @abstractmethod
    def read(self, body: str) -> list[ToolCall]: ...

    @abstractmethod
    def body(self, call: ToolCall) -> str: ...


class Hermes(_Tagged):
    begins = r"[{\[]"

    def read(self, body: str) -> list[ToolCall]:
        return json_calls(body)

    def body(self, call: ToolCall) -> str:
        return f"\n{to_json({'name': call.name, 'arguments': dict(call.arguments)})}\n"


class QwenXml(_Tagged):
    begins = "<function="
    _FUNCTION = re.compile(rf"<function=({NAME})>(.*)</function>", re.DOTALL)
    _PARAMETER = re.compile(r"<parameter=([^>\n]+)>\n?(.*?)\n?</parameter>", re.DOTALL)

    def read(self, body: str) -> list[ToolCall]:
        found = self._FUNCTION.fullmatch(body)
        if not found or self._PARAMETER.sub("", found[2]).strip():
            form = "<function=NAME><parameter=KEY>VALUE</parameter></function>"
            return [malformed(f"a call is written {form}", found[1] if found else "")]
        return [bare_call(found[1], self._PARAMETER.findall(found[2]), self.tools)]

    def body(self, call: ToolCall) -> str:
        values = call.arguments.items()
        parameters = "".join(f"<parameter={k}>\n{bare_text(v)}\n</parameter>\n" for k, v in values)
        return f"\n<function={call.name}>\n{parameters}</function>\n"


class Glm(_Tagged):
    begins = rf"{NAME}\s*<arg_key>"
    _ARGUMENT = re.compile(r"<arg_key>([^<]+)</arg_key>\s*<arg_value>(.*?)</arg_value>", re.DOTALL)

    def read(self, body: str) -> list[ToolCall]:
        if not re.fullmatch(NAME, name := self._ARGUMENT.sub("", body).strip()):
            return [malformed("a call is written NAME<arg_key>K</arg_key><arg_value>V</arg_value>")]
        return [bare_call(name, self._ARGUMENT.findall(body), self.tools)]

    def body(self, call: ToolCall) -> str:
        pairs = [(key, bare_text(value)) for key, value in call.arguments.items()]
        return call.name + "".join(
            f"<arg_key>{k}</arg_key><arg_value>{v}</arg_value>" for k, v in pairs
        )


class Llama(Syntax):
    """The whole turn is the call. Other JSON is an answer, and not a malformed call."""

    _TAG = "<|python_tag|>"
    ends = ("<|eom_id|>",)
    _CALL = re.compile(
        r'\s*\{\s*(?:"type": ?"function",\s*)?"name":\s*"([^"]*)"(,\s*"parameters")?'
    )

    def blocks(self, text: str) -> Iterator[Block]:
        before, tagged, body = text.partition(self._TAG)
        start, body = (len(before), body) if tagged else (0, text)
        found = self._CALL.match(body)
        if found and (tagged or found[2] or any(tool.name == found[1] for tool in self.tools)):
            calls, at = [], 0
            while (end := json_end(body, at)) > at:  # some write several, with semicolons
                calls += json_calls(body[at:end])
                at = len(body) - len(body[end:].lstrip("; \n"))
            rest = json_calls(body[at:]) if at < len(body) else []
            yield Block(start, len(text), calls + rest, closed=not rest)
        elif tagged and (built_in := re.fullmatch(r"(\w+)\.call(\(.*)", body.strip(), re.DOTALL)):
            call = python_call(built_in[1] + built_in[2], self.tools)
            yield Block(start, len(text), [call], closed=not call.malformed)
        elif tagged:
            yield Block(start, len(text), [cell_call(body)], closed=False)

    def write(self, calls: Sequence[ToolCall]) -> str:
        return "; ".join(to_json({"name": c.name, "parameters": dict(c.arguments)}) for c in calls)


class Mistral(Syntax):
    """From tokenizer v11 on, a marker and a name for each call; before, one marker and a list."""

    tags = ("[TOOL_CALLS]", "[ARGS]", "[TOOL_RESULTS]", "[/TOOL_RESULTS]")
    _HEAD = re.compile(rf"\[TOOL_CALLS\]\s*(?:({NAME})(?:\[CALL_ID\](\w+))?(?:\[ARGS\])?)?")

    def blocks(self, text: str) -> Iterator[Block]:
        end = 0
        while head := self._HEAD.search(text, end):
            if not (closed := (end := json_end(text, head.end())) > head.end()):
                end = at if (at := text.find(self.tags[0], end)) >= 0 else len(text)
            body = text[head.end() : end]
            calls = [named_call(head[1], body, head[2])] if head[1] else json_calls(body)
            yield Block(head.start(), end, calls, closed)

    def write(self, calls: Sequence[ToolCall]) -> str:
        return "".join(f"[TOOL_CALLS]{c.name}[ARGS]{to_json(dict(c.arguments))}" for c in calls)


class Harmony(Syntax):
    """gpt-oss: a message with a recipient, which stands before or after the channel."""

    ends = ("<|call|>",)
    _MESSAGE = re.compile(
        r"(?:\A|<\|start\|>)((?:[^<]|<\|(?:channel|constrain)\|>){0,200})<\|message\|>"
        r"((?:(?!<\|(?:start|end)\|>).)*)\Z",
        re.DOTALL,
    )

    def blocks(self, text: str) -> Iterator[Block]:
        message = self._MESSAGE.search(text)
        if not (message and (recipient := re.search(rf"\bto=({NAME})", message[1]))):
            return
        name, body = recipient[1].removeprefix("functions."), message[2]
        if recipient[1] == PYTHON:
            yield Block(message.start(), len(text), [cell_call(body)], closed=False)
        else:
            closed = json_end(body, 0) > 0
            yield Block(message.start(), len(text), [named_call(name, body)], closed)

    def write(self, calls: Sequence[ToolCall]) -> str:
        [call] = calls  # each call ends a turn
        if call.name == PYTHON:
            return f"<|channel|>analysis to=python<|message|>{code_of(call)}"
        head = f"<|channel|>commentary to=functions.{call.name} <|constrain|>json"
        return f"{head}<|message|>{to_json(dict(call.arguments))}"


class Declared(Syntax):
    """Any other family, whose tokenizer has a `response_template` for transformers' parser."""

    def __init__(self, tools: Sequence[ToolSpec], chat: Any) -> None:
        super().__init__(tools)
        self._chat = chat
        field = chat.tokenizer.response_template["fields"]["tool_calls"]
        self._opening, self._closing = (_pattern(field, side) for side in ("open", "close"))

    def blocks(self, text: str) -> Iterator[Block]:
        if not (opened := self._opening.search(text)):
            return
        rest = text[opened.start() :]
        try:
            parsed = self._chat.tokenizer.parse_response(rest, prefix="").get("tool_calls", [])
            calls = [self._typed(object_call(each.get("function", each))) for each in parsed]
        except Exception as error:  # its content parsers raise what their libraries do
            calls = [malformed(f"the call cannot be read: {error}")]
        closed = any(found.end() >= len(rest.rstrip()) for found in self._closing.finditer(rest))
        if calls:
            yield Block(opened.start(), len(text), calls, closed)

    def write(self, calls: Sequence[ToolCall]) -> str:
        made = [{"name": call.name, "arguments": dict(call.arguments)} for call in calls]
        turn: dict[str, Any] = {"role": "assistant", "content": ""}
        turn |= {"tool_calls": [{"type": "function", "function": each} for each in made]}
        text, _ = self._chat.continued([turn])
        start = [*self._opening.finditer(text)][-len(calls)].start()
        return str(text[start : [*self._closing.finditer(text)][-1].end()])

    def _typed(self, call: ToolCall) -> ToolCall:
        texts = [(key, value) for key, value in call.arguments.items() if isinstance(value, str)]
        typed = bare_call(call.name, texts, self.tools).arguments
        return ToolCall(call.name, {**call.arguments, **typed}, id=call.id) if texts else call


def _pattern(field: dict[str, Any], side: str) -> re.Pattern[str]:
    texts = field.get(side, [])
    literal = "|".join(map(re.escape, [texts] if isinstance(texts, str) else texts))
    return re.compile(field.get(f"{side}_pattern") or literal or r"\Z", re.DOTALL)
