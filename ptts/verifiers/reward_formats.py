"""How each family of reward models wants a chat and the response to it written.

PRMs were trained on a single problem, so they get a longer chat as one text.
"""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ptts.core.errors import ModelError
from ptts.runtime.prompting import Turns, transcript
from ptts.scoring.reading import Head, Reading

_QWEN_SYSTEM = "Please reason step by step, and put your final answer within \\boxed{}."
_QWEN_TAG = "<extra_0>"
_SHEPHERD_TAG = "\u043a\u0438"
_BLANK_LINE = re.compile(r"\n\s*\n")
_BLANK_LINE_OR_NUMBER = re.compile(r"\n\s*\n|^Step \d+:", re.MULTILINE)


def outcome(tokenizer: Any, chat: Turns, response: str) -> Reading:
    """The chat's turns or, where there is no template, a pair of texts."""
    if tokenizer.chat_template:
        return Reading(_chat(tokenizer, [*_without_system(chat), ("assistant", response)]))
    encoded = tokenizer([(transcript(chat), response)], verbose=False)
    return Reading(encoded["input_ids"][0], segments=encoded.get("token_type_ids", [None])[0])


def qwen(tokenizer: Any, chat: Turns, response: str) -> Reading:
    # A tag in the text itself would pass for the end of a step.
    problem, response = (text.replace(_QWEN_TAG, " ") for text in (transcript(chat), response))
    tagged = "".join(step + _QWEN_TAG for step in _steps(response))
    ids = _chat(tokenizer, [("system", _QWEN_SYSTEM), ("user", problem), ("assistant", tagged)])
    tag = _encode(tokenizer, _QWEN_TAG)
    if len(tag) != 1:
        raise _no_token(_QWEN_TAG)
    return Reading(ids, [at for at, id_ in enumerate(ids) if id_ == tag[0]])


def skywork(tokenizer: Any, chat: Turns, response: str) -> Reading:
    ids = _encode(tokenizer, f"{tokenizer.bos_token or ''}{transcript(chat)}\n")
    newline = _encode(tokenizer, "\n")[-1]
    positions = []
    for line in response.strip().split("\n"):
        ids += [*_encode(tokenizer, line), newline]
        positions.append(len(ids) - 1)
    return Reading(ids, positions)


def rlhflow(tokenizer: Any, chat: Turns, response: str) -> Reading:
    first, *rest = _steps(response)
    steps = [f"{transcript(chat)} {first}", *rest]

    def write(sign: str) -> list[int]:
        return _chat(tokenizer, [t for s in steps for t in (("user", s), ("assistant", sign))])

    ids, positions, signs = _signs(write, len(steps))
    return Reading(ids, [position - 1 for position in positions], signs)


def math_shepherd(tokenizer: Any, chat: Turns, response: str) -> Reading:
    steps = _steps(response, _BLANK_LINE_OR_NUMBER)
    lines = [f"Step {number}: {step}".rstrip() for number, step in enumerate(steps, 1)]

    def write(tag: str) -> list[int]:
        text = f"{transcript(chat)} " + "\n".join(f"{line} {tag}" for line in lines)
        return list(tokenizer.encode(text, verbose=False))

    signed, positions, signs = _signs(write, len(steps))
    if len(ids := write(_SHEPHERD_TAG)) != len(signed):
        raise _no_token(_SHEPHERD_TAG)
    return Reading(ids, positions, signs)


class Format(NamedTuple):
    write: Callable[[Any, Turns, str], Reading]
    head: Head
    architecture: str
    """How the name of a fitting model's architecture ends."""
    good: int = 0
    """The column of the head that stands for a sound step."""


FORMATS = {
    "outcome": Format(outcome, "sequence", "ForSequenceClassification"),
    "qwen": Format(qwen, "qwen", "Qwen2ForProcessRewardModel", good=1),
    "skywork": Format(skywork, "skywork", "Qwen2ForPrmModel"),
    "rlhflow": Format(rlhflow, "tokens", "ForCausalLM"),
    "math-shepherd": Format(math_shepherd, "tokens", "ForCausalLM"),
}


def guess_format(name: str, architecture: str) -> str | None:
    """A PRM's format: by its head where that tells, and otherwise by its name."""
    for format_ in ("qwen", "skywork"):
        if architecture == FORMATS[format_].architecture:
            return format_
    words = {"shepherd": "math-shepherd", "rlhflow": "rlhflow", "skywork-o1": "skywork"}
    return next((format_ for word, format_ in words.items() if word in name.lower()), None)


def _steps(response: str, separator: re.Pattern[str] = _BLANK_LINE) -> list[str]:
    """None is empty, or `last` would score the blank line that ends a prefix. Nor is the list."""
    return [step for part in separator.split(response) if (step := part.strip())] or [""]


def _signs(
    write: Callable[[str], list[int]], steps: int
) -> tuple[list[int], list[int], tuple[int, int]]:
    """The ids with "+" after each step, where those stand, and the ids of "+" and "-" there.

    Comparing the two spellings finds them in any template, whatever signs the steps hold.
    """
    plus, minus = write("+"), write("-")
    positions = [at for at, (a, b) in enumerate(zip(plus, minus, strict=False)) if a != b]
    if len(plus) != len(minus) or len(positions) != steps:
        raise _no_token("+ and -")
    return plus, positions, (plus[positions[0]], minus[positions[0]])


def _without_system(chat: Turns) -> Turns:
    """A system message joins the first user turn: some templates refuse one, and some drop it."""
    match chat:
        case (("system", system), ("user", first), *rest):
            return (("user", f"{system}\n\n{first}"), *rest)
    return chat


def _chat(tokenizer: Any, turns: Sequence[tuple[str, str]]) -> list[int]:
    if not tokenizer.chat_template:
        raise ModelError("this format needs a chat template, and the model has none")
    messages = [{"role": role, "content": content} for role, content in turns]
    return _encode(tokenizer, tokenizer.apply_chat_template(messages, tokenize=False))


def _encode(tokenizer: Any, text: str) -> list[int]:
    return list(tokenizer.encode(text, add_special_tokens=False, verbose=False))


def _no_token(text: str) -> ModelError:
    return ModelError(f"this format needs a token for {text}, and the model has none")
