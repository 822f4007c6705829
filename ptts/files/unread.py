"""Fields that nothing has read, and that look as if the problem is not whole without them."""

import re
from collections.abc import Container, Iterator, Mapping

from ptts.core.problem import Problem
from ptts.files.asked import AFTER, BEFORE, is_shown, is_whole
from ptts.files.lettering import options_in
from ptts.files.row import Row, fold, names_for

_KINDS = {
    "tests": r"(public|private|hidden|unit|generated|extra|official)?tests?"
    r"(cases?|list|code|suite|script|inputs?|outputs?)?|assert(ion)?s?|(base|plus)inputs?"
    r"|inputoutputs?|codecontext|verificationinfo|instructionidlist",
    "options": r"(answer|mc|mcq|multiple)?(options|choices)(list)?|(option|choice)list|candidates"
    r"|alternatives|endings|distractors|(incorrect|wrong)answers|targetscores"
    r"|(mc\d|multiplechoice)targets",
    "option": r"(option|opt|op|choice|ending|sol|ans|(mc|incorrect|wrong)?answer|distractor)"
    r"([a-j]|\d{1,2})",
    "picture": r"(decoded|question)?(image|img|picture|figure|diagram|audio|video)"
    r"(s|\d{1,2}|path|url|file)?",
    "part": "|".join(f"{name}s?" for name in (*BEFORE, *AFTER))
    + r"|question|hypothesis|(pre|post)text|florespassage|taskprefix",
    "mentioned": r"text|code|sentences?|data|dialogue|conversation|abstract|excerpt|poem|schema"
    r"|statements?|claim|review|rules|facts|evidence|grid",
    "answer": r"(best|gold|true|right|gt|expected|reference)answers?"
    r"|gt|golden|ideal|cop|(final|gt)?ans",
}
_ANY = re.compile("|".join(f"(?P<{kind}>{names})" for kind, names in _KINDS.items()))
_CODE = re.compile(r"assert|\bdef |\w\(|==|\n.|\A\s*[\[{]")
# The two forms in which Tulu's rows of IFEval name the function that checks a reply.
_CHECKER = re.compile(r"func_name\W+(validate|verify)_|instruction_id\W.*\bkwargs\W", re.DOTALL)
_ADVICE = {
    "tests": 'tests, in a form that ptts cannot run. Put them in "hidden_tests"',
    "options": "options, which the model would not see. Name all their fields with "
    "--choices-field A,B,...",
    "picture": "a picture or a sound, and ptts gives a model only text. Remove such rows",
    "part": "part of the problem, which the model would not see. If it is text, name all the "
    "parts with --problem-field A,B",
    "answer": "the reference. Name it with --answer-field",
}


def refuse_unread(row: Row, problem: Problem, read: Container[str]) -> None:
    is_named = "answer" in row.fields or "reward" in row.fields
    if not is_named and _CHECKER.search(problem.answer or ""):
        raise row.error(
            "the reference names a check of instructions, which ptts cannot run. Give a --grader "
            "of your own, and name the field with --answer-field."
        )
    if path := _inner_options(row, problem, read):
        raise row.error(
            f'"{path}" looks like options, which the model would not see. Name it with '
            f"--choices-field, or pass --ignore-fields {path.partition('.')[0]}."
        )
    for name, kind in look_alikes(row, problem, read):
        is_meant = is_whole(row) if kind == "part" else "problem" in row.fields
        if kind not in ("part", "picture") or not is_meant:
            name = row.spelling(name)
            flag = f'"{name}"' if " " in name else name
            raise row.error(
                f'"{name}" looks like {_ADVICE[kind]}. If it is not needed, pass '
                f"--ignore-fields {flag}, or remove it."
            )


def look_alikes(row: Row, problem: Problem, read: Container[str]) -> Iterator[tuple[str, str]]:
    """Each such field, with what it looks like."""
    if not (names := [name for name in row.matching(_ANY) if name not in read]):
        return
    responses = names_for("response", row.fields)
    kinds = {name: _kind(name) for name in names if name not in responses}
    for name, kind in kinds.items():
        if kind == "option" and list(kinds.values()).count(kind) < 2:
            continue
        kind = {"option": "options", "mentioned": "part"}.get(kind, kind)
        if _is_missed(row, name, kinds[name], problem):
            yield name, kind


def is_test_or_picture(name: str) -> bool:
    return bool(_ANY.fullmatch(fold(name))) and _kind(fold(name)) in ("tests", "picture")


def _inner_options(row: Row, problem: Problem, read: Container[str]) -> str | None:
    """Objects of metadata may hold anything, so they count only where the reference is a letter."""
    answer, question = problem.answer or "", problem.question
    if len(answer) != 1 or not answer.isupper() or question.choices or options_in(question.text):
        return None
    for name in row.layout:
        if name not in read and isinstance(inner := row.peek(name), Mapping):
            for key in filter(inner.get, ("options", "choices")):
                return f"{row.spelling(name)}.{key}"
    return None


def _kind(name: str) -> str:
    match = _ANY.fullmatch(name)
    return next(kind for kind in _KINDS if match and match[kind])


def _is_missed(row: Row, name: str, kind: str, problem: Problem) -> bool:
    value, question = row.peek(name), problem.question
    is_structure = isinstance(value, list | tuple | Mapping)
    is_text = isinstance(value, str) and value.strip().lower() not in ("none", "null", "n/a")
    if kind == "tests":
        if name == "verificationinfo":  # Sets of maths problems keep their reference in it.
            return "test_cases" in str(value)
        return is_structure or (is_text and bool(_CODE.search(value)))
    if kind in ("options", "option"):
        is_listed = question.choices or question.code or options_in(question.text)
        return not is_listed and (kind == "option" or is_structure or is_text)
    if kind == "picture":
        return is_text or not isinstance(value, str | int | float)
    if kind == "answer":
        return not problem.has_reference and names_for("answer", row.fields).isdisjoint(row.layout)
    if not (is_text or is_structure) or is_shown(row, name, question.text):
        return False
    if question.code:  # Code benchmarks keep the same task in several wordings.
        return name in ("context", "passage", "background")
    return kind == "part" or _is_mentioned(name, value, question.text)


def _is_mentioned(name: str, value: object, question: str) -> bool:
    """Such names are as often a solution or a note, unless the question points at them."""
    if name == "code":
        if not isinstance(value, str) or "def solution(" in value:
            return False
        name = r"(\w+ )?(code|snippet|program|function|script)"
    return bool(re.search(rf"\b(the|this|these|following|given) {name}\b", question, re.IGNORECASE))
