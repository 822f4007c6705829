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
from ptts.engines.tool_formats.tool_output import without_output
from ptts.files.responses import Response

FORMAT = 1

# Enough that the workers stay busy while the oldest response runs into its time limit.
_AT_ONCE = 1024


@dataclass(frozen=True)
class Graded:
    id: str
    answer: str | None
    correct: bool | None
    """None without a reference, or with an `error`."""
    error: str | None = None
    undecided: bool = False
    """Whether the error is a grader giving up, as on a timeout, and not a fault."""

    def to_dict(self) -> dict[str, Any]:
        verdict = {"answer": self.answer, "correct": self.correct, "error": self.error}
        return {"format": FORMAT, "id": self.id, **verdict}


async def grade_all(
    responses: Iterable[tuple[Problem, Response]], graders: Graders, thinking: Thinking
) -> AsyncIterator[Graded]:
    """Grades several responses at once, and gives each as soon as those before it are done."""
    running: deque[asyncio.Task[Graded]] = deque()
    for problem, (text, truncated) in responses:
        grading = grade(problem, text, graders, thinking, truncated=truncated)
        running.append(asyncio.create_task(grading))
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
    try:
        grader = graders(problem.question).with_fields(problem.row)
        response = without_output(response, keep_cells=problem.question.code is not None)
        answer = grader.extract(thinking.split(response).reply, truncated=truncated)
        if not grader.can_grade(problem):
            return Graded(problem.id, answer, None)
        correct = answer is not None and await grader.correct(answer, problem)
        return Graded(problem.id, answer, correct)
    except Exception as error:  # a failure belongs to one response
        return Graded(problem.id, answer, None, describe(error), isinstance(error, UndecidedError))
