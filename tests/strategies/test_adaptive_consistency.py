import pytest

from ptts.strategies.adaptive_consistency import lead_confidence
from tests.scripted import ScriptedEngine, says, solve


def adaptive(answers, lengths=None, jitter=None, **options):
    script = list(map(says, answers, lengths or [5] * len(answers)))
    engine = ScriptedEngine(script, jitter=jitter)
    return solve(engine, "adaptive-consistency", n=len(answers), options=options)


@pytest.mark.parametrize(
    ("votes", "confidence"),
    [
        ((0, 0), 0.5),
        ((3, 0), 0.9375),
        ((4, 0), 0.96875),
        ((5, 1), 0.9375),
        ((7, 2), 0.9453),
        ((6, 1), 0.9648),
        ((9, 3), 0.9539),
        ((700, 700), 0.5),
    ],
)
def test_the_beta_rule(votes, confidence):
    assert lead_confidence(*votes) == pytest.approx(confidence, abs=1e-4)


@pytest.mark.parametrize(
    ("answers", "drawn"),
    [("1111", 4), ("2111111", 7), ("222111111111", 12), ("234111111", 9)],
    ids=["4-0", "6-1", "9-3", "only the runner-up matters"],
)
def test_it_stops_at_the_first_clear_lead(answers, drawn):
    result = adaptive([*answers, *"5555"])
    assert (result.answer, result.stop_reason) == ("1", "consensus")
    assert (result.usage.traces_started, result.usage.sequential_tokens) == (drawn, 5 * drawn)


def test_traces_without_an_answer_do_not_agree():
    result = adaptive([None] * 5 + [3])
    assert (result.answer, result.stop_reason) == ("3", "budget")


@pytest.mark.parametrize("jitter", [None, 1])
def test_a_wider_field_is_refilled_and_what_still_runs_is_cancelled(jitter):
    usage = adaptive([9, 1, 1, 1, 1, 1], [200, 5, 5, 5, 5, 5], jitter, width=2).usage
    assert (usage.traces_started, usage.traces_cancelled, usage.sequential_tokens) == (5, 1, 20)


def test_live(live):
    [result] = live.solve(["What is 2 + 2?"], "adaptive-consistency", n=5, max_tokens=12, seed=0)
    assert result.error is None
    assert 4 <= result.usage.traces_started <= 5
    assert result.usage.sequential_tokens == result.usage.generated_tokens
