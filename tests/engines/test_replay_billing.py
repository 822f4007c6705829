"""Under replay, user code is shown no token that is not billed, and none ahead of its time."""

import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.recorded import replay, sample
from tests.scripted import as_strategy

LONG = [sample("1", 20_000)] * 4


def usage_of(samples, body):
    result = replay(samples, as_strategy(body)).result
    assert result.error is None, result.error
    return result.usage


def spy(seen, fires_at=None):
    """A closure, which is not copied for each trace as an object would be."""

    def condition(token):
        seen.append(token.id)  # under replay, its position
        return token.id + 1 == fires_at

    return condition


def test_halt_sees_only_what_is_billed():
    async def body(ctx):
        await ctx.wait(ctx.start(4, halt=spy(seen)), until=500)

    seen = []
    assert usage_of(LONG, body).generated_tokens == len(seen) == 2000
    assert seen == sorted(seen)


def test_until_sees_only_what_is_billed():
    async def body(ctx):
        assert await ctx.first(ctx.start(4), until=spy(seen), within=500) is None

    seen = []
    assert usage_of(LONG, body).generated_tokens == len(seen) == 2000


def test_a_condition_still_fires_on_its_own_token():
    async def body(ctx):
        halted, woken = ctx.start(halt=spy([], 700)), ctx.start()
        await ctx.wait(woken, until=spy([], 300))
        assert (ctx.now, halted[0].status, halted[0].length) == (300, "running", 300)
        await ctx.wait(halted)
        assert (ctx.now, halted[0].status, woken[0].status) == (700, "halted", "running")

    assert usage_of(LONG, body).generated_tokens == 1400


@pytest.mark.parametrize("grades", [False, True])
def test_a_cancelled_branch_sees_only_what_is_billed(grades):
    async def reading(ctx):
        [trace] = ctx.start()
        while not trace.finished:
            await ctx.wait([trace], until=trace.length + 100)
            seen.append(trace.length)

    async def body(ctx):
        branch = ctx.branch(reading)
        if grades:  # in another process, so that the branch has all the time it could want
            await ctx.same("\\sqrt{8}", "2\\sqrt{2}")
        await ctx.wait(ctx.start(), until=550)
        ctx.cancel([branch])

    seen = []
    assert (usage_of(LONG, body).generated_tokens, max(seen)) == (1100, 500)


def test_a_branch_that_runs_on_while_the_strategy_awaits_it_otherwise_is_billed():
    async def reading(ctx, told):
        await told.put((await ctx.wait(ctx.start(), until=9000))[0].length)
        await asyncio.Event().wait()

    async def body(ctx):
        branch = ctx.branch(reading, told := asyncio.Queue())
        assert await told.get() == 9000
        ctx.cancel([branch])

    assert usage_of(LONG, body).generated_tokens == 9000


def test_a_trace_that_is_resumed_under_anothers_condition_keeps_its_pace():
    async def watching(ctx, halted):
        await ctx.wait([halted, *ctx.start(limit=30)], until=spy(seen))

    async def body(ctx):
        halted = await ctx.wait(ctx.start(limit=10))
        ctx.branch(watching, *halted)
        await ctx.wait(ctx.start(), until=5)
        await ctx.first(ctx.resume(halted), within=40)

    seen = []
    assert usage_of(LONG, body).generated_tokens == 50 + 30 + 45
    assert max(seen) < 50


@given(st.lists(st.integers(1, 60), min_size=3, max_size=3), st.integers(1, 70), st.integers(1, 70))
def test_conditions_in_racing_branches_see_exactly_the_bill(lengths, fires_at, patience):
    async def copy(ctx):
        traces = ctx.start(halt=spy(seen, fires_at))
        await ctx.first(traces, within=patience)

    async def body(ctx):
        async for _ in ctx.as_joined([ctx.branch(copy) for _ in lengths]):
            break

    seen, first = [], min(*lengths, fires_at, patience)
    usage = usage_of([sample("1", length) for length in lengths], body)
    assert (usage.sequential_tokens, usage.generated_tokens) == (first, 3 * first)
    assert len(seen) == 3 * first
