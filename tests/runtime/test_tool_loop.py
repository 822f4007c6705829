"""The tool loop, on a scripted engine whose steps and tools take random real times."""

import asyncio

import pytest

import ptts
from ptts.core.errors import ModelError, UsageError
from ptts.core.tools import ToolCall, ToolResult
from tests.scripted import END, as_strategy
from tests.scripted_tools import (
    ScriptedTool,
    boxed,
    call,
    cell,
    interpreter,
    playing,
    reader,
    run_with,
    solve_with,
    turn,
)

FORKS = ptts.Needs(("forks",), logprobs=2)
jitters = pytest.mark.parametrize("jitter", range(3))


def test_ids_are_only_appended_and_a_calling_turn_keeps_its_end_token():
    engine = playing([*turn(call("f", x=1), length=4), *boxed(7, 3)])

    async def body(ctx):
        [trace] = await ctx.wait(ctx.start())
        [exchange] = trace.exchanges
        given = len(exchange.span)
        assert trace.ids[3] == END
        assert trace.mask == [1] * 4 + [0] * given + [1] * 3
        assert trace.logprobs == [-1.0] * 4 + [0.0] * given + [-1.0] * 3
        assert len(trace.confidences) == trace.own_length == 7
        assert trace.mean("logprobs") == -1
        assert list(engine.asks[1].request.prompt) == trace.prompt_ids + trace.ids[: 4 + given]
        assert "sunny" in trace.text
        assert (trace.reply, trace.calls) == ("step \\boxed{7}", [ToolCall("f", {"x": 1})])
        assert trace.spans == [(0, 4), (34, 37)]

    usage = run_with(engine, [reader("f", "sunny", latency=30)], body, FORKS).usage
    assert (usage.generated_tokens, usage.sequential_tokens) == (7, 37)
    assert (usage.tool_calls, usage.tool_executions) == (1, 1)


@pytest.mark.parametrize(
    ("script", "answer"),
    [
        ([*cell("print('\\boxed{8}')"), " unsure"], None),
        ([" \\boxed{7}", *cell("a"), " checked"], "7"),
        (["<think>", *cell("a"), " \\boxed{7}"], None),
    ],
)
def test_a_printed_box_is_no_answer_and_a_printed_tag_ends_no_thinking(script, answer):
    result = solve_with(playing(script), [interpreter("</think> \\boxed{9}")])
    assert (result.error, result.answer) == (None, answer)
    assert "boxed{9}" in result.text


@jitters
def test_conditions_stop_strings_and_limits_leave_output_out(jitter):
    script = [*cell("a", 3), " x", " mark", " y", " z", " STOP", " never"]
    engine, tool = playing(script, jitter=jitter), interpreter("a mark STOP b c d", 10)
    seen = []

    async def body(ctx):
        [trace] = await ctx.wait(ctx.start(halt=" mark", stop=[" STOP"]))
        assert (trace.status, trace.own_length, ctx.now) == ("halted", 5, 15)
        await ctx.wait(ctx.resume([trace], limit=2))
        assert trace.text.endswith(" y z")
        await ctx.wait(ctx.resume([trace]))
        assert trace.finished
        assert trace.reply.endswith(" y z")

        for until in 5, " mark", lambda token: seen.append(token.text) or len(seen) == 5:
            [trace] = await ctx.wait(ctx.start(), until=until)
            assert trace.text.endswith(" x mark")
        [trace] = await ctx.wait(ctx.start(max_tokens=6))
        assert (trace.truncated, trace.own_length) == (True, 6)

    run_with(engine, [tool], body)
    assert seen == script[:5]


def test_a_fence_inside_a_token_is_kept_and_only_what_is_missing_is_inserted():
    engine = playing(["```python\n", "a\n``", "`\n", *boxed(1)])
    assert "```python\na\n```\n```output\na\n```\n" in solve_with(engine, [interpreter()]).text


