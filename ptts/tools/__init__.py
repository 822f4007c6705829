"""What a trace can call: the interpreter, a typed Python function, or an MCP server's tools."""

from asyncio import AbstractEventLoop
from collections.abc import Collection, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from ptts.concurrency.functions import FUNCTION_TIMEOUT
from ptts.core.errors import UsageError, install_hint, unknown
from ptts.core.tools import State, Tool, ToolResult, ToolSpec
from ptts.tools.settings import MCP, ToolSettings, settings_of


def open_tools(
    values: Iterable[Any] | None, *, unsafe_code: bool = False, timeout: float = FUNCTION_TIMEOUT
) -> list[Tool]:
    """The tools for the values of `Solver(tools=)` or `--tool`. The caller closes each of them."""
    if isinstance(values, str | Mapping) or not isinstance(values, Iterable | None):
        raise UsageError('tools must be a list, such as ["python"]')
    asked = [*map(settings_of, values or ())]  # a mistake in any comes out before a server starts
    tools: list[Tool] = []
    with ExitStack() as unless_all_open:
        for settings in asked:
            opened = _open(settings, unsafe_code, timeout)
            for each in opened:
                unless_all_open.callback(each.close)
            tools += _vouched(opened, settings)
        names = [each.spec.name for each in tools]
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise UsageError(f"two tools are named {twice!r}")
        unless_all_open.pop_all()
    return tools


def _open(settings: ToolSettings, unsafe_code: bool, timeout: float) -> list[Tool]:
    source = settings.source
    if isinstance(source, Tool):
        return [source]
    if not isinstance(source, str):
        from ptts.tools.functions import FunctionTool

        return [FunctionTool(source, settings.timeout or timeout)]
    if source.startswith(MCP):
        try:
            from ptts.tools.mcp import tools_of_server
        except ImportError as error:
            raise UsageError(f"MCP tools need version 2 of mcp: {install_hint('mcp')}") from error
        return tools_of_server(settings, settings.timeout or timeout)
    from ptts.sandbox.cells import CellLimits
    from ptts.tools.python import PythonTool

    seconds = settings.timeout
    limits = CellLimits(seconds=seconds, wall_seconds=4 * seconds) if seconds else None
    return [PythonTool(limits, unsafe_code=unsafe_code)]


def _vouched(tools: list[Tool], settings: ToolSettings) -> list[Tool]:
    """With what the user says of them."""
    names = [each.spec.name for each in tools]
    vouched: list[Tool] = []
    for each in tools:
        changes: dict[str, Any] = {
            key: value
            for key in ("latency", "priority")
            if (value := getattr(settings, key)) is not None
        }
        for key in "read_only", "allow_writes":
            if isinstance(chosen := getattr(settings, key), bool):
                chosen = names * chosen
            if strange := [name for name in chosen if name not in names]:
                raise unknown(f"tool in {key}", strange[0], names)
            changes |= {key: True} if each.spec.name in chosen else {}
        if each.spec.stateful and "read_only" in changes:
            raise UsageError(
                f"{each.spec.name} keeps a state for each trace, so it is not read_only"
            )
        vouched.append(_Respecified(each, replace(each.spec, **changes)) if changes else each)
    return vouched


class _Respecified(Tool):
    def __init__(self, tool: Tool, spec: ToolSpec) -> None:
        self._tool, self.spec = tool, spec

    async def run(
        self, arguments: Mapping[str, Any], state: State, seed: int
    ) -> tuple[ToolResult, State]:
        return await self._tool.run(arguments, state, seed)

    def on_loop(self, loop: AbstractEventLoop) -> Tool:
        return _Respecified(self._tool.on_loop(loop), self.spec)

    def warm(self) -> None:
        self._tool.warm()

    def release(self, states: Collection[State]) -> None:
        self._tool.release(states)

    def close(self) -> None:
        self._tool.close()
