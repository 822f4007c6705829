"""Parallel reasoning: sample many traces, stop those that no longer matter, pick the best."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from ptts.core.context import Context
    from ptts.core.errors import PttsError
    from ptts.core.options import option
    from ptts.core.plugins import Choice, Needs, Strategy, Verifier
    from ptts.core.result import Result, Usage
    from ptts.core.trace import Trace
    from ptts.solver import Solver
    from ptts.verifiers.judges.base import Judge

__all__ = [
    "Choice",
    "Context",
    "Judge",
    "Needs",
    "PttsError",
    "Result",
    "Solver",
    "Strategy",
    "Trace",
    "Usage",
    "Verifier",
    "option",
]

# Imported on first use, so that `ptts --help` pays for none of them.
_HOMES = {
    "Choice": "core.plugins",
    "Context": "core.context",
    "Judge": "verifiers.judges.base",
    "Needs": "core.plugins",
    "PttsError": "core.errors",
    "Result": "core.result",
    "Solver": "solver",
    "Strategy": "core.plugins",
    "Trace": "core.trace",
    "Usage": "core.result",
    "Verifier": "core.plugins",
    "option": "core.options",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'ptts' has no attribute {name!r}")
    return getattr(import_module(f"ptts.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
