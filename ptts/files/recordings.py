"""Recordings as files: our own lines, and those of SCOUT and Best-of-infinity as published."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from itertools import pairwise
from typing import Any

from ptts.core.errors import UsageError
from ptts.core.problem import Problem
from ptts.core.recording import RECORDING_FORMAT, RecordedTrial, Recording, Sample
from ptts.files.code import code_fields
from ptts.files.exchanges import read_exchanges
from ptts.files.kept_fields import CARRIED
from ptts.files.row import Row, as_text, fold, shown

SAMPLE_FIELDS = frozenset(map(fold, ("samples", "each_branch", "all_answers")))

_SETTINGS = ("probe_every", "confidence_k", "length_scale")
_SCOUT_NO_ANSWER = "ERR"
_MOST_TOKENS = 10**8


def read_recording(row: Row) -> Recording | None:
    if row.get("each_branch") is not None:
        samples = _samples(row, "each_branch", _scout_sample)
        return Recording(samples=samples, probe_every=_setting(row, "probe_freq"))
    if row.get("all_answers") is not None and "problem_num" in row:
        return Recording(samples=_samples(row, "all_answers", _best_of_infinity_sample))
    if (given := row.structure("samples")) is None:
        return None
    version = _whole(row.get("format"))
    if version is not None and version > RECORDING_FORMAT:
        raise row.error(
            f"this recording has format {version}, and this version of ptts reads up to "
            f"{RECORDING_FORMAT}. Upgrade ptts."
        )
    if version is None and not _look_like_samples(given):
        return None
    settings = {name: _setting(row, name) for name in _SETTINGS}
    recording = Recording(samples=_samples(row, "samples", _own_sample), **settings)
    if not recording.probe_every and any(sample.probes for sample in recording.samples):
        raise row.error('the samples have "probes", and there is no "probe_every"')
    return recording


def recording_line(problem: Problem) -> dict[str, Any]:
    """What reads back as this very problem, with its recording if it has one."""
    question, recording = problem.question, problem.recording
    line: dict[str, Any] = {
        "format": RECORDING_FORMAT if recording and _has_calls(recording) else 1,
        "id": problem.id,
        "problem": question.text,
        "answer": problem.answer,
    }
    if problem.also_accepted:
        line["also_accepted"] = list(problem.also_accepted)
    if question.earlier:
        line["messages"] = [
            *map(dict, question.earlier),
            {"role": "user", "content": question.text},
        ]
    if question.choices:
        line["choices"] = list(question.choices)
        if problem.answer in question.choices and len(problem.answer) > 1:
            line["answer"] = list(problem.answer)  # Letters, and not the option that reads so.
    if question.code:
        line |= code_fields(question.code, problem.hidden_tests)
    if question.open_ended:
        line["open_ended"] = True
    if problem.kept_fields is not None:
        line[CARRIED] = problem.kept_fields
    if recording:
        line |= {name: value for name in _SETTINGS if (value := getattr(recording, name))}
        line["samples"] = list(map(_sample_fields, recording.samples))
    return line


def _has_calls(recording: Recording) -> bool:
    return any(sample.exchanges for sample in recording.samples)


def _look_like_samples(given: Any) -> bool:
    """Other files use the name too, for completions or for a program's example inputs."""
    first = given[0] if isinstance(given, list | tuple) and given else None
    return isinstance(first, Mapping) and bool({"tokens", "answer", "text"} & set(map(fold, first)))


def _sample_fields(sample: Sample) -> dict[str, Any]:
    fields: dict[str, Any] = {"tokens": sample.tokens}
    if not sample.answer_in_text:
        fields["answer"] = sample.answer
    if sample.truncated:
        fields["truncated"] = True
    for name in ("probes", "text", "reward", "logprobs", "confidences"):
        if (value := getattr(sample, name)) is not None:
            fields[name] = value if name in ("text", "reward") else list(value)
    if sample.trials is not None:
        fields["trials"] = list(map(list, sample.trials))
    if sample.exchanges:
        fields["exchanges"] = list(map(asdict, sample.exchanges))
    return fields


def _samples(row: Row, name: str, read: Callable[[Any], Sample]) -> tuple[Sample, ...]:
    samples = []
    for number, given in enumerate(row.items(name), 1):
        try:
            samples.append(read(given))
        except UsageError as error:
            raise row.error(f"sample {number}: {error}") from error
    return tuple(samples)


