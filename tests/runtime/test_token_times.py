"""`TokenTimes` against a list that has the time of every token."""

from hypothesis import given, settings
from hypothesis import strategies as st

from ptts.runtime.token_times import TokenTimes

SMALL = st.integers(0, 4)
STEPS = st.tuples(st.sampled_from(["start", "insert", "add_pass"]), SMALL, SMALL, st.integers(1, 4))


@settings(derandomize=True, max_examples=150, deadline=None)
@given(SMALL, SMALL, st.lists(STEPS, max_size=6))
def test_lengths_and_times_agree_with_a_list_of_tokens(time, inherited, steps):
    times = TokenTimes()
    times.start(time, inherited)
    tokens = [(0, False)] * inherited  # from when each is shown, and whether it was sampled
    waited_at = set()
    for kind, wait, count, decoded in steps:
        time, before = time + wait, len(tokens)
        if kind == "start" or not count:
            waited_at.add(before)
        if kind == "start":
            times.start(time, before)
        elif kind == "insert":
            times.insert(time, before, before + count)
            tokens += [(time + 1, False)] * count
        else:
            times.add_pass(time := time + 1, before, before + count)
            tokens += [(time, True)] * count
        tokens += [(time + 1 + k, True) for k in range(decoded)]
        time += decoded
    assert times.frontier(len(tokens)) == time
    for now in range(time + 2):
        shown = [sampled for at, sampled in tokens if at <= now]
        assert min(times.length_at(now), len(tokens)) == len(shown)
        assert times.sampled_by(now, len(tokens)) == sum(shown)
    for length, (at, sampled) in enumerate(tokens, 1):
        assert not sampled or length in waited_at or times.time_of(length) == at


def test_a_wait_parts_the_spans_and_a_pass_does_not():
    times = TokenTimes()
    times.start(0, 0)
    times.insert(15, 5, 25)
    times.add_pass(17, 26, 30)
    assert times.spans(15, 5) == [(0, 5)]
    assert times.spans(18, 31) == [(0, 5), (15, 18)]
    times.cut(15)
    assert times.spans(18, 5) == [(0, 5)]
