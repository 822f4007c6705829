"""Runs a model's program, in a process that the supervisor has forked for it alone."""

import atexit
import builtins
import functools
import random
import signal
import sys
import threading
from collections.abc import Callable, Collection
from contextlib import suppress
from types import ModuleType
from typing import Any

Job = dict[str, Any]

_SCALARS = {type(None), bool, int, float, complex, str, bytes}
_CONTAINERS = (list, tuple, set, frozenset, dict)
_SHOWN_DEPTH = 12


def run_script(job: Job) -> int:
    """Run a program that reads standard input, as Python would, and return its exit status."""
    status = 0
    _start_clock(job)
    try:
        _load(job["program"], "__main__")
    except SystemExit as stop:
        status = int(stop.code not in (None, 0))
    for thread in threading.enumerate():
        if thread is not threading.current_thread() and not thread.daemon:
            thread.join()
    atexit._run_exitfuncs()  # noqa: SLF001 - there is no public way, and os._exit skips them
    for stream in (sys.stdout, sys.__stdout__):
        with suppress(AttributeError, ValueError):  # replaced or closed
            stream.flush()  # type: ignore[union-attr]
    # A writer that the program opened for itself is flushed when it is dropped.
    vars(sys.modules["__main__"]).clear()
    return status


def run_tests(job: Job, report: Callable[[str], None]) -> None:
    """Report how loading the program went, and then each test, with what the function returned."""
    names: dict[str, Any] = {}
    seen: list[str] = []
    pristine = dict(vars(builtins))
    entry_point = job["entry_point"]

    def load() -> None:
        defined = _load(job["program"], "solution")
        exec(job["setup"], defined)
        # The tests keep the real `abs` and `sorted`, whatever the program calls by those names.
        names.update({k: v for k, v in defined.items() if k not in pristine or k == entry_point})
        names.update(__builtins__=pristine, __name__="solution")
        if entry_point and not isinstance(function := _find(entry_point, defined), type):
            names[entry_point] = _watched(function, seen if job["observe"] else None)

    tests: list[Callable[[], None]] = [functools.partial(exec, t, names) for t in job["tests"]]
    for step in [load, *tests]:
        seen.clear()
        _start_clock(job)
        status = _attempt(step)
        report(f"{status} {hash(tuple(seen)) if seen else ''}")
        if status != "passed" and (step is load or not job["observe"]):
            return


def _load(program: str, name: str) -> dict[str, Any]:
    module = sys.modules[name] = ModuleType(name)
    exec(compile(program, "solution.py", "exec"), vars(module))
    return vars(module)


def _find(entry_point: str, defined: dict[str, Any]) -> Any:
    """A function, or else a method of `class Solution`, as interview problems have it."""
    if entry_point in defined:
        return defined[entry_point]
    method = getattr(defined["Solution"], entry_point)
    return lambda *args, **kwargs: method(defined["Solution"](), *args, **kwargs)


def _start_clock(job: Job) -> None:
    """The timer counts CPU time, and its signal ends the process even inside a call to C."""
    random.seed(0)
    signal.setitimer(signal.ITIMER_PROF, job["seconds"])


def _attempt(step: Callable[[], None]) -> str:
    try:
        step()
    except MemoryError:
        return "memory"
    except SystemExit:
        return "exited"
    except BaseException:
        return "failed"
    return "passed"


def _watched(function: Callable[..., Any], seen: list[str] | None) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        value = function(*args, **kwargs)
        if _equals_anything(value):
            raise AssertionError("the result claims to equal anything")
        if seen is not None:  # a function that returns nothing may have changed its arguments
            seen.append(_shown((None, args) if value is None else value))
        return value

    return call


def _equals_anything(value: Any) -> bool:
    pending, visited = [value], set()
    while pending:
        item = pending.pop()
        if type(item) in _SCALARS or id(item) in visited:
            continue
        visited.add(id(item))
        if isinstance(item, _CONTAINERS):
            parts: Collection[Any] = [*item, *item.values()] if isinstance(item, dict) else item
            if not _SCALARS.issuperset(map(type, parts)):
                pending.extend(parts)
        if type(item) not in _CONTAINERS:
            with suppress(Exception):
                if (item == object()) is True:
                    return True
    return False


def _shown(value: Any, depth: int = _SHOWN_DEPTH) -> str:
    """The same text for values that a test would take as equal, with no memory address in it."""
    show = functools.partial(_shown, depth=depth - 1)
    if isinstance(value, int) or (isinstance(value, float) and value.is_integer()):
        return hex(int(value))
    if isinstance(value, float):
        rounded = float(f"{value:.9g}")
        return hex(int(rounded)) if rounded.is_integer() else repr(rounded)
    if not depth:
        return "..."
    if isinstance(value, list | tuple):
        return f"{isinstance(value, list)}({','.join(map(show, value))})"
    if isinstance(value, set | frozenset | dict):
        items = value.items() if isinstance(value, dict) else value
        return f"{isinstance(value, dict)}{sorted(map(show, items))}"
    if " at 0x" not in (text := repr(value)) or isinstance(value, str):
        return text
    return type(value).__name__ + show(getattr(value, "__dict__", None))
