"""Responses from elsewhere, gathered by problem into recordings."""

import json
import logging
import pickle
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryFile, gettempdir

from ptts.core.errors import UsageError
from ptts.core.problem import Problem
from ptts.core.recording import Recording, Sample
from ptts.files.drafts import naming
from ptts.files.recordings import recording_line
from ptts.files.responses import Answered, read_responses
from ptts.files.row import Fields

log = logging.getLogger("ptts")

CountTokens = Callable[[str], int]


@dataclass
class _Gathered:
    problem: Problem
    position: int
    offsets: list[int] = field(default_factory=list)
    """Where its samples lie in the temporary file, as all of them may not fit in memory."""


def imported(
    files: Sequence[str],
    problems: str | None,
    fields: Fields,
    seed: int,
    count_tokens: CountTokens | None,
) -> Iterator[Problem]:
    """In the order of `problems`, or else of their first rows."""
    _refuse_doubles(files)
    gathered: dict[Hashable, _Gathered] = {}
    missing = 0
    with naming(f"a temporary file in {gettempdir()}"), TemporaryFile() as spool:
        for row in read_responses(*files, fields=fields, seed=seed, problems=problems):
            missing += sum(row.missing)
            if not (samples := list(_samples(row, count_tokens))):
                continue
            key = row.position if problems else (row.has_id and row.problem.id, _asked(row.problem))
            if key not in gathered:
                position = row.position if problems else len(gathered)
                problem = replace(row.problem, row={}, recording=None)
                problem = problem if row.has_id else replace(problem, id=str(position))
                gathered[key] = _Gathered(problem, position)
            gathered[key].offsets.append(spool.tell())
            pickle.dump(samples, spool)
        if not gathered:
            raise UsageError(f"there are no responses in {', '.join(files)}")
        if missing:
            log.warning("%s responses are null, as of failed requests, and are left out.", missing)
        if not problems:
            _check_for_split_problems([each.problem for each in gathered.values()])
        for each in sorted(gathered.values(), key=lambda each: each.position):
            samples = []
            for offset in each.offsets:
                spool.seek(offset)
                samples += pickle.load(spool)
            yield replace(each.problem, recording=Recording(samples=samples))


def _samples(row: Answered, count_tokens: CountTokens | None) -> Iterator[Sample]:
    for response, is_missing, tokens in zip(row.responses, row.missing, row.lengths(), strict=True):
        if is_missing:
            continue
        if tokens is None and count_tokens:
            tokens = count_tokens(response.text) + (not response.truncated)  # the end token
        if tokens is None:
            raise UsageError(
                f"{row.where}: the length of each response in tokens is not given. Pass "
                "--tokenizer with the model's id, or name the lengths with --tokens-field."
            )
        yield Sample(
            tokens=tokens, text=response.text, answer_in_text=True, truncated=response.truncated
        )


def _asked(problem: Problem) -> bytes:
    bare = replace(problem, id="", recording=None, kept_fields=None)
    return sha256(json.dumps(recording_line(bare)).encode()).digest()


def _check_for_split_problems(problems: Sequence[Problem]) -> None:
    first: dict[tuple[str, str], Problem] = {}
    for problem in problems:
        if (
            other := first.setdefault((problem.id, repr(problem.question)), problem)
        ) is not problem:
            raise UsageError(
                f"{problem.where}: the id and the question are those of {other.where}, and the "
                "reference or the tests are not. Mend one, or take them from --problems FILE."
            )
    if repeated := len(problems) - len(set(map(_asked, problems))):
        log.warning(
            "%s problems repeat another under a new id. If the ids are those of samples, pass "
            "--ignore-fields with the id's field, and they will be joined.",
            f"{repeated:,}",
        )


def _refuse_doubles(files: Sequence[str]) -> None:
    [(path, times)] = Counter(Path(file).resolve() for file in files).most_common(1)
    if times > 1:
        raise UsageError(f"{path} is given {times} times, and its samples would count as often")
