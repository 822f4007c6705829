"""The server engine over a network that cuts, stalls and throttles."""

import time
from itertools import count
from random import Random
from threading import Lock

import pytest

import ptts
from tests.scripted import as_strategy
from tests.served import GOOD, chunk, eventually, one, served

BROKEN = [chunk("Surely"), chunk(" \\boxed{9}"), chunk(" and")]
LOST = "the server failed on some traces, which cast no vote"


def cutting(share):
    return lambda body: BROKEN if Random(body["seed"]).random() < share else GOOD


def test_a_broken_chat_is_sampled_afresh_and_stays_on_the_bill():
    with served(BROKEN, GOOD) as (server, solver):
        result = one(solver)
    assert (result.text, result.notes) == ("It is \\boxed{4}", ())
    assert (result.usage.generated_tokens, result.usage.traces_started) == (3 + 3, 1)
    assert len({body["seed"] for *_, body in server.requests}) == 2


@pytest.mark.parametrize("strategy", ["vote", "race"])
def test_cut_streams_fail_no_problem(strategy):
    with served(cutting(0.25), arguments={"retries": 8}) as (server, solver):
        results = solver.solve(["Q"] * 4, strategy, n=16, seed=0)
    assert {(r.text, r.error, r.notes) for r in results} == {("It is \\boxed{4}", None, ())}
    assert any(cutting(0.25)(body) is BROKEN for *_, body in server.requests)


def test_the_others_vote_when_a_trace_is_lost():
    with served(BROKEN, BROKEN, GOOD, arguments={"retries": 0}) as (_, solver):
        [result] = solver.solve(["Q"], "vote", n=3)
    assert (result.answer, result.error, result.notes) == ("4", None, (LOST,))
    assert (result.stop_reason, result.confidence) == ("finished", pytest.approx(1 / 3))


@pytest.mark.parametrize("strategy", ["vote", "race"])
def test_losing_every_trace_is_the_problems_error(strategy):
    with served(BROKEN, arguments={"retries": 1}) as (server, solver):
        [result] = solver.solve(["Q"], strategy, n=3)
    assert (result.answer, len(server.requests), result.usage.generated_tokens) == (None, 6, 18)
    assert "broke off a chat" in result.error


def test_a_run_that_needs_every_trace_loses_none_quietly():
    async def body(ctx):
        await ctx.wait(ctx.start(2))

    with served(BROKEN, GOOD, arguments={"retries": 0}) as (_, solver):
        [result] = solver.solve(["Q"], as_strategy(body, ptts.Needs(every_trace=True)))
    assert "broke off a chat" in result.error


@pytest.mark.parametrize("look", ["text", "tokens", "condition", None])
def test_no_other_sample_replaces_one_that_the_strategy_has_read(look):
    def breaking(_):
        yield from BROKEN
        eventually(lambda: seen)

    async def body(ctx):
        [trace] = await ctx.wait(ctx.start(), until="Surely" if look == "condition" else 2)
        seen.append(trace.text if look == "text" else trace.tokens() if look == "tokens" else 0)
        await ctx.wait([trace])
        seen.append((trace.lost, trace.text, trace.answer))

    seen = []
    with served(breaking, GOOD) as (_, solver):
        solver.solve(["Q"], as_strategy(body))
    kept = (True, "Surely \\boxed{9} and", None)
    assert seen[1] == (kept if look else (False, "It is \\boxed{4}", "4"))


def test_a_halt_reads_the_fresh_sample_from_its_start():
    async def body(ctx):
        texts.extend(trace.text for trace in await ctx.wait(ctx.start(halt="andIt")))

    texts = []
    with served(BROKEN, GOOD) as (_, solver):
        solver.solve(["Q"], as_strategy(body))
    assert texts == ["It is \\boxed{4}"]


def test_a_closure_that_halts_never_reads_two_samples():
    async def body(ctx):
        await ctx.wait(ctx.start(halt=lambda token: seen.append(token.text)))

    seen = []
    with served(BROKEN, GOOD) as (_, solver):
        solver.solve(["Q"], as_strategy(body))
    assert "".join(seen) == "Surely \\boxed{9} and"


def repeating(event, first=()):
    def respond(_):
        yield from first
        while True:
            time.sleep(0.002)
            yield event

    return respond


def test_it_hangs_up_on_a_stream_that_runs_past_max_tokens():
    with served(repeating(chunk(" on"))) as (server, solver):
        result = one(solver, max_tokens=20)
        eventually(lambda: server.hang_ups == 1)
    assert (result.text, result.stop_reason, result.error) == (" on" * 20, "length", None)
    assert result.usage.generated_tokens == 21


@pytest.mark.parametrize("filler", [": keep-alive", chunk("")])
def test_only_tokens_hold_off_the_timeout(filler):
    with served(repeating(filler), arguments={"timeout": 0.4, "retries": 0}) as (server, solver):
        assert "no token within the timeout of 0.4 s" in one(solver).error
        eventually(lambda: server.hang_ups == 1)


def test_a_slow_reply_may_take_longer_than_the_timeout():
    def slow(_):
        for event in [*[chunk(" hm")] * 8, *GOOD]:
            time.sleep(0.06)
            yield event

    with served(slow, arguments={"timeout": 0.5, "retries": 0}) as (_, solver):
        assert one(solver).answer == "4"


def test_a_finished_reply_does_not_wait_for_the_server_to_close():
    with served(repeating(": keep-alive", first=GOOD), arguments={"timeout": 10**6}) as (_, solver):
        assert one(solver).answer == "4"


def test_a_429_is_waited_out_with_fewer_streams_and_then_with_more_again():
    lock, refusals, streams, peaks = Lock(), count(), [], []

    def stream():
        with lock:
            streams.append(None)
            peaks.append(len(streams))
        time.sleep(0.1)
        streams.pop()
        yield from GOOD

    def respond(_):
        if time.monotonic() < server.requests[0][0] + 1:
            next(refusals)
            return 429, {}, {"error": {"message": "slow down"}}
        return stream()

    with served(respond, arguments={"retries": 0, "backoff": 0.001}) as (server, solver):
        results = solver.solve(["Q"] * 2, "vote", n=16)
    assert {(r.answer, r.error, r.notes) for r in results} == {("4", None, ())}
    assert next(refusals) < 2 * 32 + 8  # the streams are halved after each pause
    assert max(peaks) >= 4


def test_a_429_that_lasts_is_an_error():
    refusal = 429, {}, {"error": "slow down"}
    with served(refusal, arguments={"rate_limit_wait": 0.2}) as (_, solver):
        [result] = solver.solve(["Q"], "vote", n=16)
    assert "slow down (for 0.2 s: see rate_limit_wait)" in result.error
