import pytest
from hypothesis import given
from hypothesis import strategies as st

import ptts
from ptts.eval.baseline import VoteCurve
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
def test_the_curve_is_what_each_smaller_vote_gives(replay, samples, seed):
    [problem] = as_problems([{"problem": "Q", "answer": "1/2", "samples": samples}])
    baseline = Baseline(plain_vote(len(samples)).plan, {0: 0}, 1, len(samples))
    [outcome] = replay._runner.stream(
        baseline.plan, [Job(0, problem)], seed=seed, grade_traces=True
    )
    baseline.add(baseline.entry(outcome, 0, drawn=False))
    curve, every = baseline.curve, baseline.completed
    for n in range(1, len(samples) + 1):
        [vote] = replay.solve([problem], "vote", n=n, seed=seed)
        assert curve.vote(n).scores(every).tolist() == [vote.correct]
        assert curve.vote(n).mean("generated_tokens", every) == vote.usage.generated_tokens
        assert curve.vote(n).mean("sequential_tokens", every) == vote.usage.sequential_tokens
    assert (outcome.result.answer, outcome.result.confidence) == (vote.answer, vote.confidence)


def test_a_cost_between_two_votes_mixes_them():
    curve = VoteCurve(3, problems=1, repeats=1)
    costs = {"generated_tokens": [10, 30, 70], "sequential_tokens": [10, 20, 40]}
    curve.add(0, 0, {"right": [0, 1, 0], "right_traces": 1, **costs})
    every = curve.completed
    assert [curve.size_costing(tokens, every) for tokens in (5, 40, 99)] == [1, 2.25, 3]
    assert curve.vote(2.25).scores(every).tolist() == [0.75]
    assert [curve.vote(2.25).mean(cost, every) for cost in costs] == [40, 25]