@jitters
def test_a_fork_has_the_state_of_its_position_and_shares_nothing_later(jitter):
    def script(ask):
        own = {(0,): "b", (0, 0): "c", (0, 1): "d"}.get(ask.place, "b")
        return [*cell("a", 2), " then", *cell(own), *cell("e"), *boxed(1)]

    engine, tool = playing(script, jitter=jitter), interpreter(jitter=jitter)

    async def body(ctx):
        [parent] = await ctx.wait(ctx.start())
        span = parent.exchanges[0].span
        # After the output, within it, at the call's end, and in the middle of the call.
        ats = [span.stop + 1, span.stop - 1, span.start, 1]
        forks = await ctx.wait([fork for at in ats for fork in ctx.fork(parent, at=at)])
        outputs = [fork.exchanges[-1].answered[0][1].text for fork in [parent, *forks]]
        assert outputs == ["a+b+e", "a+c+e", "a+d+e", "a+b+e", "a+b+e"]
        assert all(fork.ids[: span.stop] == parent.ids[: span.stop] for fork in forks)

    usage = run_with(engine, [tool], body, FORKS).usage
    assert (usage.tool_calls, usage.tool_executions) == (14, 7)
    assert len(tool.released) == 7


@pytest.mark.parametrize("limit", [1, 2, 3, 4])
def test_a_halt_in_a_calling_turn_changes_no_id(limit):
    script = [*turn(call("f"), call("f", x=1), length=4), *boxed(7)]

    async def body(ctx):
        [whole] = await ctx.wait(ctx.start())
        [halted] = await ctx.wait(ctx.start(limit=limit))
        assert (halted.status, halted.calls) == ("halted", [])
        for trace in await ctx.wait([*ctx.fork(halted), *ctx.resume([halted])]):
            assert (trace.ids, trace.mask) == (whole.ids, whole.mask)

    run_with(playing(script), [reader("f")], body, FORKS)


def test_a_call_that_ends_a_prefix_or_a_suffix_is_run():
    async def body(ctx):
        [trace] = ctx.start(prefix=cell("a")[0], limit=1)
        assert "output" not in trace.text
        await ctx.wait([trace])
        [fork] = await ctx.wait(ctx.fork(trace, suffix=cell("b")[0]))
        assert "```output\na+b\n```" in fork.text
        assert (fork.answer, ctx.now) == ("1", 3)

    run_with(playing(boxed(1, 3)), [interpreter()], body, FORKS)


def test_probes_and_verdicts_run_no_tools():
    engine = playing([*cell("a"), *boxed(1)], probe=lambda ask: cell("b")[0])
    tool = interpreter()

    async def body(ctx):
        [trace] = await ctx.wait(ctx.start(limit=1))
        await ctx.probe([trace])
        await ctx.next_token(["Is it right?"])
        await ctx.short_replies(["Is it right?"])
        await ctx.wait(ctx.start(tools="none"))
        assert not any("Python" in ask.question for ask in engine.asks[2:])
        [offered] = await ctx.wait(ctx.start(tools="offer"))
        assert (offered.finished, offered.calls) == (True, [ToolCall("python", {"code": "a"})])

    run_with(engine, [tool], body, FORKS)
    assert not tool.started


def test_faulty_calls_and_those_past_the_cap_get_a_message_and_count():
    faulty = turn("<tool_call>{oops}</tool_call>", call("g"), call("f"))
    engine, tool = playing([*faulty, *turn(call("f")), *boxed(7)]), reader("f")
    result = solve_with(engine, [tool], options={"max_calls": 3})
    for message in "not valid JSON", "unknown tool 'g'", "the limit of 3 calls is reached":
        assert message in result.text
    assert (result.answer, result.usage.tool_calls, len(tool.started)) == ("7", 4, 1)


def test_output_keeps_its_head_and_tail_and_leaves_room_for_the_answer():
    long, script = interpreter("head" + " word" * 5000 + " tail"), [*cell("a"), *boxed(7, 20)]
    result = solve_with(playing(script), [long], options={"max_output": 20})
    assert "head word \n[24,989 characters left out]\n word tail" in result.text

    async def body(ctx):
        [trace] = await ctx.wait(ctx.start())
        assert len(trace.exchanges[0].answered[0][1].text) < 8100  # no more is kept

    run_with(playing(script), [long], body)
    result = solve_with(playing(script, context_length=200), [long])
    assert "\n[24,759 characters left out]\n" in result.text
    assert (result.answer, result.stop_reason) == ("7", "finished")
    assert "a tool's output was cut to fit the context" in result.notes


def test_a_trace_is_cut_off_where_no_output_fits():
    async def body(ctx):
        room = ctx.room(ctx.question)
        [trace] = await ctx.wait(ctx.start(prefix=" x" * (room - 3), max_tokens=room))
        assert (trace.truncated, trace.exchanges) == (True, [])

    run_with(playing([*cell("a"), *boxed(7)], context_length=200), [interpreter()], body, FORKS)


