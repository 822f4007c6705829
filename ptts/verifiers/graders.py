"""The grader for each kind of question."""

from ptts.core.plugins import Grader
from ptts.core.problem import Question
from ptts.core.thinking import outside_thinking
from ptts.verifiers.maths import MathsGrader


class _OpenEnded(Grader):
    def extract(self, text: str, *, truncated: bool) -> str | None:
        return outside_thinking(text).strip() or None

    async def same(self, first: str, second: str) -> bool:
        return first.casefold().split() == second.casefold().split()

    def instruction(self, for_maths: str) -> str:
        return ""


class AllGraders:
    """Owns the worker processes that graders share."""

    def __init__(self) -> None:
        self._maths = MathsGrader()

    def __call__(self, question: Question) -> Grader:
        return _OpenEnded() if question.open_ended else self._maths

    def close(self) -> None:
        self._maths.close()
