"""The tool formats by name, and which of them a model was trained on."""

import re
from collections.abc import Callable, Mapping, Sequence

from ptts.core.engine import PromptFormat
from ptts.core.errors import UsageError, unknown
from ptts.core.tool_format import ToolFormat
from ptts.core.tools import ToolSpec
from ptts.engines.tool_formats import cells, syntaxes
from ptts.engines.tool_formats.interrupts import BLOCK, InterruptMarkup
from ptts.engines.tool_formats.parsing import PYTHON
from ptts.engines.tool_formats.turns import Chat, HarmonyFormat, TurnFormat

_CELLS = {
    "fences": cells.FENCES,
    "qwen-math": cells.QWEN_MATH,
    "retool": cells.RETOOL,
    "openmath": cells.OPENMATH,
}
_FUNCTIONS: dict[str, Callable[[Sequence[ToolSpec]], syntaxes.Syntax]] = {
    "hermes": syntaxes.Hermes,
    "qwen-xml": syntaxes.QwenXml,
    "glm": syntaxes.Glm,
    "llama": syntaxes.Llama,
    "mistral": syntaxes.Mistral,
    "harmony": syntaxes.Harmony,
}
_DECLARED, _INTERRUPTS = "response-template", "async-lm"
TOOL_FORMATS = (*_FUNCTIONS, _DECLARED, *_CELLS, _INTERRUPTS)

# Models that were taught cells keep the template of their base, so only a name tells them.
_IN_NAME = {
    "qwen-math": r"qwen2(\.5)?-math",
    "retool": r"(?<![a-z])retool",
    "openmath": "openmath-nemotron",
    "fences": r"(?<![a-z])tora(?![a-z])|numinamath.*tir",
}
# The first that fits is taken: three of them share a tag.
_IN_TEMPLATE = {
    "harmony": r"<\|channel\|>commentary",
    "qwen-xml": "<function=",
    "glm": "<arg_key>",
    "hermes": "<tool_call>",
    "mistral": r"\[TOOL_CALLS\]",
    "llama": r"<\|start_header_id\|>ipython",
}


def check_tool_format(name: str | None, tools: Sequence[ToolSpec]) -> None:
    """All that can be told before the model is loaded."""
    if name is not None and (not isinstance(name, str) or name not in TOOL_FORMATS):
        raise unknown("tool format", str(name), TOOL_FORMATS)
    if name is not None and not tools:
        raise UsageError("a tool format needs a tool: add --tool (tools= in Python)")
    if name in _CELLS and (others := [tool.name for tool in tools if tool.name != PYTHON]):
        raise UsageError(
            f"the tool format {name!r} has only Python cells, and cannot call {others[0]!r}: "
            "choose a format of function calls, such as 'hermes'"
        )


def tool_format_of(format: PromptFormat, name: str | None, tools: Sequence[ToolSpec]) -> ToolFormat:
    """That of the model's family, unless one is named."""
    check_tool_format(name, tools)
    name = name or _usual(format, only_python=all(tool.name == PYTHON for tool in tools))
    if name in _CELLS:
        return cells.CellFormat(_CELLS[name], name, format, tools)
    if name == _INTERRUPTS:
        return InterruptMarkup(name, format, tools)
    if name in _FUNCTIONS:
        kind = HarmonyFormat if name == "harmony" else TurnFormat
        return kind(_FUNCTIONS[name](tools), name, format, is_own=name == _in_template(format))
    if not _declares_calls(format):
        raise UsageError(
            f"the tool format {name!r} needs a tokenizer whose response_template has tool_calls"
        )
    return TurnFormat(syntaxes.Declared(tools, format), name, format, is_own=True)


def without_calls(reply: str) -> str:
    """`ToolFormat.without_calls` for a reply that made calls in a format that is not known."""
    for syntax in cells.RETOOL, cells.OPENMATH, cells.FENCES:
        reply = syntax.pattern.sub("", reply)
    return BLOCK.sub("", reply)


def _usual(format: PromptFormat, only_python: bool) -> str:
    model = format.model.rstrip("/").rpartition("/")[2].lower() if isinstance(format, Chat) else ""
    if only_python and (taught := _first_match(_IN_NAME, model)):
        return taught
    if own := _in_template(format) or (_declares_calls(format) and _DECLARED):
        return own
    return "fences" if only_python else "hermes"


def _in_template(format: PromptFormat) -> str | None:
    return _first_match(_IN_TEMPLATE, format.template_source) if isinstance(format, Chat) else None


def _first_match(patterns: Mapping[str, str], text: str) -> str | None:
    return next((name for name, pattern in patterns.items() if re.search(pattern, text)), None)


def _declares_calls(format: PromptFormat) -> bool:
    declared = getattr(getattr(format, "tokenizer", None), "response_template", None)
    return "tool_calls" in (declared or {}).get("fields", {})
