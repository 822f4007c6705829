"""Plain voting at every budget, from one wide vote.

A trace's seed follows from its place, so the first k traces of a vote are those of a vote of k.
"""

from collections.abc import Sequence
from itertools import accumulate
from typing import TypedDict
from weakref import WeakKeyDictionary, WeakSet

import numpy as np

from ptts.aggregators.majority import decide
from ptts.core.needs import Needs
from ptts.eval.metrics import Attempts, Measurements, by_problem, pass_at_k
from ptts.runtime.choice import Choice
from ptts.runtime.context import Context
from ptts.runtime.trace import Trace
from ptts.scheduler.dispatcher import Outcome


class PrefixVotes(TypedDict):
    """One vote, cut short after each of its traces. Item k - 1 is for the first k."""

    right: list[int]
    generated_tokens: list[int]
    sequential_tokens: list[int]
    right_traces: int


class RunningMajority:
    """The majority, which also notes who leads after each trace. That has to happen here, as only
    an open problem can say which answers are equivalent."""

    needs = Needs(every_trace=True)
    """Or pass@k would count a trace that a server lost as a wrong one."""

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
        return await decide(ctx, traces, tally)

    def prefix_votes(self, outcome: Outcome) -> PrefixVotes:
        voters = dict(zip(outcome.traces, map(bool, outcome.verdicts), strict=True))
        right = {trace.answer for trace, verdict in voters.items() if verdict}
        lengths, usage = [trace.length for trace in voters], outcome.result.usage

        def with_tests(billed: int, costs: list[int]) -> list[int]:
            extra, pairs = billed - costs[-1], zip(voters, costs, strict=True)
            return [cost + extra * (trace in self._after_tests) for trace, cost in pairs]

        return PrefixVotes(
            right=[int(self._leaders[trace] in right) for trace in voters],
            generated_tokens=with_tests(usage.generated_tokens, list(accumulate(lengths))),
            sequential_tokens=with_tests(usage.sequential_tokens, list(accumulate(lengths, max))),
            right_traces=sum(voters.values()),
        )


class VoteCurve:
    """The accuracy and the cost of a vote of any size up to `width`, among any of its attempts."""

    def __init__(self, width: int, problems: int, repeats: int) -> None:
        self.width = width
        self.completed: Attempts = np.zeros((problems, repeats), bool)
        self._running = {
            name: np.zeros((problems, repeats, width), bool if name == "right" else np.uint32)
            for name in ("right", "generated_tokens", "sequential_tokens")
        }
        self._right_traces = np.zeros((problems, repeats), np.uint32)

    def add(self, problem: int, repeat: int, votes: PrefixVotes) -> None:
        self.completed[problem, repeat] = True
        self._right_traces[problem, repeat] = votes["right_traces"]
        for name, values in self._running.items():
            values[problem, repeat] = dict(votes)[name]

    def vote(self, n: float) -> Measurements:
        """A size of 6.25 is a vote of 7 for a quarter of the time, and otherwise one of 6."""
        whole, part = int(n), float(n % 1)
        mixed = {
            name: each[..., whole - 1] * (1 - part) + each[..., min(whole, self.width - 1)] * part
            for name, each in self._running.items()
        }
        return Measurements(self.completed, mixed)

    def size_costing(self, generated_tokens: float, among: Attempts) -> float:
        """The size of the vote that generates as many tokens, or the nearest that there is."""
        sizes = range(1, self.width + 1)
        costs = [self.vote(n).mean("generated_tokens", among) for n in sizes]
        return float(np.interp(generated_tokens, costs, sizes))

    def pass_at(self, k: int) -> float:
        chances = np.array([pass_at_k(self.width, right, k) for right in range(self.width + 1)])
        return float(by_problem(chances[self._right_traces], self.completed).mean())
