"""Plain voting at every size, from one wide vote.

A trace's seed follows from its place, so the first k traces of a vote are those of a vote of k.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple, NotRequired, TypedDict
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from ptts.aggregators.majority import are_mostly_long, decide
from ptts.core.needs import Needs
from ptts.eval.metrics import Attempts, Measurements, by_problem, pass_at_k
from ptts.eval.subsets import MOST_SAMPLES, longest, vote_accuracy
from ptts.runtime.choice import Choice
from ptts.runtime.context import Context
from ptts.runtime.trace import Trace
from ptts.scheduler.dispatcher import Outcome

FIGURES = ("right", "generated_tokens", "sequential_tokens")


class Samples(TypedDict):
    """The traces of one vote."""

    classes: list[int | None]
    """Equal for equivalent answers, and None for a trace that casts no vote."""
    right: list[int]
    tokens: list[int]
    lengths: list[int]
    """On the clock, so with the waits for tools."""
    counted: bool
    """False where the winner was the most typical of long replies."""
    answers: NotRequired[list[str | None]]
    """Kept if later traces can be counted with these."""


class Ballots(TypedDict):
    """One vote, cut short after each of its traces. Item k - 1 is for the first k."""

    right: list[int]
    generated_tokens: list[int]
    sequential_tokens: list[int]
    right_traces: int
    samples: NotRequired[Samples]
    """Attempts of format 1 have none."""


class _Count(NamedTuple):
    classes: list[int | None]
    before_tests: int
    """The traces that were counted before the grader sampled tests to tell two programs apart."""
    counted: bool


class RunningMajority:
    """The majority, which also notes which answers are equivalent, as only an open problem can."""

    needs = Needs(every_trace=True)
    """Or pass@k would count a trace that a server lost as a wrong one."""

    def __init__(self) -> None:
        self._counts: WeakKeyDictionary[Trace, _Count] = WeakKeyDictionary()

    async def choose(self, ctx: Context, traces: Sequence[Trace]) -> Choice:
        tally, began, before_tests = ctx.tally(), ctx.now, 0
        for trace in traces:
            await tally.add(trace)
            before_tests += ctx.now == began
        numbers = {trace: at for at, group in enumerate(tally.groups) for trace in group.traces}
        classes = [numbers.get(trace) for trace in traces]
        votes = {group.answer: group.votes for group in tally.groups}
        are_long = len(votes) > 1 and are_mostly_long(await ctx.grader(), votes)
        counted = not (are_long or ctx.question.open_ended)
        self._counts[traces[0]] = _Count(classes, before_tests, counted)
        return await decide(ctx, traces, tally)

    def ballots(self, outcome: Outcome, *, with_answers: bool) -> Ballots:
        traces, usage = outcome.traces, outcome.result.usage
        count = self._counts[traces[0]]
        samples = Samples(
            classes=count.classes,
            right=[int(bool(verdict)) for verdict in outcome.verdicts],
            tokens=[trace.own_length for trace in traces],
            lengths=[trace.spans[-1][1] if trace.spans else 0 for trace in traces],
            counted=count.counted,
        )
        if with_answers and count.counted and not outcome.job.problem.question.code:
            samples["answers"] = [trace.answer for trace in traces]
        ballots, tested = ballots_of(samples), slice(count.before_tests, None)
        for costs, billed in [
            (ballots["generated_tokens"], usage.generated_tokens),
            (ballots["sequential_tokens"], usage.sequential_tokens),
        ]:
            costs[tested] = [cost + billed - costs[-1] for cost in costs[tested]]
        return ballots


def ballots_of(samples: Samples) -> Ballots:
    votes, firsts, leader, right = Counter[int](), dict[int, int](), None, []
    for at, answer in enumerate(samples["classes"]):
        if answer is not None:
            votes[answer] += 1
            firsts.setdefault(answer, at)
            rivals = (answer, answer if leader is None else leader)
            leader = max(rivals, key=lambda each: (votes[each], -firsts[each]))
        right.append(0 if leader is None else samples["right"][firsts[leader]])
    return Ballots(
        right=right,
        generated_tokens=list(accumulate(samples["tokens"])),
        sequential_tokens=list(accumulate(samples["lengths"], max)),
        right_traces=sum(samples["right"]),
        samples=samples,
    )


class VoteCurve:
    """The accuracy and the cost of a vote of any size up to `width`, among any of its attempts."""

    def __init__(self, width: int, problems: int, repeats: int) -> None:
        self.width, shape = width, (problems, repeats)
        self.completed: Attempts = np.zeros(shape, bool)
        self.counted: Attempts = np.zeros(shape, bool)
        """Those whose averages are those of the `majority` aggregator."""
        self.unaveraged = 0
        """Attempts that kept no samples, and so give their first k."""
        self._first = {name: np.zeros((*shape, width), np.uint32) for name in FIGURES}
        self._averaged = {name: np.zeros((*shape, width)) for name in FIGURES}
        self._right_traces = np.zeros(shape, np.uint32)

    def add(self, problem: int, repeat: int, ballots: Ballots) -> None:
        attempt = problem, repeat
        self.completed[attempt] = True
        self._right_traces[attempt] = ballots["right_traces"]
        for name in FIGURES:
            first = np.array(ballots.get(name))
            self._first[name][attempt] = self._averaged[name][attempt] = first
        right, generated, sequential = (self._averaged[name][attempt] for name in FIGURES)
        if samples := ballots.get("samples"):
            self.counted[attempt] = samples["counted"]
            most = min(self.width, MOST_SAMPLES)
            tokens, lengths = samples["tokens"][:most], samples["lengths"][:most]
            right[:most] = vote_accuracy(samples["classes"][:most], samples["right"][:most])
            # What the grader's tests add stays where it was.
            generated[:most] += np.arange(1, most + 1) * sum(tokens) / most - np.cumsum(tokens)
            sequential[:most] += longest(lengths) - np.maximum.accumulate(lengths)
        else:
            self.unaveraged += 1
        right[0] = pass_at_k(self.width, ballots["right_traces"], 1)

    def vote(self, n: float) -> Measurements:
        """Over all subsets. A size of 6.25 is a vote of 7 a quarter of the time, and else of 6."""
        return self._mixed(self._averaged, n)

    def first(self, n: int) -> Measurements:
        """The vote of the very samples that a strategy of this n starts with."""
        return self._mixed(self._first, n)

    def size_costing(self, generated_tokens: float, among: Attempts) -> float:
        """The size of the vote that generates as many tokens, or the nearest that there is."""
        sizes = range(1, self.width + 1)
        costs = [self.vote(n).mean("generated_tokens", among) for n in sizes]
        return float(np.interp(generated_tokens, costs, sizes))

    def pass_at(self, k: int) -> float:
        chances = np.array([pass_at_k(self.width, right, k) for right in range(self.width + 1)])
        return float(by_problem(chances[self._right_traces], self.completed).mean())

    def _mixed(self, figures: Mapping[str, NDArray[Any]], n: float) -> Measurements:
        whole, part = int(n), float(n % 1)
        mixed = {
            name: each[..., whole - 1] * (1 - part) + each[..., min(whole, self.width - 1)] * part
            for name, each in figures.items()
        }
        return Measurements(self.completed, mixed)
