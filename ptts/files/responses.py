"""Responses to grade: beside their problems, or joined to them by id."""

import logging
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from ptts.core.errors import UsageError
from ptts.core.problem import Problem
from ptts.files.chat import is_chat, read_chat
from ptts.files.generated import read_generated, read_lengths, without_generated
from ptts.files.problems import is_result, read_problems
from ptts.files.reading import Reading, read_id
from ptts.files.reference import rival_reference
from ptts.files.row import ABSENT, USUAL_NAMES, Fields, Row, names_for, plain, shown, squeezed
from ptts.files.sources import Source, open_table

log = logging.getLogger("ptts")


class Response(NamedTuple):
    text: str
    truncated: bool = False


class Answered(NamedTuple):
    """One row of a file to grade."""

    problem: Problem
    responses: tuple[Response, ...]
    """At least one. A response may be empty."""
    is_list: bool
    field: str | None
    """The one that holds the responses."""
    missing: tuple[bool, ...]
    """For each, whether it is null, as after a request that failed."""
    lengths: Callable[[], Sequence[int | None]]
    """In tokens, where the row gives them. They are read only if they are needed."""
    where: str
    position: int
    """Of the problem in its own file, or else of the row."""
    has_id: bool


def read_responses(
    *sources: Source, fields: Fields | None = None, seed: int = 0, problems: Source | None = None
) -> Iterator[Answered]:
    """With `problems`, a row needs only a response and the id of one of them."""
    if problems is not None:
        yield from _joined(sources, problems, fields or {}, seed)
        return
    for position, row in enumerate(_rows(sources, fields or {})):
        if is_result(row):
            raise row.error(
                'this is a result of ptts, whose "answer" is a prediction and no reference. '
                "Add --problems FILE, with the problems that it came from."
            )
        reading = Reading(row, position, seed)
        if rival := rival_reference(row, reading.problem):
            raise row.error(
                f'"answer" differs from "{rival}", so it may be a prediction. '
                "Say which is the reference with --answer-field."
            )
        if name := row.name_of("response"):
            _refuse_if_used(row, name, reading)
        problem = without_generated(reading.problem, row, name)
        yield _answered(problem, row, name, position, has_id=read_id(row) is not None)


def _rows(sources: Sequence[Source], fields: Fields) -> Iterator[Row]:
    """lm-evaluation-harness logs the same responses once for each of a task's filters."""
    for source in sources:
        filters: dict[str, Any] = {}
        with open_table(source, fields) as table:
            for row in table.rows():
                if row.has("doc_id", "resps", "filter"):
                    filter_ = row.peek("filter")
                    if filters.setdefault(str(row.peek("doc_id")), filter_) != filter_:
                        continue
                yield row


def _refuse_if_used(row: Row, name: str, reading: Reading) -> None:
    if "response" not in row.fields and reading.uses(name):
        raise row.error(
            f'"{name}" is the reference or part of the problem, and there is no '
            '"response". Add one, or name it with --response-field.'
        )


def _joined(
    sources: Sequence[Source], problems: Source, fields: Fields, seed: int
) -> Iterator[Answered]:
    known: dict[str, Problem] = {}
    of_problems = _as_for(problems, fields)
    for problem in read_problems(problems, fields=of_problems, seed=seed):
        if (first := known.setdefault(problem.id, problem)) is not problem:
            raise UsageError(
                f"{problem.where}: the id {shown(problem.id)} is also that of {first.where}, so "
                "responses cannot be matched to it. Name a unique field with --id-field."
            )
    # These rows need no question, so it is their id that tells them from what is around them.
    ids = ",".join(names_for("id", {}) | names_for("id", fields))
    own = {role: name for role, name in fields.items() if role in ("response", "tokens", "ignore")}
    unanswered, positions = set(known), {id_: at for at, id_ in enumerate(known)}
    for row in _rows(sources, own | {"problem": ids}):
        row.fields = own
        if "id" in fields and (row.get(fields["id"]) is not None or "id" not in of_problems):
            row.fields = own | {"id": fields["id"]}
        if (id_ := read_id(row)) is None:
            raise row.missing("id", fields.get("id"))
        if id_ not in known:
            raise row.error(f"no problem in {problems} has the id {shown(id_)}")
        # Results have `text`, and EvalPlus's samples `solution`.
        otherwise = (name for name in ("text", "solution") if name in row)
        problem, name = known[id_], row.name_of("response") or next(otherwise, None)
        if name and problem.row.items() <= row.given.items():  # a copy of the problem's row
            _refuse_if_used(row, name, Reading(Row(problem.row, row.where, of_problems), 0, seed))
        if not _asks_the_same(row, problem):
            raise row.error(f"the question is not that of {problem.where}, which has its id")
        unanswered.discard(id_)
        yield _answered(problem, row, name, positions[id_], has_id=True)
    if unanswered:
        counts = f"{len(unanswered):,} of the {len(known):,}"
        log.warning("%s problems in %s have no response, and are not counted.", counts, problems)


def _as_for(problems: Source, fields: Fields) -> Fields:
    """An id such as a batch's `custom_id` is the responses' alone, and holds a problem's own."""
    if "id" in fields and Path(problems).is_file():
        with open_table(problems, fields) as table:
            first = next(table.rows(), None)
        if first and first.find(fields["id"]) is ABSENT:
            return {role: name for role, name in fields.items() if role != "id"}
    return fields


def _asks_the_same(row: Row, problem: Problem) -> bool:
    """Problems without ids are numbered, so the ids of any two such files match."""
    own = next(filter(None, map(row.peek, ("problem", "question"))), None)
    if not isinstance(own, str):
        return True
    own, asked = squeezed(own), squeezed(problem.question.text)
    return own in asked or asked in own or own in map(squeezed, map(str, problem.row.values()))


def _answered(
    problem: Problem, row: Row, name: str | None, position: int, *, has_id: bool
) -> Answered:
    given: Any = _unnamed(row) if name is None else plain(row.get(name))
    if (
        name
        and name.rstrip(".0123456789").endswith("s")
        and isinstance(listed := row.structure(name), list)
    ):
        given = listed  # A table holds a list as text, but so may one response.
    is_list = isinstance(given, list | tuple) and not is_chat(given)
    if is_list and not given:
        raise row.error(f'"{name}" is an empty list. Fill it in, or remove the row.')
    each = given if is_list else [given]
    responses = tuple(Response(*said) for said in read_generated(row, name or "response", each))
    is_blank = name is not None and isinstance(row.verbatim(name), str)
    missing = tuple(said is None and not is_blank for said in each)
    lengths = partial(read_lengths, row, name or "response", each, is_list)
    field = name and row.spelling(name)
    return Answered(
        problem, responses, is_list, field, missing, lengths, row.where, position, has_id
    )


def _unnamed(row: Row) -> str | None:
    if blank := [usual for tier in USUAL_NAMES["response"] for usual in tier if usual in row]:
        return "" if any(isinstance(row.peek(name), str) for name in blank) else None
    if is_chat(row.get("messages")) and (reply := read_chat(row, "messages")[2]) is not None:
        return reply
    raise row.missing("response")
