"""Runs one cell as a notebook does."""

import ast
import builtins
import linecache
import sys
import traceback
import warnings
from contextlib import suppress
from itertools import groupby
from types import ModuleType
from typing import Any, NoReturn

_FRAMES_SHOWN = 3


class _AskedForInput(BaseException):
    """Not an `Exception`, which a loop that asks again would catch."""


# These end a cell without keeping what it did.
_ENDINGS = {
    SystemExit: "exit",
    _AskedForInput: "input",
    MemoryError: "memory",
    BlockingIOError: "processes",
}


def new_namespace() -> dict[str, Any]:
    """That of `__main__`, where `pickle` and so `multiprocessing` look for a cell's functions."""
    module = sys.modules["__main__"] = ModuleType("__main__")
    vars(builtins).update(input=_input, display=print)
    warnings.formatwarning = lambda message, category, *_, **__: f"{category.__name__}: {message}\n"
    return vars(module)


def run(code: str, number: int, names: dict[str, Any]) -> str:
    """Prints the output, and returns "ran", "raised" or one of the other endings."""
    # Line by line, so that a cell that is killed has shown how far it got.
    output = open(1, "w", buffering=1, errors="backslashreplace", closefd=False)  # noqa: SIM115
    vars(sys).update(stdout=output, stderr=output, __stdout__=output, __stderr__=output)
    ending, shown = "ran", ""
    try:
        if (value := _evaluate(code, f"<cell {number}>", names)) is not None:
            names["_"], shown = value, repr(value)
    except BaseException as error:
        ending = next(
            (word for kind, word in _ENDINGS.items() if isinstance(error, kind)), "raised"
        )
        shown = _describe(error) if ending == "raised" else ""
    with suppress(OSError, ValueError):  # closed by the cell
        output.flush()
    with suppress(OSError), open(1, "w", errors="backslashreplace", closefd=False) as output:
        output.write(shown and f"\0{shown}")
    return ending


def _evaluate(code: str, name: str, names: dict[str, Any]) -> object:
    linecache.cache[name] = (len(code), None, [f"{line}\n" for line in code.split("\n")], name)
    tree = ast.parse(code, name)
    last = None
    if tree.body and isinstance(final := tree.body[-1], ast.Expr) and code.rstrip()[-1] != ";":
        tree.body.pop()
        last = compile(ast.Expression(final.value), name, "eval")
    exec(compile(tree, name, "exec"), names)
    return last and eval(last, names)


def _describe(error: BaseException) -> str:
    """The last few frames that are in cells, and the error."""
    frames = traceback.extract_tb(error.__traceback__)
    places = [(f.filename, f.lineno, f.name, f.line) for f in frames if f.filename[:6] == "<cell "]
    lines = []
    for file, line, function, source in [place for place, _ in groupby(places)][-_FRAMES_SHOWN:]:
        within = "" if function == "<module>" else f", in {function}"
        lines.append(f'  File "{file}", line {line}{within}\n    {source}\n')
    heading = ["Traceback (most recent call last):\n"] if lines else []
    return "".join([*heading, *lines, *traceback.format_exception_only(error)])


def _input(prompt: object = "") -> NoReturn:
    raise _AskedForInput
