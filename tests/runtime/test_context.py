"""Each thing a strategy can do, and what it is billed for it."""

import asyncio
from dataclasses import dataclass

import pytest

import ptts
from tests.scripted import END, ScriptedEngine, as_strategy, run, says, solve


def test_traces_arrive_by_length_then_index_and_are_seen_only_that_far():
    async def body(ctx):
        traces = ctx.start(4)
        seen = [
            (traces.index(trace), [other.length for other in traces])
            async for trace in ctx.as_finished(traces)
        ]
        assert seen == [(1, [4] * 4), (3, [4] * 4), (2, [6, 4, 6, 4]), (0, [9, 4, 6, 4])]

    result = run(ScriptedEngine([says(1, n) for n in (9, 4, 6, 4)], jitter=1), body)
    assert (result.usage.generated_tokens, result.usage.sequential_tokens) == (23, 9)


def test_a_trace_decoded_to_its_end_shows_nothing_past_the_clock():
    async def body(ctx):
        short, long = ctx.start(2)
        await ctx.wait([short])
        await asyncio.sleep(0.05)
        assert (long.status, long.answer, long.text) == ("running", None, " step" * 3)

    result = run(ScriptedEngine([says(1, 3), says(2, 8)]), body)
    assert result.usage.generated_tokens == 11
    assert (result.usage.sequential_tokens, result.usage.traces_cancelled) == (3, 1)


def test_waiting_for_a_length_leaves_the_trace_running():
    async def body(ctx):
        [trace] = await ctx.wait(ctx.start(), until=4)
        assert (trace.length, trace.status) == (4, "running")
        await ctx.wait([trace])
        assert trace.answer == "7"

    engine = ScriptedEngine([says(7, 10)])
    run(engine, body)
    assert len(engine.asks) == 1


def test_waiting_for_a_string_or_a_statistic():
    async def body(ctx):
        [trace] = await ctx.wait(ctx.start(), until="b c")
        assert trace.text == "a b c"
        await ctx.wait([trace], until=lambda token: token.logprob < -2)
        assert (trace.text, trace.logprobs[-1]) == ("a b c d rare", -5)

    engine = ScriptedEngine(["a b c d rare e"], top=lambda t: {t: -5 if t == " rare" else -1})
    run(engine, body, ptts.Needs(logprobs=0))


def test_each_trace_gets_its_own_copy_of_a_watch():
    class Third:
        count = 0

        def __call__(self, token):
            self.count += 1
            return self.count == 3

    async def body(ctx):
        assert [t.length for t in await ctx.wait(ctx.start(2, halt=Third()))] == [3, 3]

    assert run(ScriptedEngine([says(1, 9)] * 2), body).usage.generated_tokens == 6


def test_first_gives_up_after_so_many_tokens():
    async def body(ctx):
        traces = ctx.start(2)
        assert await ctx.first(traces, within=5) is None
        assert ctx.now == 5
        assert await ctx.first(traces, within=5) is traces[1]
        assert await ctx.first([]) is None

    run(ScriptedEngine([says(1, 20), says(1, 10)]), body)


def test_a_trace_added_later_finishes_by_the_time_it_started():
    async def body(ctx):
        traces, order = ctx.start(2), []
        async for trace in ctx.as_finished(traces):
            order.append((trace.answer, ctx.now))
            if len(traces) == 2:
                traces += ctx.start()
        assert order == [("0", 6), ("1", 8), ("2", 9)]

    run(ScriptedEngine([says(0, 6), says(1, 8), says(2, 3)]), body)


def test_resuming_resubmits_the_same_ids_under_a_new_seed():
    async def body(ctx):
        [trace] = await ctx.wait(ctx.start(limit=2))
        assert trace.status == "halted"
        await ctx.wait(ctx.resume([trace]))
        assert trace.text == "loop ends"

    engine = ScriptedEngine([["lo", "op", " ends"]])
    usage = run(engine, body).usage
    first, second = (ask.request for ask in engine.asks)
    assert list(second.prompt) == [*first.prompt, *engine.format.encode(["lo", "op"])]
    assert first.seed != second.seed
    assert (usage.traces_started, usage.traces_cancelled, usage.generated_tokens) == (1, 0, 4)


