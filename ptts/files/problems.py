"""Problems from files and from Python values, by one set of rules."""

import json
import logging
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from hashlib import sha256
from itertools import islice
from pathlib import Path
from typing import Any

from ptts.core.errors import UsageError
from ptts.core.problem import Problem
from ptts.files.kept_fields import refuse_unknown
from ptts.files.reading import Reading
from ptts.files.recordings import recording_line
from ptts.files.row import USUAL_NAMES, Fields, Row, fold
from ptts.files.sidecar import stored_run
from ptts.files.sources import Source, Table, open_table

log = logging.getLogger("ptts")

_TOO_MANY_FOR_CHANCE = 20


def read_problems(
    source: Source, *, fields: Fields | None = None, seed: int = 0
) -> Iterator[Problem]:
    """`source` is a path, `-` for standard input, or the name of a data set. `seed` sets the order
    of options that are shuffled."""
    with open_table(source, fields) as table:
        yield from (reading.problem for reading in _readings(table, seed))


def as_problems(
    values: Iterable[Any], *, fields: Fields | None = None, seed: int = 0
) -> Iterator[Problem]:
    """Each value is a question, a list of chat messages, or a mapping like a line of a file."""
    for position, value in enumerate(values):
        if isinstance(value, Problem):
            yield value
        else:
            yield _reading(Row(value, f"item {position}", fields), position, seed).problem


def is_result(row: Row) -> bool:
    """Whether `solve` or `grade` wrote this row, and its prediction would pass for a reference."""
    is_ours = row.has("format", "answer", "correct", "error")
    if not (is_ours or row.has("answer", "correct", "stop_reason", "usage")):
        return False
    return fold(row.fields.get("answer", "answer")) == "answer"


class ProblemSet:
    """Problems that have all been checked. Each pass reads them again, to keep memory flat."""

    def __init__(self, table: Table, limit: int | None, open_ended: bool, seed: int) -> None:
        self.name, self.source = table.name, table.source
        self._table, self._open_ended, self._seed = table, open_ended, seed
        self._marks = array("q")
        digest, letters = sha256(), Counter[str | None]()
        left_out: dict[str, None] = {}
        filled: set[str] = set()
        positions: set[int] = set()
        for reading in _readings(table, seed):
            problem = self._problem(reading)
            if problem.recording and type(position := problem.row.get("position")) is int:
                if position in positions:
                    self._refuse_if_half_widened(problem)
                positions.add(position)
            if "problem" in table.fields:
                left_out |= dict.fromkeys(reading.left_out())
            if limit is None or len(self) < limit:
                digest.update(_digested(problem))
                self._marks.append(_mark(problem))
            if problem.kept_fields and len(filled) < len(problem.kept_fields):
                filled |= {name for name, each in problem.kept_fields.items() if each is not None}
            if problem.question.choices:
                letters[problem.answer] += 1
        if letters["A"] == letters.total() >= _TOO_MANY_FOR_CHANCE:
            log.warning("The right option is always A, so a model that favours A will score high.")
        if not self:
            raise UsageError(f"{self.name} holds no problems")
        self.digest = digest.hexdigest()
        """Of the problems as they were read, so the same for any way of saving them."""
        first = Reading(next(table.rows()), 0, seed)
        refuse_unknown(next(table.rows()), filled)
        self.shape = first.shape
        """The published shape that the first row has, if any."""
        self.found = first.found()
        """What became of the first row's fields."""
        _mention_guesses(first.row)
        for name in left_out:
            log.warning('The model is not shown "%s": --problem-field does not name it.', name)

    def _refuse_if_half_widened(self, again: Problem) -> None:
        """Recordings that were joined by hand repeat positions too, but have no run's settings."""
        if stored_run(Path(self.source)):
            raise UsageError(
                f"{again.where}: this problem stands twice, as `ptts record` was stopped while it "
                "added samples. Run that command again to finish it."
            )

    def __len__(self) -> int:
        return len(self._marks)

    def __iter__(self) -> Iterator[Problem]:
        problems = map(self._problem, islice(_readings(self._table, self._seed), len(self)))
        for mark in self._marks:
            problem = next(problems, None)
            if problem is None or _mark(problem) != mark:
                raise UsageError(f"{self.name} changed while it was being read")
            yield problem

    def digest_of(self, count: int) -> str:
        """The `digest` of its first problems, to tell an input that has only grown."""
        digest = sha256()
        for problem in islice(self, count):
            digest.update(_digested(problem))
        return digest.hexdigest()

    def _problem(self, reading: Reading) -> Problem:
        problem = reading.problem
        if self._open_ended:
            return replace(problem, question=replace(problem.question, open_ended=True))
        return problem


@contextmanager
def open_problems(
    source: Source,
    *,
    fields: Fields | None = None,
    limit: int | None = None,
    open_ended: bool = False,
    seed: int = 0,
) -> Iterator[ProblemSet]:
    """Checks the whole input, so that a bad line is found before any work is done."""
    with open_table(source, fields) as table:
        yield ProblemSet(table, limit, open_ended, seed)


def _mention_guesses(row: Row) -> None:
    for role in ("problem", "answer"):
        vague = [name for name in USUAL_NAMES[role][-1] if name in row]
        if vague and role not in row.fields and (name := row.name_of(role)) in vague:
            log.info('Taking "%s" as the %s. Name another field with --%s-field.', name, role, role)


def _digested(problem: Problem) -> bytes:
    """A later format of recordings must not make stored runs seem of another input."""
    return json.dumps(recording_line(problem) | {"format": 1}).encode()


def _mark(problem: Problem) -> int:
    return hash((problem.id, problem.question.text, problem.answer))


def _readings(table: Table, seed: int) -> Iterator[Reading]:
    return (_reading(row, position, seed) for position, row in enumerate(table.rows()))


def _reading(row: Row, position: int, seed: int) -> Reading:
    if is_result(row):
        raise row.error(
            'this is a result of ptts, whose "answer" is a prediction and no reference. '
            "Give the file of problems that it came from."
        )
    return Reading(row, position, seed)
