"""LLMCompiler's two languages: the planner's numbered tasks, and the joiner's action."""

import ast
import json
import re
import warnings
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

from ptts.core.tool_format import typed_value
from ptts.core.tools import ToolCall, ToolSpec

JOIN = "join"

_TASK = re.compile(r"\s*(\d{1,4})\.\s*`?([\w.:/-]+)(\(.*)")
_PLACEHOLDER = re.compile(r"\$(?:\{(\d{1,4})\}|(\d{1,4})(?!\d))")
_STRING = r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"""
_STRING_OR_BARE = re.compile(rf"({_STRING})|(\$\{{\d+\}}|\$\d+)|\b(true|false|null)\b")
_PYTHON_WORDS = {"true": "True", "false": "False", "null": "None"}
_ACTION = re.compile(r"^\W*Action\W*(Finish|Replan)\s*\(", re.MULTILINE)


@dataclass(frozen=True)
class Task:
    number: int
    line: str
    call: ToolCall
    """Its arguments still hold the placeholders."""

    def mentions(self, earlier: Collection[int]) -> list[int]:
        """The tasks that it depends on. Any other number after a dollar sign is just text."""
        found = _PLACEHOLDER.finditer(json.dumps(list(self.call.arguments.values())))
        return sorted({_number(each) for each in found}.intersection(earlier))

    def filled(self, results: Mapping[int, str], tools: Mapping[str, ToolSpec]) -> ToolCall:
        """Its call, with the results in place of their placeholders."""
        schemas = _parameters(tools, self.call.name)
        arguments = {
            name: _filled(value, results, schemas.get(name))
            for name, value in self.call.arguments.items()
        }
        return replace(self.call, arguments=arguments)


def parse_task(line: str, tools: Mapping[str, ToolSpec]) -> Task | None:
    """None for a line that is no task, such as a thought."""
    if not (task := _TASK.fullmatch(line.rstrip())):
        return None
    number, name, source = task.groups()
    try:
        call = ToolCall(name, _arguments(source, list(_parameters(tools, name))))
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        # An unknown tool takes no arguments, and is reported as unknown when it is called.
        error = "the arguments must be literals that match the tool's parameters"
        call = ToolCall(name, {}, malformed=error if name in tools else None)
    return Task(int(number), line.strip(), call)


def parse_action(reply: str) -> tuple[str, str] | None:
    """The joiner's last action, and all up to its last bracket."""
    if not (actions := list(_ACTION.finditer(reply))):
        return None
    inside, closed, _ = reply[actions[-1].end() :].rpartition(")")
    return (actions[-1][1], inside.strip()) if closed else None


def _arguments(source: str, names: list[str]) -> dict[str, Any]:
    def literal(found: re.Match[str]) -> str:
        return found[1] or (repr(found[2]) if found[2] else _PYTHON_WORDS[found[3]])

    source = _STRING_OR_BARE.sub(literal, source).removesuffix("<END_OF_PLAN>").rstrip("` ")
    with warnings.catch_warnings(action="ignore"):  # of LaTeX's backslashes
        call = ast.parse(f"f{source}", mode="eval").body
    if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Name)):
        raise ValueError(source)
    given = [*zip(names[: len(call.args)], call.args, strict=True)]
    given += [(each.arg or "", each.value) for each in call.keywords]
    arguments = {name: ast.literal_eval(value) for name, value in given}
    if len(arguments) < len(given) or "" in arguments:
        raise ValueError(source)
    return dict(json.loads(json.dumps(arguments, allow_nan=False)))


def _parameters(tools: Mapping[str, ToolSpec], name: str) -> Mapping[str, Any]:
    return tools[name].parameters.get("properties", {}) if name in tools else {}


def _filled(value: Any, results: Mapping[int, str], schema: Any) -> Any:
    """In one pass, so that a result is never searched for placeholders."""
    schema = schema if isinstance(schema, Mapping) else {}
    if isinstance(value, list):
        return [_filled(item, results, schema.get("items")) for item in value]
    if isinstance(value, dict):
        schemas = schema.get("properties", {})
        return {key: _filled(item, results, schemas.get(key)) for key, item in value.items()}
    if not isinstance(value, str):
        return value
    text = _PLACEHOLDER.sub(lambda found: results.get(_number(found), found[0]), value)
    return typed_value(text, schema) if schema and text != value else text


def _number(placeholder: re.Match[str]) -> int:
    return int(placeholder[1] or placeholder[2])