def test_forks_share_what_was_seen_and_mark_what_was_inserted():
    async def body(ctx):
        [parent] = await ctx.wait(ctx.start(prefix="Well"), until=3)
        children = await ctx.wait(ctx.fork(parent, 2, suffix=" but"))
        assert [child.text for child in children] == ["Well a b but 0", "Well a b but 1"]
        assert children[0].mask == [0, 1, 1, 0, 1, 1]

    def script(ask):
        return f" {ask.place[1]}" if ask.place[1:] else " a b c d"

    assert run(ScriptedEngine(script), body).usage.sequential_tokens == 4


def test_probes_are_billed_once_and_leave_the_trace_alone():
    async def body(ctx):
        traces = await ctx.wait(ctx.start(2, limit=4))
        assert await ctx.probe(traces) == await ctx.probe(traces) == ["4", "9"]
        await ctx.wait(ctx.resume(traces))
        assert traces[0].text == says(1, 8)

    engine = ScriptedEngine([says(1, 8), says(9, 3)], probe=lambda ask: ask.length)
    usage = run(engine, body).usage
    assert (usage.generated_tokens, usage.sequential_tokens, usage.traces_started) == (12, 9, 2)


@pytest.mark.parametrize("jitter", [None, 0, 1, 2])
def test_a_stop_string_is_found_across_tokens_and_cuts_ids_and_logprobs(jitter):
    async def body(ctx):
        [trace] = await ctx.wait(ctx.start(stop="END"))
        assert (trace.text, trace.finished, len(trace.ids)) == ("ok ", True, 2)
        assert len(trace.logprobs) == 2

    engine = ScriptedEngine([["ok E", "ND x", " y", " z"]], jitter=jitter)
    assert run(engine, body, ptts.Needs(logprobs=0)).usage.generated_tokens == engine.generated


def test_a_trace_cut_off_by_max_tokens_has_no_answer():
    async def body(ctx):
        [trace] = await ctx.wait(ctx.start(limit=99))
        assert (trace.truncated, trace.answer, trace.length) == (True, None, 3)

    run(ScriptedEngine(["1 2 3 4 5"]), body, max_tokens=3)


def test_branches_keep_their_own_time_and_losers_are_cancelled():
    async def racer(ctx):
        [trace] = await ctx.wait(ctx.start())
        return trace.answer

    async def body(ctx):
        async for answer in ctx.as_joined([ctx.branch(racer) for _ in range(3)]):
            assert (answer, ctx.now) == ("1", 3)
            break

    engine = ScriptedEngine([says(0, 500), says(1, 3), says(2, 900)], pause=0.001)
    usage = run(engine, body).usage
    assert (usage.traces_cancelled, usage.sequential_tokens) == (2, 3)
    assert usage.generated_tokens == engine.generated < 500


def test_a_stalled_branch_holds_up_no_other():
    async def body(ctx):
        released = asyncio.Event()

        async def stalled(ctx):
            await released.wait()
            return ctx.now

        async def chain(ctx):
            for _ in range(3):
                await ctx.wait(ctx.start())
            released.set()
            return ctx.now

        assert await ctx.join([ctx.branch(stalled), ctx.branch(chain)]) == [0, 15]

    assert run(ScriptedEngine(lambda ask: says(1)), body).usage.sequential_tokens == 15


def test_plain_asyncio_tasks_can_share_a_context():
    async def body(ctx):
        waits = await asyncio.gather(*(ctx.wait([trace]) for trace in ctx.start(3)))
        assert [trace.answer for [trace] in waits] == ["0", "1", "2"]

    run(ScriptedEngine([says(0, 9), says(1, 3), says(2, 6)]), body)


