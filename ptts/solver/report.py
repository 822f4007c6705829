"""What rollouts cost, and what cutting some of them saved."""

from bisect import bisect_right
from collections import Counter
from dataclasses import dataclass
from itertools import accumulate

from ptts.solver.rollout import Group


@dataclass(frozen=True, kw_only=True)
class Report:
    groups: int
    useful_groups: int
    undecided: int
    """Rollouts that have no reward because the grader or the reward function gave none."""
    generated_tokens: int
    trained_tokens: int
    """Those that the policy sampled, in useful groups."""
    cut_traces: int
    """Stragglers and pruned traces."""
    tokens_saved: int
    """An estimate: a cut trace is taken to be as long as the mean of the whole ones that outgrew
    it. It errs low, as the longest traces are the ones that were cut."""
    tokens_saved_at_most: int
    """Had each cut trace run to `max_tokens`."""
    length_bias: float
    """The mean length of whole rollouts over the estimate for all that were started, less 1."""


class Ledger:
    """Adds groups up to a `Report`, in memory that does not grow with their number."""

    def __init__(self) -> None:
        self._sums = Counter[str]()
        self._whole, self._cut = Counter[int](), Counter[int]()
        """How many traces there were of each length."""

    def add(self, group: Group) -> None:
        sums = self._sums
        sums["groups"] += 1
        sums["generated_tokens"] += group.usage.generated_tokens
        if group.useful:
            sums["useful_groups"] += 1
            sums["trained_tokens"] += sum(each.mask.tobytes().count(1) for each in group.rollouts)
        for each in (*group.rollouts, *group.stragglers):
            sums["undecided"] += each.undecided
            length = each.length - each.tool_tokens
            if each.ending == "pruned":
                self._cut[length] += 1
                sums["tokens_saved_at_most"] += group.max_tokens - length
            else:
                self._whole[length] += 1

    def report(self) -> Report:
        whole, cut, sums = self._whole, self._cut, self._sums
        lengths = sorted(whole)
        traces = [0, *accumulate(whole[length] for length in lengths)]
        tokens = [0, *accumulate(whole[length] * length for length in lengths)]

        def expected(length: int) -> float:
            at = bisect_right(lengths, length)
            longer = traces[-1] - traces[at]
            return (tokens[-1] - tokens[at]) / longer if longer else length

        uncut = sum(expected(length) * count for length, count in cut.items())
        mean = (tokens[-1] + uncut) / max(traces[-1] + cut.total(), 1)
        return Report(
            groups=sums["groups"],
            useful_groups=sums["useful_groups"],
            undecided=sums["undecided"],
            generated_tokens=sums["generated_tokens"],
            trained_tokens=sums["trained_tokens"],
            cut_traces=cut.total(),
            tokens_saved=round(uncut) - sum(cut.elements()),
            tokens_saved_at_most=sums["tokens_saved_at_most"],
            length_bias=tokens[-1] / traces[-1] / mean - 1 if tokens[-1] else 0.0,
        )
