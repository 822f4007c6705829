"""What reads and compares answers. The implementations are in `ptts.graders`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Mapping
from typing import Any

from ptts.core.families import ANY_THINKING
from ptts.core.problem import Problem, Question
from ptts.core.recording import Sample
from ptts.core.thinking import Thinking

Keys = Collection[Hashable] | None


class Grader(ABC):
    """Reads and compares the answers to one question. It is never told the reference until the
    strategy has ended. A method that cannot reach a verdict raises `UndecidedError`."""

    name: str

    @abstractmethod
    def extract(self, text: str, *, truncated: bool) -> str | None:
        """The answer that a reply gives, in canonical form. The thinking has been taken off."""

    @abstractmethod
    async def same(self, first: str, second: str) -> bool:
        """Whether two answers are equivalent."""

    async def keys(self, answer: str) -> Keys:
        """Two answers that share no key are not the same, so a vote need not compare them.
        None is for an answer that may equal any."""
        return None

    def with_fields(self, row: Mapping[str, Any]) -> "Grader":
        """The grader for one row. It keeps only the fields that a user's own code names."""
        return self

    def probed(self, text: str, *, truncated: bool) -> str | None:
        """`extract` for the reply to a probe, whose form is ours."""
        return self.extract(text, truncated=truncated)

    def way(self, answer: str) -> str:
        """How this answer is compared, for a result's `compared_as`."""
        return self.name

    def canonical(self, answer: str) -> str | None:
        """The form that `extract` would give to an answer that was stored bare."""
        return answer

    def answer_of(self, sample: Sample, thinking: Thinking = ANY_THINKING) -> str | None:
        """That of a whole recorded sample, in canonical form."""
        if sample.answer_in_text:
            reply = thinking.split(sample.own_text).reply
            return self.extract(reply, truncated=sample.truncated)
        return None if sample.answer is None else self.canonical(sample.answer)

    def instruction(self, for_maths: str) -> str:
        """What to add to the question, given what this model is told for a maths problem."""
        return for_maths

    async def admits(self, answer: str) -> bool:
        """False for an answer that is known to be wrong without the reference. It gets no vote."""
        return True

    def can_grade(self, problem: Problem) -> bool:
        return problem.has_reference

    async def correct(self, answer: str, problem: Problem) -> bool:
        for reference in problem.references:
            if await self.meets(answer, reference):
                return True
        return False

    async def meets(self, answer: str, reference: str) -> bool:
        """Whether an answer is right by one reference. It may be more lenient than `same`."""
        return await self.same(answer, reference)


Graders = Callable[[Question], Grader]
