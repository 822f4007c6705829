"""Pairs of recorded prefixes, labelled by whether their traces ended in the same answer."""

import asyncio
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from itertools import combinations
from random import Random
from typing import NamedTuple

from ptts.core.errors import UndecidedError, UsageError
from ptts.core.families import ANY_THINKING
from ptts.core.grader import Grader
from ptts.core.problem import Problem
from ptts.core.recording import Sample
from ptts.graders import AllGraders
from ptts.runtime.context import PAPER_SCALE


class Pair(NamedTuple):
    problem: str
    first: str
    second: str
    same: bool


def labelled_pairs(problems: Iterable[Problem], depth: int) -> list[Pair]:
    """All pairs within each problem, at `depth` tokens for a `length_scale` of 32,768.

    A trace without an answer has no label, and is left out.
    """

    async def collect() -> list[Pair]:
        with closing(AllGraders()) as graders:
            return [pair for p in problems for pair in await _pairs(p, graders(p.question), depth)]

    return asyncio.run(collect())


def split_by_problem(
    pairs: Sequence[Pair], held_out: float, seed: int
) -> tuple[list[Pair], list[Pair]]:
    """Pairs to train on, and to test on. A problem that two recordings hold stays on one side."""
    problems = sorted({pair.problem for pair in pairs})
    if len(problems) < 2:
        raise UsageError("a judge needs at least two problems that have two answered traces each")
    size = min(max(round(held_out * len(problems)), 1), len(problems) - 1)
    unseen = set(Random(seed).sample(problems, size))
    return [p for p in pairs if p.problem not in unseen], [p for p in pairs if p.problem in unseen]


def subsample(pairs: Sequence[Pair], most: int, seed: int) -> list[Pair]:
    return Random(seed).sample(pairs, min(most, len(pairs)))


def auroc(scores: Sequence[float], pairs: Sequence[Pair], *, within: bool = False) -> float | None:
    """The chance that an agreeing pair scores above a differing one; None without both kinds.

    With `within`, only pairs of one problem are compared. Knowing which problems are easy then
    earns nothing, as it does nothing to cluster a problem's traces.
    """
    from scipy.stats import mannwhitneyu  # it comes with the extra that training needs

    groups: dict[str, tuple[list[float], list[float]]] = {}
    for score, pair in zip(scores, pairs, strict=True):
        groups.setdefault(pair.problem if within else "", ([], []))[pair.same].append(score)
    mixed = [(same, different) for different, same in groups.values() if same and different]
    wins = sum(mannwhitneyu(*each, method="asymptotic").statistic for each in mixed)
    return float(wins / sum(len(a) * len(b) for a, b in mixed)) if mixed else None


async def _pairs(problem: Problem, grader: Grader, depth: int) -> list[Pair]:
    recording = problem.recording
    if recording is None or any(sample.text is None for sample in recording.samples):
        raise UsageError(f'problem {problem.id}: a judge needs "samples" that each have a "text"')
    tokens = max(round(depth * (recording.length_scale or PAPER_SCALE) / PAPER_SCALE), 1)
    answered = [
        (_judged_text(sample, tokens), answer)
        for sample in recording.samples
        if (answer := grader.answer_of(sample)) is not None
    ]
    pairs = []
    for (first, a), (second, b) in combinations(answered, 2):
        with suppress(UndecidedError):
            same = a == b or await grader.same(a, b)
            pairs.append(Pair(problem.question.text, first, second, same))
    return pairs


def _judged_text(sample: Sample, tokens: int) -> str:
    """What a judge is shown when this sample is replayed to so many tokens."""
    text = sample.text or ""
    if sample.tokens <= tokens:
        return ANY_THINKING.split(text).reply.strip() or text
    return sample.part(0, tokens)
