from math import log

import pytest

from ptts.strategies.dts import spread
from tests.scripted import ScriptedEngine, says, solve

PEAKED = [0.8] + [0.01] * 20
BROAD = [0.5] + [0.005] * 100


@pytest.mark.parametrize(
    ("probabilities", "temperature", "expected"),
    [
        ([0.5, 0.5], 1, (0.69, 0)),
        (PEAKED, 1, (1.10, 3.07)),
        (BROAD, 1, (3.00, 5.30)),
        (PEAKED, 0.6, (0.11, 0.70)),
        (BROAD, 0.6, (0.39, 2.50)),
    ],
)
def test_entropy_and_varentropy(probabilities, temperature, expected):
    assert spread(list(map(log, probabilities)), temperature) == pytest.approx(expected, abs=0.01)


def top(probabilities, at):
    """The token `at` competes with " b", " c" and others; any other token is certain."""
    names = [at, " b", " c", *(f" w{i}" for i in range(100))]
    contested = dict(zip(names, map(log, probabilities), strict=False))
    return lambda text: contested if text == at else {text: 0.0}


@pytest.mark.parametrize(
    ("probabilities", "scale", "traces"),
    [(PEAKED, 1, 4), (BROAD, 1, 1), (PEAKED, 0.6, 1), (BROAD, 0.6, 4)],
)
def test_it_branches_on_low_entropy_with_high_varentropy(probabilities, scale, traces):
    script = lambda ask: says(1) if ask.length else " x a" + says(1)  # noqa: E731
    engine = ScriptedEngine(script, top=top(probabilities, " a"), max_logprobs=101)
    solve(engine, "dts", options={"scale": scale, "k": 101})
    assert [ask.so_far for ask in engine.asks] == ["", " x a", " x b", " x c"][:traces]


@pytest.mark.parametrize(("n", "splits"), [(49, 24), (13, 6), (2, 0)])
def test_branching_ends_for_good_at_the_cap(n, splits):
    def script(ask):  # branches end one after another, which makes room again
        return " a" * max(8 + sum(ask.place) - ask.length, 0) + " \\boxed{1}"

    engine = ScriptedEngine(script, top=top(PEAKED, " a"), max_logprobs=21)
    result = solve(engine, "dts", n=n, options={"scale": 1, "k": 21, "votes": 99})
    assert result.usage.traces_started == 1 + 3 * splits


def finishers(*ends, jitter=None):
    def script(ask):
        if not ask.length:
            return " a"
        length, answer = ends[ask.place[1]]
        return says(answer, length - 1)

    return ScriptedEngine(script, top=top(PEAKED, " a"), max_logprobs=21, jitter=jitter)


@pytest.mark.parametrize("jitter", [None, 1])
@pytest.mark.parametrize(
    ("options", "answer", "depth"),
    [({"form": "greedy"}, "2", 100), ({"votes": 3}, "1", 130), ({"votes": 2}, "2", 120)],
)
def test_the_shortest_branches_decide_and_a_tie_goes_to_the_first_to_end(
    options, answer, depth, jitter
):
    engine = finishers((900, 2), (120, 1), (130, 1), (100, 2), (950, 2), jitter=jitter)
    result = solve(engine, "dts", options={"scale": 1, "k": 21, "children": 5, **options})
    assert (result.answer, result.usage.sequential_tokens) == (answer, depth)


def test_a_branch_that_is_given_the_end_token_has_ended():
    rivals = {" a": log(0.8), "": log(0.02), **{f" w{i}": log(0.01) for i in range(18)}}
    script = lambda ask: says(7, 9) if ask.length else " \\boxed{4} a"  # noqa: E731
    engine = ScriptedEngine(script, top=lambda text: rivals if text == " a" else {text: 0.0})
    result = solve(engine, "dts", options={"scale": 1, "form": "greedy"})
    assert (result.answer, result.usage.sequential_tokens) == ("4", 2)


def test_live(live):
    options = {"varentropy": 0.5, "votes": 2}
    [result] = live.solve(["Tell a story."], "dts", n=5, options=options, max_tokens=12, seed=0)
    assert (result.error, result.usage.traces_started) == (None, 7)
