from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import ptts
from ptts.core.problem import Problem, Question
from ptts.eval.tuning import measure
from ptts.files.problems import read_problems
from ptts.solver.plan import make_plan
from ptts.solver.runner import Runner
from tests.scripted import ScriptedEngine, says, solve

STRAGGLER = (9, 900)


def race(*runners, n=16, scale=256, jitter=None, aggregator=None, **options):
    """Each runner is an answer and a length. The rest of the field are stragglers."""
    script = [says(*runner) for runner in [*runners, *[STRAGGLER] * n]]
    engine = ScriptedEngine(script, jitter=jitter)
    return solve(engine, "race", n=n, length_scale=scale, options=options, aggregator=aggregator)


@pytest.mark.parametrize(
    ("n", "care", "starters"), [(1, 1, 1), (4, 1, 4), (16, 1, 8), (64, 1, 16), (64, 4, 32)]
)
def test_where_all_agree_only_the_starters_run(n, care, starters):
    result = race(*[(1, 20)] * n, n=n, care=care)
    assert (result.answer, result.usage.traces_started) == ("1", starters)


def test_two_that_agree_late_are_enough():
    result = race((1, 120), (1, 130))
    assert (result.answer, result.stop_reason) == ("1", "consensus")
    assert (result.usage.sequential_tokens, result.usage.traces_cancelled) == (130, 6)


def test_two_that_agree_early_can_be_overturned():
    assert race((1, 5), (1, 6), *[(2, 40)] * 5).answer == "2"


@pytest.mark.parametrize(("scale", "care", "deadline"), [(250, 1, 45), (500, 1, 90), (250, 2, 90)])
def test_stragglers_are_cut_at_a_deadline_that_follows_scale_and_care(scale, care, deadline):
    assert race((1, 5), (1, 6), scale=scale, care=care).usage.sequential_tokens == deadline


def test_a_larger_n_waits_a_little_longer():
    assert race((1, 5), (1, 6), n=256, scale=250).usage.sequential_tokens == 90


def test_a_tie_goes_to_the_first_to_finish():
    assert race((1, 9), (2, 5), n=2).answer == "2"


def test_one_answer_alone_never_ends_the_race():
    assert race((1, 300)).answer == "9"


@pytest.mark.parametrize("dissent", [2, None])
def test_a_dissent_widens_the_field(dissent):
    assert race((1, 5), (dissent, 6), *[(1, 20)] * 5).usage.traces_started == 9


def test_a_narrow_field_goes_on_until_it_has_an_answer():
    assert race(*[(None, 5)] * 10, (1, 5), (1, 5), care=0.01).answer == "1"


def test_no_trace_starts_that_would_hardly_finish_before_the_deadline():
    early, late = (race((1, at), (1, at), (2, at + 1), scale=700) for at in (10, 200))
    assert (early.usage.traces_started, late.usage.traces_started) == (9, 8)


def test_four_answers_with_no_two_alike_set_a_deadline_and_three_do_not():
    four, three = (race(*[(answer, 200) for answer in range(count)]) for count in (4, 3))
    assert (four.stop_reason, four.usage.sequential_tokens) == ("gave-up", 200)
    assert three.usage.sequential_tokens == STRAGGLER[1]


def test_it_stops_when_nobody_can_catch_up_however_careful():
    assert race(*[(1, 5)] * 3, n=5, care=100).usage.sequential_tokens == 5


@pytest.mark.parametrize(
    ("answers", "n", "reason"),
    [
        ([1, 2, 1, 2, 1, 2, 1, 1], 9, "consensus"),
        ([1, 2, 3, 4, 5, 1], 16, "gave-up"),
        ([None, None, None, 1, 1], 16, "gave-up"),
        ([1, 2, 3, 4, 1, 1], 7, "finished"),
        ([1, 2, 3], 3, "finished"),
    ],
)
def test_consensus_takes_a_majority_and_a_decided_vote_is_not_given_up(answers, n, reason):
    assert race(*[(answer, 5) for answer in answers], n=n).stop_reason == reason


def test_confidence_grows_with_agreement_and_is_zero_without_an_answer():
    fields = [(None, None, None), (1, 2, 3), (1, 2, 1), (1, 1, 1)]
    said = [race(*[(answer, 5) for answer in field], n=3).confidence for field in fields]
    assert 0 == said[0] < said[1] < 0.5 < said[2] < said[3] < 1


def test_the_aggregator_of_the_run_has_the_last_word():
    class Second:
        async def choose(self, ctx, traces):
            return ptts.Choice.of(traces[1])

    result = race((1, 5), (2, 6), (1, 7), n=3, aggregator=Second())
    assert (result.answer, result.confidence < 0.5) == ("2", True)


def test_essays_all_finish():
    engine = ScriptedEngine(lambda ask: says(ask.index, 5 + 9 * ask.index))
    result = solve(engine, "race", Problem("0", Question("Write.", open_ended=True)), n=8)
    assert (result.usage.traces_started, result.usage.traces_cancelled) == (8, 0)


@given(
    st.lists(st.tuples(st.none() | st.integers(0, 3), st.integers(2, 30)), min_size=1, max_size=12),
    st.integers(0, 99),
    st.sampled_from([0.01, 0.25, 1, 4]),
)
def test_no_delay_changes_a_race_and_it_keeps_within_n(runners, jitter, care):
    settings = {"n": len(runners), "scale": 64, "care": care}
    steady, delayed = (race(*runners, jitter=each, **settings) for each in (None, jitter))
    assert replace(steady, usage=None) == replace(delayed, usage=None)
    assert steady.usage.sequential_tokens == delayed.usage.sequential_tokens
    assert steady.usage.traces_started == delayed.usage.traces_started <= len(runners)
    assert (steady.answer is None) == all(answer is None for answer, _ in runners)


def test_on_real_recordings_it_nears_a_vote_for_a_fraction_of_both_costs(data):
    paths = sorted((data / "recordings" / "answers").iterdir())
    problems = [problem for path in paths for problem in read_problems(path)]
    with Runner(engine="replay") as runner:
        ours, vote = (measure(runner, make_plan(s, n=64), problems, 5) for s in ("race", "vote"))
    assert ours.right.mean() > vote.right.mean() - 0.015
    assert ours.generated.sum() < 0.22 * vote.generated.sum()
    assert ours.sequential.sum() < 0.45 * vote.sequential.sum()


def test_live(live):
    question = "A spider has 8 legs. How many legs does a spider have?"
    [result] = live.solve([question], "race", n=8, max_tokens=64, seed=0)
    assert (result.error, result.answer is None) == (None, False)
    assert 6 <= result.usage.traces_started <= 8


def test_it_does_not_wait_for_its_deadline_once_no_trace_runs():
    assert race((1, 5), (1, 5), (2, 5), (2, 5), n=4).usage.sequential_tokens == 5
