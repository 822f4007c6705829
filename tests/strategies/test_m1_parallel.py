import pytest

import ptts
from tests.recorded import replay, sample
from tests.scripted import ScriptedEngine, says, solve


@pytest.mark.parametrize("jitter", [None, 1, 2])
def test_the_first_to_end_wins_and_the_others_are_aborted(jitter):
    engine = ScriptedEngine([says(1, 500), says(2, 3), says(3, 900)], jitter=jitter, pause=0.001)
    result = solve(engine, "m1-parallel", n=3)
    usage = result.usage
    assert (result.answer, usage.sequential_tokens, usage.traces_cancelled) == ("2", 3, 2)
    assert usage.generated_tokens == engine.generated < 500


def test_a_copy_without_an_answer_does_not_win():
    script = [says(None, 3), says(4, 9), says(None, 5)]
    assert solve(ScriptedEngine(script), "m1-parallel", n=3).answer == "4"
    assert solve(ScriptedEngine(script), "m1-parallel", n=1).text == says(None, 3)


def test_the_first_k_go_to_the_aggregator():
    engine = ScriptedEngine([says(1, 3), says(2, 4), says(2, 5), says(1, 30), says(1, 30)])
    result = solve(engine, "m1-parallel", n=5, options={"k": 3})
    assert (result.answer, result.usage.sequential_tokens) == ("2", 5)
    shortest = {"aggregator": "best-score", "verifier": lambda _, response: -len(response)}
    assert solve(engine, "m1-parallel", n=5, options={"k": 3}, **shortest).answer == "1"


def test_any_strategy_can_be_the_team():
    answers = {0: [1, 1, 2], 1: [5, 6, 6]}
    engine = ScriptedEngine(lambda ask: says(answers[ask.index][ask.place[1]], 9 - ask.index))
    assert solve(engine, "m1-parallel", n=2, options={"team": "vote", "team.n": 3}).answer == "6"


def test_replay_bills_the_losers_up_to_the_winners_end():
    samples = [{"tokens": tokens, "answer": str(tokens)} for tokens in (5, 3, 9)]
    with ptts.Solver(engine="replay") as solver:
        [result] = solver.solve([{"problem": "Q", "samples": samples}], "m1-parallel", n=3)
    usage = result.usage
    assert (result.answer, usage.generated_tokens, usage.traces_cancelled) == ("3", 9, 2)


def test_live(on_vllm):
    [result] = on_vllm.solve(["What is 2 + 2?"], "m1-parallel", n=8, max_tokens=64, seed=0)
    assert (result.error, result.usage.traces_started) == (None, 8)
    assert result.usage.traces_cancelled > 0


def test_traces_that_a_loser_would_have_started_later_are_not_counted():
    team = {"team": "adaptive-consistency", "team.n": 4}
    lengths = iter([5, 50, 5, 5, 5, 5, 5, 5])
    live = solve(ScriptedEngine(lambda _: says(1, next(lengths))), "m1-parallel", n=2, options=team)
    assert live.usage.traces_started == 5
    outcome = replay([sample("1", 2**at) for at in range(8)], "m1-parallel", n=2, options=team)
    usage = outcome.result.usage
    assert usage.traces_started == len(outcome.traces) < 8
    assert all(trace.length for trace in outcome.traces)
