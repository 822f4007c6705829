"""pass@k and the vote's accuracy, where `ptts grade` has several responses to a problem."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from statistics import fmean

from ptts.aggregators.majority import are_mostly_long
from ptts.aggregators.similarity import agreement, bleu_likeness
from ptts.core.errors import UndecidedError
from ptts.core.grader import Grader
from ptts.eval.grading import Graded
from ptts.eval.metrics import doublings, pass_at_k
from ptts.runtime.equivalence import AnswerClasses


def pass_rates(groups: Sequence[Sequence[Graded]]) -> dict[int, float]:
    """For k up to the fewest responses that a problem has."""
    counts = [(len(group), sum(bool(each.correct) for each in group)) for group in groups]
    sizes = doublings(min(map(len, groups)))
    return {k: fmean(pass_at_k(n, right, k) for n, right in counts) for k in sizes}


async def answer_classes(answers: Sequence[str | None], grader: Grader) -> list[str | None]:
    """For each answer, the first that is equivalent to it; None for one that casts no vote."""

    async def same(first: str, second: str) -> bool:
        with suppress(UndecidedError):
            return await grader.same(first, second)
        return False

    async def admits(answer: str) -> bool:
        with suppress(UndecidedError):
            return await grader.admits(answer)
        return False

    classes = AnswerClasses(same, admits, grader.keys)
    return [await classes.first_like(answer) for answer in answers]


async def vote_is_right(group: Sequence[Graded], grader: Grader) -> bool:
    """By the rule of the `majority` aggregator."""
    verdicts = {each.answer: bool(each.correct) for each in group}
    answers = [each.answer for each in group if each.answer is not None]
    votes = Counter(filter(None, await answer_classes(answers, grader)))
    if are_mostly_long(grader, votes):
        totals = agreement(bleu_likeness(answers))
        return verdicts[answers[totals.index(max(totals))]]
    return bool(votes) and verdicts[votes.most_common(1)[0][0]]
