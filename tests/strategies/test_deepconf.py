from math import log

import pytest

from ptts import Needs
from ptts.strategies.deepconf import trace_score
from tests.recorded import replay, sample
from tests.scripted import ScriptedEngine, run, solve


def confidence_of(text):
    """The word "c7" has a confidence of 7, and any other token one of 50."""
    digits = text.removeprefix(" c")
    value = -float(digits) if digits.isdigit() else -50.0
    return {text: value, " other": value}


def trace(answer, *confidences):
    return "".join(f" c{each}" for each in confidences) + f" \\boxed{{{answer}}}"


def deepconf(*script, jitter=None, **options):
    engine = ScriptedEngine(script, top=confidence_of, jitter=jitter)
    return solve(engine, "deepconf", n=len(script), options={"k": 2, "window": 1} | options)


def test_a_peaked_distribution_is_confident():
    tops = {" peaked": (0.9, 0.1), " flat": (0.5, 0.5), "": (0.5, 0.5)}
    seen = []

    async def body(ctx):
        [done] = await ctx.wait(ctx.start())
        seen.extend(token.confidence for token in done.tokens()[:2])

    def top(text):
        return dict(zip([text, " other"], map(log, tops[text]), strict=True))

    run(ScriptedEngine([" peaked flat"], top=top), body, Needs(logprobs=2))
    assert seen == pytest.approx([1.204, 0.693], abs=1e-3)


@pytest.mark.parametrize(
    ("kind", "score"), [("lowest", 1.5), ("bottom-tenth", 2), ("tail", 20.5), ("mean", 11)]
)
def test_the_scores_of_a_trace(kind, score):
    assert trace_score(range(1, 22), 2, kind) == score
    assert trace_score([1, 5], 3, kind) == 3


@pytest.mark.parametrize(("keep", "cut", "kept"), [(10, 14, 15), (90, 2, 3)])
def test_the_bar_is_a_percentile_of_the_warm_up(keep, cut, kept):
    warmup = [trace(score, score) for score in range(1, 17)]
    later = [trace(1, cut), trace(1, kept)]
    for last, cancelled in zip(later, (1, 0), strict=True):
        assert deepconf(*warmup, last, warmup=16, keep=keep).usage.traces_cancelled == cancelled


@pytest.mark.parametrize("jitter", [None, 1])
@pytest.mark.parametrize(
    ("confidences", "tokens"), [((1, 1, 20), 5), ((9, 1, 1), 3), ((5, 5, 5), 5)]
)
def test_only_a_full_window_below_the_bar_cuts_a_trace(confidences, tokens, jitter):
    warmup = trace(1, 5, 5, 5), trace(2, 5, 5, 5)
    result = deepconf(*warmup, trace(2, *confidences), warmup=2, window=3, jitter=jitter)
    assert result.usage.sequential_tokens == 5 + tokens
    assert result.answer == ("2" if tokens == 5 else "1")


def test_votes_are_weighted_by_confidence():
    result = deepconf(trace(1, 3), trace(1, 3), trace(2, 7), mode="offline", keep=100)
    assert (result.answer, result.confidence) == ("2", pytest.approx(7 / 13))


def test_offline_only_the_most_confident_vote():
    script = [trace(1, 6)] * 3 + [trace(2, 7)]
    answers = [deepconf(*script, mode="offline", keep=keep).answer for keep in (90, 10)]
    assert answers == ["1", "2"]


def test_a_warm_up_that_agrees_is_enough():
    result = deepconf(*[trace(1, 5)] * 16)
    assert (result.stop_reason, result.usage.traces_started) == ("consensus", 4)


def test_it_stops_once_the_leader_has_its_share_of_the_weight():
    script = [trace(2, 3), *[trace(1, 30)] * 9]
    result = deepconf(*script, warmup=2, width=1, keep=100)
    assert (result.stop_reason, result.usage.traces_started) == ("consensus", 3)


def test_if_no_confident_trace_answers_the_others_vote():
    result = deepconf(" sure unsure", trace(4, 1), mode="offline", keep=10)
    assert (result.answer, result.stop_reason) == ("4", "fallback")


def test_it_replays_on_recorded_confidences():
    samples = [sample(a, 3, confidences=[c] * 3) for a, c in [("1", 3.0), ("1", 3.0), ("2", 7.0)]]
    assert replay(samples, "deepconf", options={"keep": 100}).result.answer == "2"


@pytest.mark.parametrize("mode", ["online", "offline"])
def test_live(live, mode):
    options = {"mode": mode, "warmup": 2, "window": 4, "consensus": 2}
    [result] = live.solve(["What is 2 + 2?"], "deepconf", n=4, options=options, max_tokens=32)
    assert (result.error, result.usage.traces_started) == (None, 4)
    assert result.text


def test_one_trace_above_a_strict_bar_is_no_consensus():
    script = [trace(1, 9), trace(2, 1), trace(1, 9), trace(3, 1)]
    result = deepconf(*script, warmup=2, width=1, keep=10)
    assert (result.stop_reason, result.usage.traces_started) == ("consensus", 3)
