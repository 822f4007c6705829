import pytest

from tests.scripted import ScriptedEngine, says, solve


def early(answers, lengths=None, **options):
    script = list(map(says, answers, lengths or [5] * len(answers)))
    strategy = "early-stopping-consistency"
    return solve(ScriptedEngine(script), strategy, n=len(answers), options=options)


def test_a_unanimous_window_beats_the_majority_so_far():
    result = early("11112" + "11113" + "22222" + "11111", window=5)
    assert (result.answer, result.stop_reason) == ("2", "consensus")
    assert result.usage.traces_started == 15


def test_windows_do_not_slide_and_a_part_window_is_not_drawn():
    result = early("21111" + "11112" + "11", window=5)
    assert (result.answer, result.stop_reason, result.usage.traces_started) == ("1", "budget", 10)


def test_traces_without_an_answer_do_not_agree():
    assert early([None, None, 4, None, "0.5", "\\frac12"], window=2).answer == "0.5"


@pytest.mark.parametrize(("n", "window"), [(64, 8), (16, 8), (8, 4), (3, 2), (1, 1)])
def test_the_default_window(n, window):
    assert early("1" * n).usage.traces_started == window


def test_live(live):
    strategy = "early-stopping-consistency"
    [result] = live.solve(["What is 2 + 2?"], strategy, n=4, max_tokens=32, seed=0)
    assert result.error is None
    assert result.usage.traces_started in (2, 4)
