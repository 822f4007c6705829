"""From one row to its problem, with an account of the fields that went into it."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from ptts.core.errors import UsageError
from ptts.core.problem import Problem, Question
from ptts.files.asked import BEFORE, read_asked, with_parts, with_system
from ptts.files.choices import read_options
from ptts.files.code import read_code
from ptts.files.kept_fields import carried_fields, kept_fields
from ptts.files.lettering import with_listing
from ptts.files.recordings import SAMPLE_FIELDS, read_recording
from ptts.files.reference import read_references, structured_reference
from ptts.files.row import Row, as_text, fold, shown
from ptts.files.shapes import shape_of
from ptts.files.unread import look_alikes, refuse_unread


class Found(NamedTuple):
    """The fields of a row, under the names that the file gives them."""

    roles: Mapping[str, tuple[str, ...]]
    """By what they gave, such as `problem`, `answer` or `tests`, or by the shape that read them."""
    unused: tuple[str, ...]


class Reading:
    def __init__(self, given: Row, position: int, seed: int) -> None:
        self._given = self.row = given
        self._roles: dict[str, str] = {}
        self._secret: set[str] = set()
        shape = shape_of(given)
        given.take_read()
        self.shape = shape.name if shape else None
        if shape:
            translation = shape.translate(given)
            self._credit(shape.name, is_secret=True)
            if "problem" in given.fields:  # The user's field stands in for what the shape joined.
                self._roles = {name: shape.name for name in self._roles if name not in BEFORE}
            self.row = given.overlaid(translation)
        self.problem = self._problem(position, seed)
        if "keep" in given.fields:
            carried = carried_fields(given) if self.problem.recording else {}
            kept = kept_fields(given, self._roles, carried)
            self.problem = replace(self.problem, kept_fields=kept)
        refuse_unread(given, self.problem, {*self._roles, *map(fold, given.named("reward"))})

    def left_out(self) -> list[str]:
        """Fields that look like part of the problem, and that the model is not shown."""
        found = look_alikes(self._given, self.problem, self._roles)
        return [self._given.spelling(name) for name, _ in found]

    def uses(self, name: str) -> bool:
        return fold(name) in self._roles

    def found(self) -> Found:
        roles: dict[str, tuple[str, ...]] = dict.fromkeys(self._roles.values(), ())
        unused = []
        for name in map(str, self._given.names):
            if role := self._roles.get(fold(name)):
                roles[role] += (name,)
            else:
                unused.append(name)
        return Found({role: names for role, names in roles.items() if names}, tuple(unused))

    def _credit(self, role: str, *, is_secret: bool = False) -> None:
        for name in self.row.take_read():
            self._roles.setdefault(name, role)
            if is_secret:
                self._secret.add(name)

    def _problem(self, position: int, seed: int) -> Problem:
        row = self.row
        id_ = read_id(row) or str(position)
        self._credit("id")
        recording = read_recording(row)
        kept = row.given
        if recording:
            kept = {name: value for name, value in kept.items() if fold(name) not in SAMPLE_FIELDS}
            kept = {**carried_fields(row), **kept}
            self._credit("samples")
        row.take_read()
        made = partial(
            Problem, id_, recording=recording, row=kept, secret=self._secret, where=row.where
        )

        # Best-of-infinity publishes its samples without their questions.
        is_untold = recording and "problem_num" in row and row.name_of("problem") is None
        earlier, text = ((), f"Problem {id_}") if is_untold else read_asked(row)
        question = Question(text, with_system(row, earlier), open_ended=_is_open_ended(row))
        self._credit("problem")

        if code := read_code(row, text):
            self._credit("tests", is_secret=True)
            question = replace(question, text=code.text, code=code.task)
            return made(question, hidden_tests=code.hidden_tests)
        row.take_read()

        if (whole := with_parts(row, text)) is not text:
            self._credit("problem")
            question = replace(question, text=whole)
        if options := read_options(row, whole, seed):
            self._credit("choices", is_secret=bool(options.right))
            choices = options.texts
            question = replace(question, text=with_listing(whole, choices), choices=choices)
        row.take_read()
        structured = None if options else structured_reference(row)
        try:
            references = read_references(row, options)
        except UsageError:
            if structured is None:
                raise
            references = []
        self._credit("answer", is_secret=True)
        answer, also = next(iter(references), None), tuple(references[1:])
        return made(question, answer, also_accepted=also, structured_reference=structured)


def read_id(row: Row) -> str | None:
    name = row.name_of("id")
    given = row.get(name) if name else None
    if isinstance(given, list | dict):
        raise row.error(f'"{name}" must be text or a number, not {shown(given)}')
    return None if given is None else as_text(given)


def _is_open_ended(row: Row) -> bool:
    given = row.get("open_ended")
    word = "false" if given is None else as_text(given).lower()
    if word not in ("true", "yes", "1", "false", "no", "0"):
        raise row.error(f'"open_ended" must be true or false, not {shown(given)}')
    return word in ("true", "yes", "1")
