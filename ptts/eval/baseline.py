"""Plain voting at every budget, from one wide vote.

A trace's seed follows from its place, so the first k traces of a vote are those of a vote of k.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import accumulate
from typing import TypedDict
from weakref import WeakKeyDictionary, WeakSet

import numpy as np

from ptts.aggregators.majority import Majority
from ptts.core.context import Context
from ptts.core.plugins import Choice
from ptts.core.runtime import Outcome
from ptts.core.trace import Trace
from ptts.eval.metrics import Scores, pass_at_k


class Ballots(TypedDict):
    """One vote, cut short after each of its traces. Item k - 1 is for the first k."""

    right: list[int]
    generated_tokens: list[int]
    sequential_tokens: list[int]
    right_traces: int


class RunningMajority:
    """The majority, which also notes who leads after each trace. That has to happen here, as only
    an open problem can say which answers are equivalent."""

    def __init__(self) -> None:
        self._leaders: WeakKeyDictionary[Trace, str | None] = WeakKeyDictionary()
        self._after_tests: WeakSet[Trace] = WeakSet()
        """Those counted once the grader had sampled tests to tell two programs apart."""

    async def choose(self, ctx: Context, traces: Sequence[Trace]) -> Choice:
        tally, leader, began = ctx.tally(), None, ctx.now
        for trace in traces:
            await tally.add(trace)
            if trace.answer != leader and (groups := tally.groups):
                leader = groups[0].answer
            self._leaders[trace] = leader
            if ctx.now > began:
                self._after_tests.add(trace)
        return await Majority().choose(ctx, traces) if ctx.question.open_ended else tally.winner()

    def ballots(self, outcome: Outcome) -> Ballots:
        voters = dict(zip(outcome.traces, map(bool, outcome.verdicts), strict=True))
        right = {trace.answer for trace, verdict in voters.items() if verdict}
        lengths, usage = [trace.length for trace in voters], outcome.result.usage

        def with_tests(billed: int, costs: list[int]) -> list[int]:
            extra, pairs = billed - costs[-1], zip(voters, costs, strict=True)
            return [cost + extra * (trace in self._after_tests) for trace, cost in pairs]

        return Ballots(
            right=[int(self._leaders[trace] in right) for trace in voters],
            generated_tokens=with_tests(usage.generated_tokens, list(accumulate(lengths))),
            sequential_tokens=with_tests(usage.sequential_tokens, list(accumulate(lengths, max))),
            right_traces=sum(voters.values()),
        )


class VoteCurve:
    """The accuracy and the cost of a vote of any size up to `width`."""

    def __init__(self, width: int, problems: int, repeats: int) -> None:
        self.width = width
        self.votes = 0
        self._repeats = repeats
        self._attempts = problems * repeats
        """Means are over these, the failed ones included, as those of a row are."""
        self._right = np.zeros((problems, width), np.min_scalar_type(repeats))
        self._generated, self._sequential = np.zeros(width), np.zeros(width)
        self._right_traces: Counter[int] = Counter()

    def add(self, problem: int, ballots: Ballots) -> None:
        self.votes += 1
        self._right[problem] += np.array(ballots["right"], self._right.dtype)
        self._generated += ballots["generated_tokens"]
        self._sequential += ballots["sequential_tokens"]
        self._right_traces[ballots["right_traces"]] += 1

    def scores(self, n: float) -> Scores:
        """A size of 6.25 is a vote of 7 for a quarter of the time, and otherwise one of 6."""
        whole, part = int(n), n % 1
        smaller, larger = self._right[:, whole - 1], self._right[:, min(whole, self.width - 1)]
        return np.asarray((smaller * (1.0 - part) + larger * float(part)) / self._repeats)

    def generated_tokens(self, n: float) -> float:
        return float(np.interp(n, self._sizes, self._generated)) / self._attempts

    def sequential_tokens(self, n: float) -> float:
        return float(np.interp(n, self._sizes, self._sequential)) / self._attempts

    def size_costing(self, generated_tokens: float) -> float:
        """The size of the vote that generates as many tokens, or the nearest that there is."""
        return float(np.interp(generated_tokens * self._attempts, self._generated, self._sizes))

    def pass_at(self, k: int) -> float:
        counts = self._right_traces.items()
        passed = sum(pass_at_k(self.width, right, k) * times for right, times in counts)
        return passed / self._attempts

    @property
    def _sizes(self) -> range:
        return range(1, self.width + 1)
