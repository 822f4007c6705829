"""What `ptts grade` writes: a line for each response, and a summary."""

import asyncio
import gzip
import json
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from io import TextIOWrapper
from pathlib import Path
from typing import IO

import click

from ptts.cli.terminal import plain
from ptts.core.thinking import Thinking
from ptts.eval.grading import Graded, grade_all
from ptts.files.drafts import naming
from ptts.files.journal import is_zipped
from ptts.files.outputs import new_output
from ptts.files.responses import Answered
from ptts.graders import AllGraders

_MOST_ERRORS_SHOWN = 10


class _Lines:
    """Flushes whenever grading has to wait, since a flush for each line is slow."""

    def __init__(self, file: IO[str]) -> None:
        self._file, self._is_due = file, False

    def write(self, line: str) -> None:
        self._file.write(f"{line}\n")
        if not self._is_due:
            self._is_due = True
            asyncio.get_running_loop().call_soon(self._flush)

    def _flush(self) -> None:
        self._is_due = False
        with suppress(OSError, ValueError):  # The last flush reports it, or the file is closed.
            self._file.flush()


@contextmanager
def opened_output(path: Path | None, *, overwrite: bool) -> Iterator[IO[str]]:
    """A run that is stopped leaves the verdicts that it has reached."""
    if path is None:
        with naming("standard output"):
            yield sys.stdout
        return
    with (
        new_output(path, [], overwrite=overwrite, whole=False) as raw,
        gzip.open(raw, "wb") if is_zipped(path) else nullcontext(raw) as packed,
    ):
        file = TextIOWrapper(packed, "utf-8")
        try:
            yield file
        finally:
            file.detach()


async def grade_and_sum_up(
    rows: Sequence[Answered], graders: AllGraders, thinking: Thinking, file: IO[str]
) -> int:
    """Returns how many responses got no verdict for an error."""
    pairs = ((row.problem, response) for row in rows for response in row.responses)
    samples = (at if row.is_list else None for row in rows for at in range(len(row.responses)))
    verdicts, errors = [], 0
    lines = _Lines(file)
    async for graded in grade_all(pairs, graders, thinking):
        verdicts.append(graded)
        line = graded.to_dict() | ({} if (at := next(samples)) is None else {"sample": at})
        lines.write(json.dumps(line))
        if graded.error and (errors := errors + 1) <= _MOST_ERRORS_SHOWN:
            click.echo(plain(f"Response {graded.id}: {graded.error}"), err=True)
    file.flush()
    for name, value in (_totals(verdicts) | await _over_samples(rows, verdicts, graders)).items():
        click.echo(f"{name:<10}{value}", err=True)
    return errors


def _totals(verdicts: Sequence[Graded]) -> dict[str, str]:
    unanswered = sum(each.answer is None and not each.error for each in verdicts)
    rows = {"Responses": f"{len(verdicts):,}; {unanswered:,} without an answer"}
    if graded := [
        bool(each.correct) for each in verdicts if each.correct is not None or each.error
    ]:
        rows["Correct"] = _share(graded)
    if ungraded := len(verdicts) - len(graded):
        rows["Ungraded"] = f"{ungraded:,} without a reference"
    if undecided := sum(each.undecided for each in verdicts):
        rows["Undecided"] = f"{undecided:,} could not be graded, and count as not right"
    if failed := sum(bool(each.error) for each in verdicts) - undecided:
        rows["Failed"] = f"{failed:,}, which count as not right"
    return rows


async def _over_samples(
    rows: Sequence[Answered], verdicts: Sequence[Graded], graders: AllGraders
) -> dict[str, str]:
    """Rows that were joined to one problem are its samples too."""
    problems = {id(row.problem): row.problem for row in rows if graders.can_grade(row.problem)}
    groups: dict[int, list[Graded]] = {key: [] for key in problems}
    owners = (id(row.problem) for row in rows for _ in row.responses)
    for key, verdict in zip(owners, verdicts, strict=True):
        groups.get(key, []).append(verdict)
    if max(map(len, groups.values()), default=0) < 2:
        return {}

    from ptts.eval.samples import pass_rates, vote_is_right  # NumPy is slow to import

    votes = [
        await vote_is_right(groups[key], graders(each.question).with_fields(each.row))
        for key, each in problems.items()
        if not any(verdict.error and not verdict.undecided for verdict in groups[key])
    ]
    rates = {f"pass@{k}": f"{rate:.1%}" for k, rate in pass_rates([*groups.values()]).items()}
    return rates | {"Vote": _share(votes + [False] * (len(groups) - len(votes)))}


def _share(right: Sequence[bool]) -> str:
    return f"{sum(right) / len(right):.1%} ({sum(right):,} of {len(right):,})"
