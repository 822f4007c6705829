"""Reading one call, in the notations that several formats share. Nothing here raises: what cannot
be read becomes a malformed call, with a reason that the model can act on."""

import ast
import json
import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ptts.core.tool_format import typed_value
from ptts.core.tools import ToolCall, ToolSpec

PYTHON = "python"
NAME = r"[\w.-]+"

# Models put real line breaks into the strings that hold their code.
_JSON = json.JSONDecoder(strict=False)
_JSON_WORDS = {"true": True, "false": False, "null": None}
_UNREADABLE = (ValueError, SyntaxError, TypeError, RecursionError, MemoryError)


def described(tool: ToolSpec) -> dict[str, Any]:
    """As chat templates take it."""
    function = {"name": tool.name, "description": tool.description}
    return {"type": "function", "function": function | {"parameters": dict(tool.parameters)}}


def malformed(reason: str, name: str = "") -> ToolCall:
    return ToolCall(name, {}, malformed=reason)


def cell_call(code: str) -> ToolCall:
    return ToolCall(PYTHON, {"code": code})


def code_of(call: ToolCall) -> str:
    return str(call.arguments["code"])


def to_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def json_end(text: str, start: int) -> int:
    """Where the JSON value that begins at `start` ends; `start` if there is none."""
    try:
        return _JSON.raw_decode(text, len(text) - len(text[start:].lstrip()))[1]
    except _UNREADABLE:
        return start


def json_calls(text: str) -> list[ToolCall]:
    """From an object with a name and arguments, or a list of them."""
    try:
        value = _JSON.decode(text)
    except _UNREADABLE as error:
        return [malformed(f"the call is not valid JSON: {error}")]
    return [object_call(each) for each in (value if isinstance(value, list) and value else [value])]


def object_call(value: Any) -> ToolCall:
    if not isinstance(value, dict) or not isinstance(name := value.get("name"), str):
        return malformed('a call is a JSON object with a "name"')
    id_ = value.get("id")
    arguments = value.get("arguments", value.get("parameters"))
    return named_call(name, arguments, id_ if isinstance(id_, str) else None)


def named_call(name: str, arguments: Any, id_: str | None = None) -> ToolCall:
    """`arguments` is an object, or its JSON."""
    try:
        if isinstance(arguments, str):
            arguments = _JSON.decode(arguments.strip() or "{}")
    except _UNREADABLE as error:
        return malformed(f"the arguments are not valid JSON: {error}", name)
    if not isinstance(arguments, dict | None):
        return malformed("the arguments must be a JSON object", name)
    return ToolCall(name, arguments or {}, id=id_)


def bare_call(name: str, values: Iterable[tuple[str, str]], tools: Sequence[ToolSpec]) -> ToolCall:
    """From arguments that are bare text, typed by the tool's schema."""
    schemas = _properties(name, tools)
    return ToolCall(name, {key: typed_value(text, schemas.get(key, {})) for key, text in values})


def bare_text(value: Any) -> str:
    return value if isinstance(value, str) else to_json(value)


def python_call(text: str, tools: Sequence[ToolSpec]) -> ToolCall:
    """From `name(1, key="value")`. Only literals are read, and nothing is evaluated."""
    if not (found := re.fullmatch(rf"({NAME})\s*(\(.*\))", text.strip(), re.DOTALL)):
        return malformed("a call is written function(argument=value)")
    name = found[1]
    try:
        with warnings.catch_warnings(action="ignore"):  # of escapes such as LaTeX's
            call = ast.parse(f"f{found[2]}", mode="eval").body
        if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Name)):
            raise ValueError
        names = [*_properties(name, tools)][: len(call.args)]
        pairs = [*zip(names, call.args, strict=True), *((k.arg, k.value) for k in call.keywords)]
        arguments = {key: ast.literal_eval(_JsonWords().visit(node)) for key, node in pairs if key}
        if len(arguments) < len(pairs):
            raise ValueError
        return ToolCall(name, json.loads(json.dumps(arguments)))
    except _UNREADABLE:
        return malformed("give each argument once, by its name, as a Python literal", name)


def write_python_call(call: ToolCall) -> str:
    return f"{call.name}({', '.join(f'{k}={value!r}' for k, value in call.arguments.items())})"


class _JsonWords(ast.NodeTransformer):
    def visit_Name(self, node: ast.Name) -> ast.expr:
        return ast.Constant(_JSON_WORDS[node.id]) if node.id in _JSON_WORDS else node


def _properties(name: str, tools: Sequence[ToolSpec]) -> Mapping[str, Any]:
    return next((tool.parameters.get("properties", {}) for tool in tools if tool.name == name), {})