def _own_sample(given: Any) -> Sample:
    if not isinstance(given, Mapping):
        raise UsageError(f'expected an object with "tokens", not {shown(given)}')
    given = {fold(name): value for name, value in given.items()}
    tokens, text, reward = _tokens(given.get("tokens")), given.get("text"), given.get("reward")
    if text is not None and not isinstance(text, str):
        raise UsageError(f'"text" must be text, not {shown(text)}')
    if text is None and "answer" not in given:
        raise UsageError('it needs "answer" or "text"')
    if given.get("truncated") not in (None, True, False):
        raise UsageError(f'"truncated" must be true or false, not {shown(given["truncated"])}')
    return Sample(
        tokens=tokens,
        answer=_answer(given.get("answer")),
        answer_in_text="answer" not in given,
        text=text,
        truncated=bool(given.get("truncated")),
        probes=_probes(given.get("probes")),
        trials=_trials(given.get("trials"), tokens),
        reward=None if reward is None else _number("reward", reward),
        logprobs=_per_token("logprobs", given.get("logprobs"), tokens),
        confidences=_per_token("confidences", given.get("confidences"), tokens),
        exchanges=read_exchanges(given.get("exchanges"), tokens, text or ""),
    )


def _scout_sample(given: Any) -> Sample:
    if not (isinstance(given, list) and len(given) == 3):
        raise UsageError(f"expected [probes, tokens, answer], not {shown(given)}")
    said = [*(_probes(given[0]) or ()), _answer(given[2])]
    *probes, answer = [None if each == _SCOUT_NO_ANSWER else each for each in said]
    return Sample(tokens=_tokens(given[1]), answer=answer, probes=tuple(probes))


def _best_of_infinity_sample(given: Any) -> Sample:
    if not (isinstance(given, list) and len(given) == 2):
        raise UsageError(f"expected [answer, tokens], not {shown(given)}")
    return Sample(tokens=_tokens(given[1]), answer=_answer(given[0]))


def _answer(given: Any) -> str | None:
    if given is None or isinstance(given, str):
        return given if given and not given.isspace() else None
    if not isinstance(given, int | float):
        raise UsageError(f"an answer must be text, a number or null, not {shown(given)}")
    return as_text(given) if given == given else None


def _probes(given: Any) -> Sequence[str | None] | None:
    if given is not None and not isinstance(given, list | tuple):
        raise UsageError(f'"probes" must be a list, not {shown(given)}')
    return None if given is None else tuple(map(_answer, given))


def _trials(given: Any, tokens: int) -> Sequence[RecordedTrial] | None:
    if given is None:
        return None
    if not isinstance(given, list | tuple):
        raise UsageError(f'"trials" must be a list, not {shown(given)}')
    trials = tuple(_trial(each, tokens) for each in given)
    for first, second in pairwise(trial.tokens for trial in trials):
        if first >= second:
            raise UsageError(
                f'"trials" must be in order, and one at {second} follows one at {first}'
            )
    return trials


def _trial(given: Any, tokens: int) -> RecordedTrial:
    if not (isinstance(given, list | tuple) and len(given) == 3):
        raise UsageError(f"a trial must be [tokens, answer, confidence], not {shown(given)}")
    length, confidence = _whole(given[0]), _float(given[2])
    if length is None or not 0 <= length <= tokens:
        raise UsageError(f"a trial must come after 0 to {tokens} tokens, not {shown(given[0])}")
    if not 0 <= confidence <= 1:
        raise UsageError(f"a trial's confidence must be from 0 to 1, not {shown(given[2])}")
    return RecordedTrial(length, _answer(given[1]), confidence)


def _per_token(name: str, given: Any, tokens: int) -> Sequence[float] | None:
    if given is None:
        return None
    if not isinstance(given, list | tuple) or len(given) != tokens:
        raise UsageError(f'"{name}" must be a list with a number for each of the {tokens} tokens')
    if set(map(type, given)) <= {float}:
        return tuple(given)
    return tuple(_number(name, each) for each in given)


def whole_tokens(given: Any) -> int | None:
    count = _whole(given)
    return count if count is not None and 0 <= count <= _MOST_TOKENS else None


def _tokens(given: Any) -> int:
    if (count := whole_tokens(given)) is None:
        wanted = f"a whole number from 0 to {_MOST_TOKENS:,}"
        raise UsageError(f'"tokens" must be {wanted}, not {shown(given)}')
    return count


def _setting(row: Row, name: str) -> int | None:
    if (given := row.get(name)) is None:
        return None
    if (value := _whole(given)) is None or value < 0:
        raise row.error(f'"{name}" must be a whole number, not {shown(given)}')
    return value or None


def _whole(given: Any) -> int | None:
    if type(given) is int:
        return given
    number = _float(given)
    return int(number) if number.is_integer() else None


def _number(name: str, given: Any) -> float:
    if math.isnan(number := _float(given)):
        raise UsageError(f'"{name}" must hold numbers, not {shown(given)}')
    return number


def _float(given: Any) -> float:
    try:
        return math.nan if isinstance(given, bool) else float(given)
    except (TypeError, ValueError, OverflowError):
        return math.nan
