"""What a user says about a tool: `ptts.tool(f, read_only=True)`, or `--tool module:f,read_only`."""

import re
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from difflib import get_close_matches
from typing import Any

from ptts.core.errors import UsageError, unknown
from ptts.core.options import Configurable, option, options_of, parse_value, whole_number
from ptts.core.tools import Tool, ToolCall
from ptts.runtime.registry import Registry

MCP = "mcp:"
PYTHON = "python"

_TOOLS: Registry[Tool] = Registry(
    "tool", "ptts.tools", "run", {PYTHON: "ptts.tools.python:PythonTool"}
)
_LAST_OPTION = re.compile(r"(.*),\s*([a-z_-]+)(?:=([^,\s]*))?\s*", re.DOTALL)
_LISTS = ("read_only", "allow_writes", "env")


@dataclass(frozen=True)
class ToolSettings(Configurable):
    """A tool, with what only its user can know."""

    source: Any = field(repr=False)
    """`"python"`, a function, its import path, or `mcp:` with a command or a URL."""
    _: KW_ONLY
    read_only: bool | Sequence[str] = False
    """It changes nothing. Of a server, all tools or the named ones."""
    allow_writes: bool | Sequence[str] = False
    """Several traces may call it, although each call writes. Likewise by name."""
    latency: int | Callable[[ToolCall], int] | None = None
    """The tokens that a call takes on the clock."""
    priority: int | None = None
    """Of its results under `results=notify`."""
    timeout: float | None = option(None, "seconds for a call", above=0)
    env: Sequence[str] = ()
    """Environment variables that a server's command inherits, by name."""
    api_key_env: str | None = None
    """The variable with the bearer token for a server's URL."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.latency is None or callable(self.latency)):
            whole_number("latency", self.latency, at_least=0)
        for key in _LISTS:
            value = getattr(self, key)
            names = isinstance(value, list | tuple) and all(isinstance(v, str) for v in value)
            if not (names or (isinstance(value, bool) and key != "env")):
                raise UsageError(
                    f"{key} must be {'true, false or ' * (key != 'env')}a list of names"
                )


tool = ToolSettings
_OPTIONS = [key for key in options_of(ToolSettings) if key != "source"]


def settings_of(value: Any) -> ToolSettings:
    """With the options that end a text taken off it, and an import path loaded."""
    settings = value if isinstance(value, ToolSettings) else ToolSettings(value)
    source = settings.source
    options: dict[str, Any] = {}
    if isinstance(source, str):
        source, options = _without_options(source)
        if source != PYTHON and not source.startswith(MCP):
            source = _load(source)
    if isinstance(source, ToolSettings):
        given = {key: getattr(settings, key) for key in _OPTIONS}
        options = {k: v for k, v in given.items() if v != getattr(ToolSettings, k)} | options
        return replace(settings_of(source), **options)
    if not (isinstance(source, str | Tool) or (callable(source) and not isinstance(source, type))):
        kind = "a class" if isinstance(source, type) else type(source).__name__
        raise UsageError(
            f'a tool is "python", a function, or "mcp:" and a command or URL, not {kind}'
        )
    settings = replace(settings, source=source, **options)
    if (settings.env or settings.api_key_env) and not str(source).startswith(MCP):
        raise UsageError("env and api_key_env are for an MCP server")
    return settings


def _without_options(text: str) -> tuple[str, dict[str, Any]]:
    options: dict[str, Any] = {}
    while found := _LAST_OPTION.fullmatch(text):
        if (key := found[2].replace("-", "_")) not in _OPTIONS:
            # A command or a URL may hold commas of its own.
            if text.startswith(MCP) and not get_close_matches(key, _OPTIONS, cutoff=0.8):
                break
            raise unknown("tool option", key, _OPTIONS)
        text, value = found[1], True if found[3] is None else parse_value(found[3])
        options[key] = value.split("+") if key in _LISTS and isinstance(value, str) else value
    return text.strip(), options


def _load(path: str) -> Any:
    if re.search(r"[\s/@?]", path):  # not shown, as it may hold a key
        raise UsageError('a tool is "python", module:function, or "mcp:" and a command or URL')
    return _TOOLS.load(path)
