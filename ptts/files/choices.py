"""Multiple choice: the options, how the model is shown them, and which one is right."""

import re
from collections.abc import Mapping, Sequence
from itertools import takewhile
from string import ascii_uppercase
from typing import Any

from ptts.files.row import Row, as_text, shown

_COLUMN_PREFIXES = ("", "option_", "choice_")
_LETTER = re.compile(r"\(?([A-Za-z])[).:]?")
_HOW_TO_SAY = "Say what answers are with --choice-answer: letter, text, from-0 or from-1."


def read_choices(row: Row) -> dict[str, Any]:
    """Each option under the label that the file gives it. Empty for any other kind of problem."""
    name = row.name_of("choices")
    if name is None:
        return _from_columns(row)
    given = row.structure(name)
    if isinstance(given, Mapping) and {"label", "text"} <= given.keys():
        labels, options = given["label"], given["text"]
    elif isinstance(given, Mapping):
        labels, options = list(given), list(given.values())
    elif (options := row.items(name)) and all(isinstance(option, Mapping) for option in options):
        labels = [option.get("label", at) for at, option in enumerate(options)]
        options = [option.get("text") for option in options]
    else:
        labels = list(ascii_uppercase[: len(options)])
    if not (_plain_list(labels) and _plain_list(options)):
        raise row.error(f'"{name}" must be a list of texts, not {shown(given)}')
    if len(options) > len(ascii_uppercase):
        raise row.error(f'"{name}" has {len(options)} options, and the limit is 26')
    if len(set(map(as_text, labels))) != len(options):
        raise row.error(f'"{name}" needs a label of its own for each option')
    return dict(zip(map(as_text, labels), _without_letters(options), strict=True))


def with_listing(text: str, choices: Sequence[str]) -> str:
    """The question and then its options, unless it lists them already."""
    lines = list(zip(ascii_uppercase, choices, strict=False))
    squeezed = _squeezed(text)
    if all(_squeezed(f"{letter}.{option}") in squeezed for letter, option in lines):
        return text
    return text.rstrip() + "\n\n" + "\n".join(f"{letter}. {option}" for letter, option in lines)


def right_letter(row: Row, answer: Any, options: Mapping[str, Any]) -> str:
    said, form = as_text(answer), row.fields.get("choice_answer")
    labels, texts = [label.upper() for label in options], list(map(as_text, options.values()))
    label = (match[1] if (match := _LETTER.fullmatch(said)) else said).upper()
    number = int(match[1]) if (match := re.fullmatch(r"(\d{1,2})(\.0)?", said)) else -1
    listed = [f"{letter}. {text}" for letter, text in zip(labels, texts, strict=True)]
    readings = {
        "letter": _place(label, labels),
        "text": _place(said, texts) if said in texts else _place(said, listed),
        "from-0": _place(number, range(len(texts))),
        "from-1": _place(number, range(1, len(texts) + 1)),
    }
    if form is None and readings["letter"] is not None:
        form = "letter"
    elif form is None and not isinstance(answer, str) and _all_text(options):
        form = "from-0"
    places = {readings[form]} if form else {readings["text"], readings["from-0"]}
    found = [place for place in places if place is not None]
    if len(found) != 1:
        doubt = "could be an option's text or its index" if found else "names none of the options"
        raise row.error(f"the answer {shown(answer)} {doubt}. {_HOW_TO_SAY}")
    return ascii_uppercase[found[0]]


def _from_columns(row: Row) -> dict[str, Any]:
    """Bare letters must be capitals: `a`, `b` and `c` are more often a problem's parameters."""
    for prefix in _COLUMN_PREFIXES if "A" in row.names else filter(None, _COLUMN_PREFIXES):
        cells = ((letter, row.get(prefix + letter)) for letter in ascii_uppercase)
        if len(options := dict(takewhile(lambda cell: cell[1] is not None, cells))) > 1:
            return options
    return {}


def _without_letters(options: Sequence[Any]) -> Sequence[Any]:
    """Only where every option starts with its own letter, as `A)5` does."""
    marks = [
        re.match(rf"\s*(\(?{letter}\s?\)|{letter}[.:]\s)\s*(?=\S)", str(option), re.IGNORECASE)
        for letter, option in zip(ascii_uppercase, options, strict=False)
    ]
    if not marks or not all(marks):
        return options
    return _without_letters([mark.string[mark.end() :] for mark in marks if mark])


def _squeezed(text: str) -> str:
    """`A. 5`, `(A) 5` and `A: 5` come out alike."""
    return re.sub(r"[):]", ".", "".join(text.split()))


def _place(value: Any, among: Sequence[Any]) -> int | None:
    return among.index(value) if value in among else None


def _plain_list(values: Any) -> bool:
    return isinstance(values, list | tuple) and all(
        isinstance(value, str | int | float) for value in values
    )


def _all_text(options: Mapping[str, Any]) -> bool:
    return all(isinstance(option, str) for option in options.values())
