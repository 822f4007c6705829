"""Parallel reasoning: sample many traces, stop those that no longer matter, pick the best."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from ptts.core.errors import PttsError
    from ptts.core.needs import Needs
    from ptts.core.options import option
    from ptts.core.result import Result, Usage
    from ptts.core.tools import ToolCall
    from ptts.judges.base import Judge
    from ptts.runtime.choice import Choice
    from ptts.runtime.context import Context
    from ptts.runtime.plugins import Strategy, Verifier
    from ptts.runtime.tools.inbox import Inbox
    from ptts.runtime.trace import Trace
    from ptts.solver.api import Solver
    from ptts.tools.settings import tool

__all__ = [
    "Choice",
    "Context",
    "Inbox",
    "Judge",
    "Needs",
    "PttsError",
    "Result",
    "Solver",
    "Strategy",
    "ToolCall",
    "Trace",
    "Usage",
    "Verifier",
    "option",
    "tool",
]

# Imported on first use, so that `ptts --help` pays for none of them.
_HOMES = {
    "Choice": "runtime.choice",
    "Context": "runtime.context",
    "Inbox": "runtime.tools.inbox",
    "Judge": "judges.base",
    "Needs": "core.needs",
    "PttsError": "core.errors",
    "Result": "core.result",
    "Solver": "solver.api",
    "Strategy": "runtime.plugins",
    "ToolCall": "core.tools",
    "Trace": "runtime.trace",
    "Usage": "core.result",
    "Verifier": "runtime.plugins",
    "option": "core.options",
    "tool": "tools.settings",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'ptts' has no attribute {name!r}")
    return getattr(import_module(f"ptts.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