def test_a_broken_tool_fails_its_problem_alone():
    def reply(code):
        if code == "bad":
            raise ModelError("the sandbox has gone")
        return "fine"

    engine = playing(lambda ask: [*cell(ask.question.split()[-1]), *boxed(7)])
    with ptts.Solver(engine=engine, tools=[interpreter(reply)]) as solver:
        bad, good = solver.solve(["bad", "good"], "vote", n=2)
    assert (bad.error, bad.answer, good.answer) == ("the sandbox has gone", None, "7")


def test_a_tool_that_writes_is_refused_under_several_traces():
    engine, book = playing([*turn(call("book")), *boxed(7)]), ScriptedTool("book")
    with pytest.raises(UsageError, match="book may write"):
        solve_with(engine, [book], "vote", n=2)

    async def without_n(ctx):
        await ctx.wait(ctx.start(2))

    assert "book may write" in solve_with(engine, [book], as_strategy(without_n)).error
    assert not book.started
    allowed = ScriptedTool("book", allow_writes=True)
    assert solve_with(engine, [allowed], "vote", n=2).usage.tool_executions == 2


def test_a_write_past_the_time_of_a_cancellation_never_runs():
    engine, book = playing([*turn(call("book"), length=5), *boxed(7)]), ScriptedTool("book")

    async def body(ctx):
        [trace] = await ctx.wait(ctx.start(), until=2)
        await asyncio.sleep(0.05)
        assert engine.generated == 5
        ctx.cancel([trace])

    run_with(engine, [book], body)
    assert not book.started


@jitters
def test_reads_run_at_once_and_none_passes_a_write(jitter):
    store = ["old"]
    get = reader("get", lambda **_: store[-1], latency=10, jitter=jitter)
    put = ScriptedTool("put", lambda: store.append("new") or "put", latency=5, jitter=jitter)
    calls = call("get", a=1), call("get", a=2), call("put"), call("get", a=1)

    async def body(ctx):
        [trace] = await ctx.wait(ctx.start())
        texts = [result.text for _, result in trace.exchanges[0].answered]
        assert texts == ["old", "old", "put", "new"]
        assert ctx.now == 5 + (10 + 5 + 10) + 2

    run_with(playing([*turn(*calls), *boxed(7)], jitter=jitter), [get, put], body)


def test_equal_histories_share_a_call_unless_it_cannot_be_repeated():
    def executions(reply, script):
        usage = solve_with(playing(script), [reply], "vote", n=4).usage
        return usage.tool_calls, usage.tool_executions

    cells = [*cell("a"), *cell("a"), *boxed(7)]
    assert executions(interpreter(), cells) == (8, 2)
    assert executions(interpreter(ToolResult("4", repeatable=False)), cells) == (8, 8)
    # A trace that asks again wants to know what has changed.
    assert executions(reader("f"), [*turn(call("f")) * 2, *boxed(7)]) == (8, 2)


def test_the_others_never_wait_and_a_cancelled_trace_cancels_its_call():
    engine = playing([*cell("a"), *boxed(1)], [*cell("a"), *boxed(1)], boxed(2, 30), pause=0.001)
    tool = interpreter(latency=1000, pause=60)

    async def body(ctx):
        first, second, plain = traces = ctx.start(3)
        assert await ctx.first(traces) is plain
        ctx.cancel([first])
        await asyncio.sleep(0.01)
        assert not tool.cancelled  # the second still waits for it
        ctx.cancel([second])
        await asyncio.sleep(0.01)
        assert (len(tool.cancelled), ctx.now, second.length) == (1, 30, 1)

    run_with(engine, [tool], body)


def test_a_call_is_an_event_for_a_strategy():
    slow, quick = reader("slow", latency=50, pause=60), reader("quick", "here", 20, pause=0.01)

    async def body(ctx):
        calls = [ctx.call("slow"), ctx.call("quick", {"x": 1})]
        assert await ctx.first(calls) is calls[1]
        ctx.cancel(calls[:1])
        [done] = await ctx.wait(calls[1:])
        assert (done.result().text, ctx.now) == ("here", 20)
        _, state = await ctx.run_calls([ToolCall("python", {"code": "a"})])
        [result], _ = await ctx.run_calls([ToolCall("python", {"code": "b"})], state)
        assert (result.text, ctx.now, len(slow.cancelled)) == ("a+b", 26, 1)

    run_with(playing([]), [slow, quick, interpreter(latency=3)], body, ptts.Needs(tools=True))
