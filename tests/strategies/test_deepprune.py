from dataclasses import dataclass, field

import pytest

import ptts
from ptts.strategies.deepprune import DeepPrune
from tests.scripted import ScriptedEngine, says, solve

DEPTH = 4


@dataclass(frozen=True)
class Table(ptts.Judge):
    """Decides by sample index, and writes down each comparison."""

    same: object
    calls: list = field(default_factory=list)

    async def compare(self, ctx, trace, others):
        pairs = [(trace.place[0], other.place[0]) for other in others]
        self.calls.extend(pairs)
        return [self.same(*pair) for pair in pairs]


def finished_by(n, judge, **options):
    """The indices of the traces that were resumed, and the result."""
    engine = ScriptedEngine([says(i, 10) for i in range(n)])
    result = solve(engine, DeepPrune(n, judge, DEPTH, **options))
    return sorted(ask.index for ask in engine.traces if ask.length), result


@pytest.mark.parametrize(("agreeing", "joins"), [(5, False), (6, True)])
def test_joining_takes_strictly_more_than_half_of_the_representatives(agreeing, joins):
    judge = Table(lambda new, old: new < 10 or old < agreeing)
    resumed, _ = finished_by(11, judge, representatives=10, finish=20)
    assert (10 in resumed) is joins


@pytest.mark.parametrize(("size", "calls"), [(40, 10), (3, 3)])
def test_a_cluster_costs_at_most_ten_comparisons(size, calls):
    judge = Table(lambda new, old: True)
    finished_by(size + 1, judge, representatives=10)
    assert len({old for new, old in judge.calls if new == size}) == calls
    assert sum(new == size for new, _ in judge.calls) == calls


def test_a_prefix_joins_the_best_cluster_and_not_the_first_above_the_threshold():
    def same(new, old):
        return new // 10 == old // 10 if new < 20 else old < 6 or 10 <= old < 19

    resumed, _ = finished_by(21, Table(same), representatives=10, finish=20)
    assert resumed == list(range(10, 21))


def test_only_the_largest_cluster_is_finished_and_only_so_many_of_it():
    cluster = [1] * 5 + [2] + [0] * 30
    resumed, result = finished_by(36, Table(lambda a, b: cluster[a] == cluster[b]), finish=20)
    assert resumed == list(range(6, 26))
    assert (result.stop_reason, result.usage.traces_cancelled) == ("largest-cluster", 16)
    assert result.usage.generated_tokens == 36 * DEPTH + 20 * (10 - DEPTH)


def test_when_no_two_agree_some_are_finished_at_random():
    resumed, result = finished_by(8, lambda first, second: False, fallback=4)
    assert (len(resumed), result.stop_reason, result.answer) == (4, "fallback", str(resumed[0]))


def test_at_the_cap_no_cluster_is_founded_but_the_old_ones_still_grow():
    cluster = [0, 1, 2, 2, 2, 1]
    assert finished_by(6, Table(lambda a, b: cluster[a] == cluster[b]), clusters=2)[0] == [1, 5]


def test_the_judge_reads_running_text_up_to_the_kth_reasoning_word():
    read = []
    strategy = DeepPrune(2, lambda a, b: read.append(a) or True, words=2, markers=("wait", "thus"))
    solve(
        ScriptedEngine([["a ", "Wait ", "b ", "thus", "ly ", "thus", " ", "c wait d"]] * 2),
        strategy,
    )
    assert read == ["a Wait b thusly thus "]


def test_at_the_papers_scale_the_defaults_are_the_papers():
    judge = Table(lambda new, old: True)
    engine = ScriptedEngine(lambda ask: says(1, 2 if ask.length else 600))
    result = solve(engine, DeepPrune(512, judge), length_scale=32_768)
    assert {ask.request.max_tokens for ask in engine.traces[:512]} == {500}
    assert (len(judge.calls), result.usage.traces_cancelled) == (5065, 512 - 20)


def test_the_probe_judge_halts_at_a_fifth_and_clusters_equivalent_answers():
    probes = [None, None, None, 3, "1/2", "0.5", "\\frac12", 3]
    engine = ScriptedEngine([says(9, 40)] * 8, probe=lambda ask: probes[ask.index])
    result = solve(engine, "deepprune", n=8, max_tokens=100)
    assert [(ask.index, ask.length) for ask in engine.traces[8:]] == [(4, 20), (5, 20), (6, 20)]
    assert (result.answer, result.usage.generated_tokens) == ("9", 8 * 20 + 8 + 3 * 20)


def test_a_trace_that_ended_early_is_judged_by_its_answer_and_preferred():
    engine = ScriptedEngine([says(1, 40), says(2, 40), says(2, 3)], probe=lambda ask: 2)
    result = solve(engine, DeepPrune(3, depth=DEPTH, finish=1))
    assert (result.answer, len(engine.traces), len(engine.asks)) == ("2", 3, 5)


@pytest.mark.parametrize("judge", ["probe", "embedding"])
def test_live(live, judge):
    question = "A bus carries 21 passengers, and 9 get off. How many are left? Explain each step."
    options = {"judge": judge, "finish": 2, "fallback": 2, "depth": 12}
    [result] = live.solve([question], "deepprune", n=6, options=options, max_tokens=40, seed=0)
    assert (result.error, result.usage.traces_started) == (None, 6)
    assert result.usage.traces_cancelled >= 3
    assert result.usage.sequential_tokens > 12
    assert (result.usage.verifier_tokens > 0) == (judge == "embedding")


def test_prefixes_without_an_answer_do_not_use_up_the_clusters():
    engine = ScriptedEngine([says(9, 40)] * 16, probe=lambda ask: 7 if ask.index >= 8 else None)
    assert solve(engine, DeepPrune(depth=DEPTH)).stop_reason == "largest-cluster"
