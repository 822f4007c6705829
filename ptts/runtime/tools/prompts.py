"""Tools and earlier calls as plain text, for prompts that no tool format writes."""

import json
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from ptts.core.problem import Question
from ptts.core.tools import ToolCall, ToolSpec


class PastCall(NamedTuple):
    """A call and its result, without what depends on the model that wrote the call."""

    tool: str
    arguments: str
    output: str

    @classmethod
    def of(cls, call: ToolCall, output: str) -> "PastCall":
        arguments = json.dumps(dict(call.arguments), sort_keys=True, ensure_ascii=False)
        return cls(call.name, arguments, output)


def listed(tools: Iterable[ToolSpec]) -> str:
    """A line of JSON for each."""
    return "\n".join(json.dumps(schema_of(spec), ensure_ascii=False) for spec in tools)


def schema_of(spec: ToolSpec) -> dict[str, object]:
    return {"name": spec.name, "description": spec.description, "parameters": dict(spec.parameters)}


def history(past: Iterable[PastCall]) -> list[str]:
    """A paragraph for each. Any model can read them, whatever its format for calls."""
    return [
        f"You called the tool {tool} with {arguments}, and it returned:\n{output}"
        for tool, arguments, output in past
    ]


def extended(question: Question, *paragraphs: str) -> Question:
    return replace(question, text="\n\n".join(filter(None, [question.text, *paragraphs])))
