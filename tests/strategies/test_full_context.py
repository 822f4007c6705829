"""One trace that fills the context must not cost the problem."""

import pytest

import ptts
from tests.scripted import ScriptedEngine, says, solve

QUOTING = ["a2r", "mixture-of-agents", "rsa", "debate", "semantic-entropy"]
OTHERS = ["atts", "group-think", "parallel-r1", "dpts", "beam-search", "deepprune"]
OTHERS += ["speculative-rejection", "parallel-probe"]


def one_runs_on(context):
    def script(ask):
        runs_on = ask.index == 0 or " on" in ask.so_far
        return " on" * context if runs_on else says(7, 6, word=f"w{ask.index}")

    engine = ScriptedEngine(script, probe=lambda ask: 7, context_length=context)
    engine.features |= {"shared-attention"}
    return engine


@pytest.mark.parametrize("strategy", QUOTING + OTHERS)
@pytest.mark.parametrize("limit", [{}, {"max_tokens": 1000}])
def test_the_problem_is_still_solved(strategy, limit):
    assert solve(one_runs_on(300), strategy, n=4, **limit).answer == "7"


@pytest.mark.parametrize("strategy", ["best-of-n", "speculative-rejection", "dpts"])
def test_the_generator_as_verifier_passes_over_it(strategy):
    result = solve(one_runs_on(300), strategy, n=4, verifier="self-judge", max_tokens=1000)
    assert result.answer == "7"


@pytest.mark.parametrize("strategy", QUOTING)
def test_only_the_long_quote_is_shortened_and_it_keeps_both_ends(strategy):
    def script(ask):
        return " first" + says(3, 230, word="long") if ask.index == 0 else says(7, 9, word="short")

    engine = ScriptedEngine(script, context_length=300)
    result = solve(engine, strategy, n=4)
    quoting = [ask for ask in engine.asks if "{3}" in ask.question]
    assert quoting
    for ask in quoting:
        assert "first long" in ask.question
        assert ask.question.count("[...]") == 1
        assert ask.request.max_tokens >= 100
    assert "the longest quotes of other traces were shortened to fit the context" in result.notes


@pytest.mark.parametrize("strategy", QUOTING)
def test_without_room_for_any_quote_there_is_still_an_answer(strategy):
    engine = ScriptedEngine(lambda ask: says(7 + (ask.index == 0), 12), context_length=40)
    assert solve(engine, strategy, n=4).answer == "7"


@pytest.mark.parametrize("small", ["draft", "target"])
@pytest.mark.parametrize("context", range(8, 14))
def test_an_atts_chain_may_outgrow_either_model(small, context):
    def script(ask):
        return says(7, 3) if ask.index else " on" * 50

    roles = {
        "draft": {"engine": ScriptedEngine(script)},
        "target": {"engine": ScriptedEngine(script)},
    }
    roles[small] = {"engine": ScriptedEngine(script, context_length=context)}
    options = {"chunk": 3, "calibration": "0.1"}
    result = solve(ScriptedEngine([]), "atts", n=2, options=options, roles=roles, max_tokens=40)
    assert result.answer == "7"


def test_thinkers_share_the_length_scale_and_leave_room_for_the_answer():
    def thinkers_tokens(context, **arguments):
        engine = one_runs_on(context)
        solve(engine, "group-think", **arguments)
        return sum(ask.request.max_tokens for ask in engine.asks[:4])

    assert thinkers_tokens(2000, length_scale=100) == 100
    assert thinkers_tokens(300) < 150


def test_a_problem_that_is_itself_too_long_still_fails():
    with ptts.Solver(engine=one_runs_on(20)) as solver:
        [result] = solver.solve(["why " * 30], "a2r")
    assert "leaves no room" in result.error


@pytest.mark.parametrize("strategy", ["a2r", "mixture-of-agents"])
def test_if_the_last_trace_runs_on_those_that_it_read_vote(strategy):
    engine = ScriptedEngine([says(1), says(7), says(7), " on" * 300], context_length=300)
    result = solve(engine, strategy, n=3)
    assert (result.answer, result.stop_reason) == ("7", "fallback")
