"""Problems from files and from Python values, by one set of rules."""

import json
import logging
from array import array
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from hashlib import sha256
from itertools import islice
from typing import Any

from ptts.core.errors import UsageError
from ptts.core.problem import Problem, Question
from ptts.files.chat import Turn, is_chat, read_chat
from ptts.files.choices import read_choices, with_listing
from ptts.files.code import read_code
from ptts.files.recordings import read_recording, recording_line
from ptts.files.reference import read_reference
from ptts.files.row import USUAL_NAMES, Fields, Row, as_text, names_for, shown
from ptts.files.sources import Source, Table, open_table

log = logging.getLogger("ptts")


def read_problems(source: Source, *, fields: Fields | None = None) -> Iterator[Problem]:
    """`source` is a path, `-` for standard input, or the name of a data set."""
    with open_table(source, fields) as table:
        yield from _problems(table)


def as_problems(values: Iterable[Any]) -> Iterator[Problem]:
    """Each value is a question, a list of chat messages, or a mapping like a line of a file."""
    for position, value in enumerate(values):
        is_ready = isinstance(value, Problem)
        yield value if is_ready else _problem(Row(value, f"item {position}"), position)


def read_responses(
    source: Source, *, fields: Fields | None = None
) -> Iterator[tuple[Problem, str]]:
    """Problems that each come with a response to grade, which may be empty."""
    with open_table(source, fields) as table:
        for position, row in enumerate(table.rows()):
            yield _problem(row, position), _response(row)


class ProblemSet:
    """Problems that have all been checked. Each pass reads them again, to keep memory flat."""

    def __init__(self, table: Table, limit: int | None, open_ended: bool) -> None:
        self.name = table.name
        self._table, self._open_ended = table, open_ended
        self._marks = array("q")
        digest = sha256()
        for problem in self._read():
            if limit is None or len(self) < limit:
                # A later format of recordings must not make stored runs seem of another input.
                digest.update(json.dumps(recording_line(problem) | {"format": 1}).encode())
                self._marks.append(_mark(problem))
        if not self:
            raise UsageError(f"{self.name} holds no problems")
        self.digest = digest.hexdigest()
        """Of the problems as they were read, so the same for any way of saving them."""

    def __len__(self) -> int:
        return len(self._marks)

    def __iter__(self) -> Iterator[Problem]:
        problems = islice(self._read(), len(self))
        for mark in self._marks:
            problem = next(problems, None)
            if problem is None or _mark(problem) != mark:
                raise UsageError(f"{self.name} changed while it was being read")
            yield problem

    def _read(self) -> Iterator[Problem]:
        for problem in _problems(self._table):
            if self._open_ended:
                yield replace(problem, question=replace(problem.question, open_ended=True))
            else:
                yield problem


@contextmanager
def open_problems(
    source: Source,
    *,
    fields: Fields | None = None,
    limit: int | None = None,
    open_ended: bool = False,
) -> Iterator[ProblemSet]:
    """Checks the whole input, so that a bad line is found before any work is done."""
    with open_table(source, fields) as table:
        problems = ProblemSet(table, limit, open_ended)
        _mention_guesses(next(table.rows()))
        yield problems


def _mention_guesses(row: Row) -> None:
    for role in ("problem", "answer"):
        vague = [name for name in USUAL_NAMES[role][-1] if name in row]
        if vague and role not in row.fields and (name := row.name_of(role)) in vague:
            log.info('Taking "%s" as the %s. Name another field with --%s-field.', name, role, role)


def _mark(problem: Problem) -> int:
    return hash((problem.id, problem.question.text, problem.answer))


def _problems(table: Table) -> Iterator[Problem]:
    return (_problem(row, position) for position, row in enumerate(table.rows()))


def _problem(row: Row, position: int) -> Problem:
    recording = read_recording(row)
    id_ = _id(row, position)
    # Best-of-infinity publishes its samples without their questions.
    is_untold = recording and "problem_num" in row and row.name_of("problem") is None
    earlier, text = ((), f"Problem {id_}") if is_untold else _asked(row)
    question = Question(text, earlier, open_ended=_is_open_ended(row))
    if code := read_code(row, text):
        question = replace(question, text=code.text, code=code.task)
        return Problem(id_, question, None, code.hidden_tests, recording)
    if options := read_choices(row):
        choices = tuple(map(as_text, options.values()))
        question = replace(question, text=with_listing(text, choices), choices=choices)
    return Problem(id_, question, read_reference(row, options), recording=recording)


def _asked(row: Row) -> tuple[tuple[Turn, ...], str]:
    name = row.name_of("problem")
    if name is None or row.get(name) is None:
        raise row.missing("problem")
    if is_chat(row.get(name)):
        return read_chat(row, name)[:2]
    text = row.text(name)
    if is_chat(row.get("messages")):
        earlier, last, _ = read_chat(row, "messages")
        if last == text:
            return earlier, text
    return (), text


def _id(row: Row, position: int) -> str:
    name = row.name_of("id")
    given = row.get(name) if name else None
    if isinstance(given, list | dict):
        raise row.error(f'"{name}" must be text or a number, not {shown(given)}')
    return str(position) if given is None else as_text(given)


def _is_open_ended(row: Row) -> bool:
    given = row.get("open_ended")
    word = "false" if given is None else as_text(given).lower()
    if word not in ("true", "yes", "1", "false", "no", "0"):
        raise row.error(f'"open_ended" must be true or false, not {shown(given)}')
    return word in ("true", "yes", "1")


def _response(row: Row) -> str:
    name = row.name_of("response")
    if name is None:
        if any(usual in row for usual in names_for("response", row.fields)):
            return ""
        if is_chat(row.get("messages")) and (reply := read_chat(row, "messages")[2]) is not None:
            return reply
        raise row.missing("response")
    response = row.get(name)
    if isinstance(response, list | dict | bytes):
        raise row.error(f'"{name}" must be text, not {shown(response)}')
    return response if isinstance(response, str) else "" if response is None else as_text(response)
