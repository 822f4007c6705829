from collections import Counter
from itertools import combinations, permutations
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st

import ptts
from ptts.eval.baseline import Samples, VoteCurve, ballots_of
from ptts.eval.subsets import MOST_SAMPLES, longest, vote_accuracy
from ptts.eval.sweep import plain_vote
from ptts.eval.trial import Baseline
from ptts.files.problems import as_problems
from ptts.scheduler.dispatcher import Job

samples = st.fixed_dictionaries(
    {"tokens": st.integers(1, 50), "answer": st.sampled_from(["0.5", r"\frac12", "2", "3", None])}
)


@pytest.fixture(scope="module")
def replay():
    with ptts.Solver(engine="replay") as solver:
        yield solver


@given(st.lists(samples, min_size=1, max_size=7), st.integers(0, 9))
def test_the_first_k_are_what_each_smaller_vote_gives(replay, samples, seed):
    [problem] = as_problems([{"problem": "Q", "answer": "1/2", "samples": samples}])
    baseline = Baseline(plain_vote(len(samples)), {0: 0}, 1)
    [outcome] = replay._runner.stream(
        baseline.plan, [Job(0, problem)], seed=seed, grade_traces=True
    )
    baseline.add(baseline.entry(outcome, drawn=False, live=False) | {"wall_seconds": 0})
    curve, every = baseline.curve, baseline.completed
    for n in range(1, len(samples) + 1):
        [vote] = replay.solve([problem], "vote", n=n, seed=seed)
        assert curve.first(n).scores(every).tolist() == [vote.correct]
        assert curve.first(n).mean("generated_tokens", every) == vote.usage.generated_tokens
        assert curve.first(n).mean("sequential_tokens", every) == vote.usage.sequential_tokens
    assert (outcome.result.answer, outcome.result.confidence) == (vote.answer, vote.confidence)
    assert curve.vote(1).scores(every) == pytest.approx(curve.pass_at(1))


@given(
    st.lists(st.tuples(st.sampled_from([0, 1, 2, 3, None]), st.booleans()), min_size=1, max_size=6)
)
def test_the_average_is_that_over_every_subset_in_every_order(traces):
    def is_right(drawn):
        votes = Counter(answer for answer, _ in drawn if answer is not None)
        return bool(votes) and next(r for a, r in drawn if a == votes.most_common(1)[0][0])

    expected = [fmean(map(is_right, permutations(traces, k + 1))) for k in range(len(traces))]
    assert vote_accuracy(*zip(*traces, strict=True)) == pytest.approx(expected)


def test_the_longest_of_k_is_averaged_over_subsets():
    lengths = [5, 90, 20, 20, 7]
    expected = [fmean(map(max, combinations(lengths, k))) for k in range(1, 6)]
    assert longest(lengths) == pytest.approx(expected)


def test_a_vote_too_wide_for_floats_still_has_a_curve():
    width = MOST_SAMPLES + 200
    right = [int(at % 20 > 0) for at in range(width)]
    ones = [1] * width
    curve = VoteCurve(width, 1, 1)
    own = Samples(classes=right, right=right, tokens=ones, lengths=ones, counted=True)
    curve.add(0, 0, ballots_of(own))
    scores = [curve.vote(n).scores(curve.completed)[0] for n in (1, 2, MOST_SAMPLES // 2, width)]
    assert scores == pytest.approx([0.95, 0.95, 1, 1])


def test_a_cost_between_two_votes_mixes_them():
    curve = VoteCurve(3, problems=1, repeats=1)
    costs = {"generated_tokens": [10, 30, 70], "sequential_tokens": [10, 20, 40]}
    curve.add(0, 0, {"right": [0, 1, 0], "right_traces": 1, **costs})
    every = curve.completed
    assert [curve.size_costing(tokens, every) for tokens in (5, 40, 99)] == [1, 2.25, 3]
    assert curve.vote(2.25).scores(every).tolist() == [0.75]
    assert [curve.vote(2.25).mean(cost, every) for cost in costs] == [40, 25]
