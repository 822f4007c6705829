"""The report's list of problems, each of which opens to its kept traces.

One row of 500 problems can hold 2 GB of text. So the report has the traces of the worst problems,
as far as they fit, and links to a page for each other attempt.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePath

import numpy as np

from ptts.core.result import Result
from ptts.eval.evaluation import Evaluation
from ptts.eval.inputs import Input
from ptts.eval.report.templates import render
from ptts.eval.trial import Trial
from ptts.files.drafts import write_whole

_PAGES = "traces"
_PAGE = re.compile(r"\d+-\d+-\d+\.html")
_MOST_CHARACTERS = 3_000_000
_MOST_ATTEMPTS = 5000
_MOST_VOTES = 8


@dataclass(frozen=True)
class Attempt:
    title: str
    repeat: int
    result: Result
    count: int
    """Of its traces."""
    votes: list[tuple[str, float]]
    page: str | None = None
    """Where the traces are, if `result` is without them."""


@dataclass
class Listed:
    name: str
    question: str
    reference: str | None
    right: int
    attempts: int
    wanted: dict[str, int]
    """The repeat that is shown of each trial."""
    characters: int
    is_inline: bool = False
    found: dict[str, Attempt] = field(default_factory=dict)

    @property
    def shown(self) -> list[Attempt]:
        return [self.found[trial] for trial in self.wanted if trial in self.found]


@dataclass(frozen=True)
class Listing:
    problems: list[Listed]
    left_out: int


def list_problems(evaluation: Evaluation, folder: Path) -> Listing | None:
    """It writes the pages that it links to, and removes those of an earlier report."""
    for path in written_pages(folder):
        path.unlink()
    if not evaluation.log.sweep.keep_traces:
        return None
    every = {
        (file, position): problem
        for file, trials in evaluation.trials.items()
        for position, problem in _problems(file, trials, is_named=len(evaluation.inputs) > 1)
    }
    listed, attempts, room = {}, 0, _MOST_CHARACTERS
    for key, problem in sorted(every.items(), key=lambda item: item[1].right / item[1].attempts):
        if (attempts := attempts + len(problem.wanted)) <= _MOST_ATTEMPTS:
            listed[key], problem.is_inline = problem, problem.characters <= room
            room -= problem.characters * problem.is_inline
    for file, entry in evaluation.log.entries():
        name, position = entry["trial"], entry["position"]
        own = listed.get((file, position))
        if own and own.wanted.get(name) == entry["repeat"] and "traces" in entry["result"]:
            trials, result = evaluation.trials[file], Result.from_dict(entry["result"])
            votes = list((result.votes or {}).items())[:_MOST_VOTES]
            count = len(entry["result"]["traces"])
            attempt = Attempt(trials[name].cell.title, entry["repeat"], result, count, votes)
            if not own.is_inline:
                page = f"{evaluation.inputs.index(file)}-{position}-{list(trials).index(name)}.html"
                attempt = _on_own_page(attempt, own, folder / _PAGES / page)
            own.found[name] = attempt
    return Listing(list(listed.values()), len(every) - len(listed)) if listed else None


def written_pages(folder: Path) -> list[Path]:
    return [path for path in (folder / _PAGES).glob("*.html") if _PAGE.fullmatch(path.name)]


def _problems(
    file: Input, trials: dict[str, Trial], *, is_named: bool
) -> Iterator[tuple[int, Listed]]:
    for job in file.jobs():
        at, problem = file.graded[job.position], job.problem
        kept = {name: each for name, each in trials.items() if each.kept_characters[at].any()}
        wanted, characters = {}, 0
        for name, trial in kept.items():
            repeats = np.flatnonzero(trial.kept_characters[at])
            wanted[name] = repeat = int(repeats[trial.values["right"][at, repeats].argmin()])
            characters += int(trial.kept_characters[at, repeat])
        if kept:
            name = f"{problem.id} of {PurePath(file.name).name}" if is_named else problem.id
            right = int(sum(each.values["right"][at].sum() for each in kept.values()))
            attempts = int(sum(each.completed[at].sum() for each in kept.values()))
            about = name, problem.question.text, problem.answer
            yield job.position, Listed(*about, right, attempts, wanted, characters)


def _on_own_page(attempt: Attempt, problem: Listed, path: Path) -> Attempt:
    path.parent.mkdir(exist_ok=True)
    title = f"Problem {problem.name}"
    write_whole(path, render("traces.html.jinja", title=title, problem=problem, attempt=attempt))
    answer = attempt.result.answer and attempt.result.answer[:100]
    bare = replace(attempt.result, answer=answer, text="", votes=None, traces=())
    return replace(attempt, result=bare, page=f"{_PAGES}/{path.name}")
