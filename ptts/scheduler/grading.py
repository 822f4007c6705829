"""Verdicts on a problem whose strategy has ended. Only here does a grader meet the reference."""

from dataclasses import replace

from ptts.core.errors import UndecidedError
from ptts.core.problem import Problem
from ptts.core.result import Result
from ptts.runtime.session import Session


async def graded(
    result: Result, problem: Problem, session: Session
) -> tuple[Result, list[bool | None]]:
    """The result with its verdict and, if the run grades traces, that of each trace."""
    state = session.problem
    if not state.grader.can_grade(problem):
        return result, []

    async def verdict(answer: str | None) -> bool | None:
        try:
            return answer is not None and await state.grader.correct(answer, problem)
        except UndecidedError as error:
            state.note(str(error))
            return None

    traces = session.traces if state.run.grade_traces else []
    answers = dict.fromkeys([result.answer, *(trace.answer for trace in traces)])
    right = {answer: await verdict(answer) for answer in answers}
    correct = right[result.answer]
    verdicts = [right[t.answer] if t.finished and not t.lost else None for t in traces]
    return replace(result, correct=correct, undecided=correct is None), verdicts
