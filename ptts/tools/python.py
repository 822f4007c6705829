"""The `python` tool: a notebook in the sandbox, with a state for each trace."""

from collections.abc import Collection, Mapping
from typing import Any

from ptts.core.tools import State, Tool, ToolResult, ToolSpec
from ptts.sandbox.cells import Cell, CellLimits
from ptts.sandbox.interpreter import Interpreter
from ptts.sandbox.pool import can_confine

_CAUSES = {
    "timeout": "it took over {seconds:g} s of CPU time",
    "stalled": "it took over {wall_seconds:g} s",
    "memory": "it ran out of memory",
    "processes": "it started too many processes",
    "output": "it printed too much",
    "files": "its files could not be saved",
    "exit": "it called exit()",
    "input": "it called input(), and there is no input",
    "crash": "it crashed the interpreter",
}
_DIFFERED = (
    "a cell gave another output when it was replayed to restore the interpreter, so later cells "
    "may have seen other values than the model did"
)


class PythonTool(Tool):
    """Making one raises `UsageError` where there is no sandbox, unless `unsafe_code` is true."""

    spec = ToolSpec(
        "python",
        "Runs Python code as a notebook cell, and returns what it prints and the value of its last "
        "expression. Variables are kept between calls. NumPy and SymPy can be imported. There is "
        "no network.",
        {
            "type": "object",
            "properties": {"code": {"type": "string", "description": "The code to run."}},
            "required": ["code"],
        },
        stateful=True,
    )

    def __init__(
        self,
        limits: CellLimits | None = None,
        *,
        unsafe_code: bool = False,
        workers: int | None = None,
    ) -> None:
        self._limits = limits or CellLimits()
        confined = can_confine(unsafe_code)
        self._interpreter = Interpreter(self._limits, confined=confined, workers=workers)

    async def run(
        self, arguments: Mapping[str, Any], state: State, seed: int
    ) -> tuple[ToolResult, State]:
        if not isinstance(code := arguments.get("code"), str):
            return ToolResult("Error: python takes one argument, code, as text.", False), state
        assert state is None or isinstance(state, Cell)
        outcome = await self._interpreter.run(code, state, seed)
        text, undone = outcome.output, outcome.ending in _CAUSES
        if undone:
            cause = _CAUSES[outcome.ending].format_map(vars(self._limits))
            text += "\n" * bool(text) + f"The cell was stopped: {cause}. Its changes were undone."
        result = ToolResult(
            text,
            outcome.ending == "ran",
            # A cell that was killed cannot say whether it drew random numbers.
            repeatable=not (outcome.drew or undone),
            note=_DIFFERED if outcome.differed else "",
        )
        return result, outcome.state

    def warm(self) -> None:
        self._interpreter.warm()

    def release(self, states: Collection[State]) -> None:
        self._interpreter.release(state for state in states if isinstance(state, Cell))

    def close(self) -> None:
        self._interpreter.close()
