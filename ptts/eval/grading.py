"""Grading responses that were generated elsewhere."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from ptts.core.errors import UndecidedError, describe
from ptts.core.families import ANY_THINKING
from ptts.core.grader import Graders
from ptts.core.problem import Problem
from ptts.core.thinking import Thinking

FORMAT = 1

# Enough that the workers stay busy while the oldest response runs into its time limit.
_AT_ONCE = 1024


@dataclass(frozen=True)
class Graded:
    id: str
    answer: str | None
    correct: bool | None
    """None without a reference. False with an `error` means that no verdict was reached."""
    error: str | None = None
    undecided: bool = False
    """Whether the error is a grader giving up, as on a timeout, and not a fault."""

    def to_dict(self) -> dict[str, Any]:
        verdict = {"answer": self.answer, "correct": self.correct, "error": self.error}
        return {"format": FORMAT, "id": self.id, **verdict}


@dataclass
class Totals:
    responses: int = 0
    graded: int = 0
    right: int = 0
    unanswered: int = 0
    undecided: int = 0
    failed: int = 0

    def add(self, graded: Graded) -> None:
        self.responses += 1
        self.graded += graded.correct is not None
        self.right += bool(graded.correct)
        self.unanswered += graded.answer is None and not graded.error
        self.undecided += graded.undecided
        self.failed += bool(graded.error) and not graded.undecided


async def grade_all(
    responses: Iterable[tuple[Problem, str]],
    graders: Graders,
    write: Callable[[Graded], None],
    thinking: Thinking = ANY_THINKING,
) -> Totals:
    """Grades several responses at once, and writes each as soon as those before it are written."""
    totals = Totals()
    running: deque[asyncio.Task[Graded]] = deque()

    async def write_oldest() -> None:
        graded = await running.popleft()
        write(graded)
        totals.add(graded)

    for problem, response in responses:
        running.append(asyncio.create_task(grade(problem, response, graders, thinking)))
        if len(running) == _AT_ONCE:
            await write_oldest()
    while running:
        await write_oldest()
    return totals


async def grade(
    problem: Problem,
    response: str,
    graders: Graders,
    thinking: Thinking = ANY_THINKING,
    *,
    truncated: bool = False,
) -> Graded:
    answer = None
    unless_right = False if problem.has_reference else None
    try:
        grader = graders(problem.question)
        answer = grader.extract(thinking.split(response).reply, truncated=truncated)
        if answer is None or not problem.has_reference:
            return Graded(problem.id, answer, unless_right)
        return Graded(problem.id, answer, await grader.correct(answer, problem))
    except Exception as error:  # a failure belongs to one response
        undecided = isinstance(error, UndecidedError)
        return Graded(problem.id, answer, unless_right, describe(error), undecided)
