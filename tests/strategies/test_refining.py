"""The methods in which traces read other traces: rsa, debate, a2r and mixture-of-agents."""

import re

import pytest

import ptts
from ptts.core.errors import ModelError
from tests.scripted import ScriptedEngine, says, solve


def signed(answer=1, length=4):
    """Each trace begins with its own name, so that a prompt shows whom it quotes."""
    return lambda ask: f"<{ask.index}>" + says(answer, length)


def quoted(ask):
    return [int(index) for index in re.findall(r"<(\d+)>", ask.question)]


def test_rsa_makes_160_requests_each_on_four_members_of_the_generation_before():
    engine = ScriptedEngine(lambda ask: signed(length=3 + ask.index * 7 % 5)(ask))
    solve(engine, "rsa")
    ages = {}
    for ask in engine.asks:
        parents = quoted(ask)
        assert len(set(parents)) == len(parents) in (0, 4)
        [ages[ask.index]] = {ages[parent] + 1 for parent in parents} or {0}
    assert sorted(ages.values()) == [age for age in range(10) for _ in range(16)]


def test_an_rsa_child_starts_as_soon_as_its_own_parents_end():
    engine = ScriptedEngine(lambda ask: signed(length=50 if ask.index == 0 else 4)(ask))
    solve(engine, "rsa", n=8, options={"k": 1, "generations": 3})
    slow = next(at for at, ask in enumerate(engine.asks) if quoted(ask) == [0])
    grandchildren = [at for at, ask in enumerate(engine.asks) if quoted(ask) >= [8]]
    assert grandchildren[0] < slow


def test_rsa_subsets_do_not_depend_on_who_is_right():
    runs = [ScriptedEngine(signed(answer)) for answer in (1, 2)]
    for engine in runs:
        solve(engine, "rsa", {"problem": "Q", "answer": "1"}, n=4, options={"k": 2})
    assert list(map(quoted, runs[0].asks)) == list(map(quoted, runs[1].asks))


def test_rsa_votes_in_the_last_generation_or_grows_one_member_alone():
    script = lambda ask: says([9, 9, 9, 9, 1, 1, 2, 3][ask.index])  # noqa: E731
    result = solve(ScriptedEngine(script), "rsa", n=4, options={"generations": 2})
    assert (result.answer, result.confidence) == ("1", 0.5)
    options = {"generations": 2, "k": 2, "pick": "random"}
    assert solve(ScriptedEngine(script), "rsa", n=4, options=options).usage.traces_started == 3


def test_rsa_refuses_more_parents_than_there_are():
    with pytest.raises(ptts.PttsError, match="k is 5"):
        solve(ScriptedEngine([]), "rsa", n=4, options={"k": 5})


@pytest.mark.parametrize(
    ("topology", "heard"), [("ring", [0, 3, 1]), ("star", [0, 1, 2, 3]), ("full", [0, 1, 2, 3])]
)
def test_a_debater_hears_only_its_neighbours(topology, heard):
    engine = ScriptedEngine(signed())
    solve(engine, "debate", options={"topology": topology})
    second_round = {quoted(ask)[0]: quoted(ask) for ask in engine.asks[4:8]}
    assert (len(engine.asks), second_round[0]) == (12, heard)
    assert len(second_round[2]) == {"ring": 3, "star": 2, "full": 4}[topology]


def test_the_last_round_of_a_debate_decides():
    script = lambda ask: says(5 if ask.index < 9 else 7)  # noqa: E731
    assert solve(ScriptedEngine(script), "debate").answer == "7"


def test_a2r_hides_the_thinking_and_the_synthesizer_has_the_last_word():
    explorers = ScriptedEngine([f"<think> secret </think> open{says(a)}" for a in (5, 5, 5, 7)])
    synthesizer = ScriptedEngine(lambda ask: says(9))
    result = solve(explorers, "a2r", roles={"synthesizer": {"engine": synthesizer}})
    [ask] = synthesizer.asks
    assert (result.answer, len(explorers.asks), result.notes) == ("9", 4, ())
    assert (ask.question.count("open"), ask.question.count("secret")) == (4, 0)
    assert result.usage.generated_tokens == explorers.generated + synthesizer.generated


def test_a_role_that_is_left_out_is_played_by_the_main_model_and_the_result_says_so():
    engine = ScriptedEngine(signed())
    assert solve(engine, "a2r").notes == ("the main model played the role of synthesizer",)
    assert len(engine.asks) == 5


@pytest.mark.parametrize(("layers", "calls"), [(2, 7), (3, 13)])
def test_each_layer_of_agents_reads_all_of_the_layer_before_and_no_other(layers, calls):
    engine = ScriptedEngine(signed())
    solve(engine, "mixture-of-agents", options={"layers": layers})
    expected = [[]] * 6 + [list(range(6))] * 6 * (layers - 2) + [list(range(calls - 7, calls - 1))]
    assert list(map(quoted, engine.asks)) == expected
    assert all(ask.question.endswith("Q") for ask in engine.asks)


def test_proposers_take_turns_and_one_that_fails_is_left_out():
    def down(ask):
        raise ModelError("no route")

    main, good = ScriptedEngine(signed(3)), ScriptedEngine(signed())
    roles = {"proposer": [{"engine": good}, {"engine": ScriptedEngine(down)}]}
    result = solve(main, "mixture-of-agents", roles=roles)
    assert (result.answer, quoted(main.asks[0])) == ("3", [0, 2, 4])
    assert "a proposer was left out: no route" in result.notes


@pytest.mark.parametrize(
    ("strategy", "options", "traces"),
    [
        ("rsa", {"generations": 2}, 4),
        ("debate", {"rounds": 2}, 4),
        ("a2r", {}, 3),
        ("mixture-of-agents", {}, 3),
    ],
)
def test_live(on_vllm, strategy, options, traces):
    [result] = on_vllm.solve(["What is 7 + 5?"], strategy, n=2, options=options, max_tokens=8)
    assert (result.error, result.usage.traces_started) == (None, traces)
    assert 2 < result.usage.sequential_tokens <= 16
