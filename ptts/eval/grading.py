"""Grading responses that were generated elsewhere."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Iterable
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


async def grade_all(
    responses: Iterable[tuple[Problem, str]], graders: Graders, thinking: Thinking
) -> AsyncIterator[Graded]:
    """Grades several responses at once, and gives each as soon as those before it are done."""
    running: deque[asyncio.Task[Graded]] = deque()
    for problem, response in responses:
        running.append(asyncio.create_task(grade(problem, response, graders, thinking)))
        if len(running) == _AT_ONCE:
            yield await running.popleft()
    while running:
        yield await running.popleft()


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
