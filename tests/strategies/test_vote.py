from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.scripted import ScriptedEngine, says, solve


def vote(answers, lengths=None, **engine_options):
    script = list(map(says, answers, lengths or [5] * len(answers)))
    return solve(ScriptedEngine(script, **engine_options), "vote", n=len(answers))


@pytest.mark.parametrize("lengths", [[3, 4, 5, 6], [9, 3, 3, 9]])
def test_a_tie_goes_to_the_earliest_sample_whichever_finishes_first(lengths):
    assert vote([7, 3, 3, 7], lengths).answer == "7"


def test_no_answer_casts_no_vote():
    result = vote([None, None, None, 5, 5])
    assert (result.answer, result.confidence) == ("5", 0.4)


def test_without_any_answer_there_is_still_a_text():
    result = vote([None, None])
    assert (result.answer, result.text, result.confidence) == (None, says(None), 0)


def test_equivalent_answers_vote_together():
    assert vote([3, 3, "0.5", "\\frac12", "1/2"]).answer == "0.5"
    assert vote([3, "\\sqrt{8}", "2\\sqrt{2}"]).answer == "\\sqrt{8}"


def test_the_baseline_finishes_every_trace_however_clear_the_lead():
    usage = vote([1] * 9, [3] * 5 + [40] * 4).usage
    assert (usage.generated_tokens, usage.traces_cancelled) == (175, 0)


def test_single_is_one_trace_whatever_n_allows():
    result = solve(ScriptedEngine([says(4)]), "single", n=8)
    assert (result.answer, result.usage.traces_started) == ("4", 1)


@given(
    st.lists(st.tuples(st.none() | st.integers(0, 3), st.integers(2, 9)), min_size=1, max_size=12),
    st.integers(0, 99),
)
def test_the_winner_is_the_first_of_the_most_common_answers(samples, jitter):
    answers, lengths = zip(*samples, strict=True)
    counts = Counter(str(answer) for answer in answers if answer is not None)
    assert vote(answers, lengths, jitter=jitter).answer == max(counts, key=counts.get, default=None)


def test_live(live):
    question = {"problem": "A spider has 8 legs. How many legs does a spider have?", "answer": "8"}
    [many] = live.solve([question], "vote", n=12, max_tokens=32, temperature=0.5, seed=0)
    [one] = live.solve([question], "single", max_tokens=4)
    assert (many.correct, many.usage.traces_started, one.usage.generated_tokens) == (True, 12, 4)
