from random import Random

import pytest

from ptts.core.errors import UsageError
from ptts.strategies.semantic_entropy import SemanticEntropy, entropy
from tests.scripted import ScriptedEngine, says, solve


def seat(rounds, engine_options=None, **options):
    """Each round is a sequence of answers."""
    n = len(rounds[0])

    def script(ask):
        number, index = divmod(ask.index, n)
        return f"<think> secret </think> round{'ABCDE'[number]}" + says(rounds[number][index], 2)

    engine = ScriptedEngine(script, **engine_options or {})
    result = solve(engine, SemanticEntropy(n, rounds=len(rounds), **options))
    return len(engine.asks) // n, result, engine


def test_the_three_estimators():
    assert entropy([[0, 0], [0], [0]], "discrete") == pytest.approx(1.0397, abs=1e-4)
    kinds = ["weighted", "discrete", "kuhn"]
    split = [entropy([[-0.1, -0.1], [-2.0]], kind) for kind in kinds]
    assert split == pytest.approx([0.2526, 0.6365, 0.7034], abs=1e-4)
    assert [entropy([[-0.1] * 4], kind) for kind in kinds] == pytest.approx(
        [0, 0, -1.2863], abs=1e-4
    )


@pytest.mark.parametrize(("threshold", "rounds"), [(0.563, 1), (0.562, 2)])
def test_the_fixed_stop_clusters_maths_by_equivalence(threshold, rounds):
    assert seat([["0.5", "1/2", "0.5", 3], "1111"], stop="fixed", threshold=threshold)[0] == rounds


def test_the_adaptive_stop_compares_with_the_first_round_and_not_the_last():
    rounds, result, _ = seat(["1122", "1234", "1123", "5556", "7777"])
    assert (rounds, result.answer, result.stop_reason) == (4, "5", "entropy")


def test_a_unanimous_first_round_ends_it_but_missing_answers_are_no_agreement():
    assert seat(["11", "22"])[1].stop_reason == "unanimous"
    assert seat([[None, None], "22"])[1].answer == "2"


def test_a_round_reads_all_replies_of_the_one_before_and_nothing_else():
    prompt = seat(["12", "34", "56"])[2].asks[-1].question
    assert [prompt.count(word) for word in ("roundB", "{3}", "{4}")] == [2, 1, 1]
    assert "roundA" not in prompt
    assert "secret" not in prompt


@pytest.mark.parametrize(("opens", "closes"), [("<think>", "</think>"), ("[THINK]", "[/THINK]")])
def test_weights_come_from_the_tokens_after_the_thinking(opens, closes):
    def script(ask):
        return f"{opens} " + ["sure ", "wild " * 20][ask.index % 2] + closes + says(ask.index, 2)

    engine = ScriptedEngine(script, top=lambda token: {token: -9 if "wild" in token else -1})
    solve(engine, SemanticEntropy(2, rounds=2, stop="fixed", threshold=0.69, estimator="weighted"))
    assert len(engine.asks) == 4


def test_free_text_is_clustered_by_the_judge():
    engine = ScriptedEngine(["It is Paris.", "Paris, of course."])
    strategy = SemanticEntropy(
        2, judge=lambda first, second: "Paris" in first and "Paris" in second
    )
    result = solve(engine, strategy, {"problem": "Q", "open_ended": True})
    assert result.stop_reason == "unanimous"


def test_the_fixed_stop_needs_a_threshold():
    with pytest.raises(UsageError, match="needs a threshold"):
        SemanticEntropy(stop="fixed")


def test_live(live):
    strategy = SemanticEntropy(2, rounds=2, estimator="kuhn")
    [result] = live.solve(["What is 2 + 2?"], strategy, max_tokens=16, seed=0)
    assert (result.error, result.usage.traces_started) == (None, 4)


def test_the_same_clusters_in_another_order_are_no_fall():
    assert seat(["122333", "112223", "111111"])[0] == 3


def test_rounds_that_were_paid_for_are_not_thrown_away():
    assert seat(["112", [None] * 3])[1].answer == "1"
    result = seat(["112", "333"], {"context_length": 30})[1]
    assert (result.answer, result.stop_reason) == ("1", "context")


def test_a_lasting_split_is_no_fall_in_entropy():
    random = Random(0)
    engine = ScriptedEngine(
        lambda ask: says(ask.index % 2), top=lambda text: {text: -random.random()}
    )
    result = solve(engine, "semantic-entropy")
    assert (result.stop_reason, result.usage.traces_started) == ("rounds", 32)


def test_at_its_defaults_it_stops_at_the_round_that_agrees_on_the_right_answer():
    rounds = ["1237", "1277", *["1123"] * 6]

    def outcome(strategy, **options):
        engine = ScriptedEngine(lambda ask: says("".join(rounds)[ask.index]))
        return solve(engine, strategy, **options)

    stopped = outcome("semantic-entropy")
    assert (stopped.answer, stopped.usage.traces_started) == ("7", 8)
    never = outcome("semantic-entropy", options={"stop": "fixed", "threshold": -1})
    assert (never.answer, never.usage.traces_started) == ("1", 32)
    assert outcome("vote", n=4).answer == "1"


@pytest.mark.parametrize("without", [set(), {"logprobs"}, {"logprobs", "forks"}])
@pytest.mark.parametrize(("said", "reason"), [("Yes", "unanimous"), ("No", "rounds")])
def test_essays_are_clustered_by_the_generator_with_no_second_model(without, said, reason):
    engine = ScriptedEngine(
        lambda ask: said if "Yes or No" in ask.question else f"It is Paris, says {ask.index}."
    )
    engine.features -= without
    essay = {"problem": "Q", "open_ended": True}
    result = solve(engine, "semantic-entropy", essay, options={"rounds": 2})
    assert result.stop_reason == reason