def test_helper_calls_are_batched_across_problems_cached_and_billed():
    batches = []

    @dataclass(frozen=True)
    class Length:
        def load(self):
            return lambda texts: batches.append(texts) or [(len(text), 10) for text in texts]

    async def body(ctx):
        if ctx.question.text == "Q":
            everyone.set()
        await everyone.wait()
        for _ in range(2):
            assert await ctx.compute(Length(), ["ab", ctx.question.text, "ab"]) == [2, 1, 2]

    everyone = asyncio.Event()
    with ptts.Solver(engine=ScriptedEngine([])) as solver:
        results = solver.solve(["O", "P", "Q"], as_strategy(body))
    assert [(r.error, r.usage.verifier_tokens) for r in results] == [(None, 20)] * 3
    assert len(batches) < 3


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda ctx: ctx.resume(ctx.start()), "a running trace cannot be resumed"),
        (lambda ctx: ctx.start(limit=0), "at least 1 token"),
        (lambda ctx: ctx.start(halt=""), "cannot be empty"),
        (lambda ctx: ctx.start(temprature=1), "Did you mean 'temperature'"),
        (lambda ctx: ctx.start()[0].logprobs, "Needs(logprobs=0)"),
    ],
)
def test_misuse_is_explained(misuse, message):
    async def body(ctx):
        misuse(ctx)

    with ptts.Solver(engine=ScriptedEngine([says(1)])) as solver:
        assert message in solver.solve(["Q"], as_strategy(body))[0].error


def test_a_stop_string_in_the_prefix_cuts_nothing():
    async def body(ctx):
        [trace] = await ctx.wait(ctx.start(prefix="END is near", stop="END"))
        assert trace.text == "END is near, they say"

    run(ScriptedEngine(lambda ask: ", they say"), body)


@pytest.mark.parametrize("strategy", ["vote", "beam-search", "dvts"])
def test_a_stop_string_is_found_across_a_halt(strategy):
    engine = ScriptedEngine([" so \\boxed{12}\n\nQuestion: next \\boxed{99}"])
    assert solve(engine, strategy, n=1, stop="\nQuestion:").answer == "12"


def test_a_fork_of_a_finished_trace_goes_on_from_before_its_end_token():
    async def body(ctx):
        [done] = await ctx.wait(ctx.start())
        [child] = await ctx.wait(ctx.fork(done, suffix=" Wait"))
        assert (child.ids.count(END), child.confidences[:2]) == (1, done.confidences[:2])

    run(ScriptedEngine(lambda ask: " a b"), body, ptts.Needs(logprobs=2))


@pytest.mark.parametrize("slots", [1, 9])
def test_a_cancelled_branch_gives_no_result_however_far_it_had_got(slots):
    async def racer(ctx):
        return (await ctx.wait(ctx.start()))[0].answer

    async def body(ctx):
        branches = [ctx.branch(racer), ctx.branch(racer)]
        await asyncio.sleep(0.01)
        ctx.cancel(branches[:1])
        assert [answer async for answer in ctx.as_joined(branches)] == ["1"]

    run(ScriptedEngine([says(0, 20), says(1, 30)], max_requests=slots), body)


@pytest.mark.parametrize("cancelled", [True, False])
def test_a_branch_takes_the_branches_within_it_along(cancelled):
    async def inner(ctx):
        for _ in range(9):
            await ctx.wait(ctx.start())

    async def outer(ctx):
        branch = ctx.branch(inner)
        await (ctx.join([branch]) if cancelled else ctx.wait(ctx.start()))

    async def body(ctx):
        branch = ctx.branch(outer)
        await ctx.wait(ctx.start())
        if cancelled:
            ctx.cancel([branch])
        await ctx.wait(ctx.start(prefix="long"))

    engine = ScriptedEngine(lambda ask: says(1, 200 if ask.so_far else 5))
    assert run(engine, body).usage.traces_started == (3 if cancelled else 4)


def test_views_on_roles_draw_from_one_generator():
    async def body(ctx):
        views = [ctx.role("aide"), ctx.role("aide"), ctx]
        assert len({view.random.random() for view in views}) == 3

    run(ScriptedEngine([]), body, ptts.Needs(roles="aide"))


def test_a_strategys_stop_strings_leave_the_models_own_in_force():
    async def body(ctx):
        traces = await ctx.wait(ctx.start(2, stop=" mine"))
        traces += await ctx.wait(ctx.fork(traces[1], at=1, stop=" mine"))
        assert [trace.text for trace in traces] == ["a", "b", "b"]

    engine = ScriptedEngine(["a mine c", "b Question: c"])
    engine.format.sampling = engine.format.sampling.updated(stop=" Question:")
    run(engine, body)
