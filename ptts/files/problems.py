"""Problems from JSON Lines files and from Python values."""

import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ptts.core.errors import UsageError
from ptts.core.problem import Problem, Question

_TEXT_FIELDS = ("problem", "question", "prompt")
_ID_FIELDS = ("id", "unique_id", "task_id")


def read_problems(path: Path) -> Iterator[Problem]:
    try:
        with path.open("rb") as file:
            lines = ((f"{path}, line {n}", line) for n, line in enumerate(file, 1) if line.strip())
            for position, (where, line) in enumerate(lines):
                yield _problem(_parse(line, where), position, where)
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from error


def as_problems(values: Iterable[Any]) -> Iterator[Problem]:
    """Each value is a question, or a mapping like a line of a file."""
    for position, value in enumerate(values):
        record = {"problem": value} if isinstance(value, str) else value
        yield (
            value if isinstance(value, Problem) else _problem(record, position, f"item {position}")
        )


def _parse(line: bytes, where: str) -> Any:
    try:
        return json.loads(line.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise UsageError(f"{where}: not UTF-8 text") from error
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{where}: not valid JSON ({getattr(error, 'msg', error)})") from error


def _problem(record: Any, position: int, where: str) -> Problem:
    if not isinstance(record, Mapping):
        raise UsageError(f'{where}: expected an object with a "problem" field')
    text = _first(record, _TEXT_FIELDS)
    if not isinstance(text, str) or not text.strip():
        raise UsageError(f'{where}: no "problem" field with text in it')
    answer = record.get("answer")
    if isinstance(answer, list | dict):
        raise UsageError(f'{where}: "answer" must be text or a number')
    reference = "" if answer is None else str(answer).rpartition("####")[2].strip()
    id_ = _first(record, _ID_FIELDS)
    return Problem(str(position if id_ is None else id_), Question(text), reference or None)


def _first(record: Mapping[str, Any], names: Iterable[str]) -> Any:
    return next((record[name] for name in names if record.get(name) is not None), None)
