"""Tools under strategies, streams, budgets and failing servers."""

import threading
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ptts
from ptts.core.engine import Output
from ptts.core.errors import RequestLostError, UsageError
from ptts.core.tools import ToolCall
from ptts.judges import JUDGES
from tests.scripted import END, ScriptedEngine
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
    words,
)

FORKS = ptts.Needs(("forks",), logprobs=2)
jitters = pytest.mark.parametrize("jitter", range(3))


def test_a_stream_goes_on_across_new_weights_in_the_middle_of_a_call():
    updated = threading.Event()

    engine, tool = playing([*cell("a", 3), *boxed(7)]), interpreter()
    tool.wait_for = updated.is_set
    with (
        ptts.Solver(engine=engine, tools=[tool]) as solver,
        solver.rollout_stream([{"problem": "Q", "answer": "7"}], n=2, keep="all") as stream,
    ):
        taken = []
        (taker := threading.Thread(target=lambda: taken.extend(stream.take(1)))).start()
        while not tool.started or engine.live:
            time.sleep(0.001)
        solver.update_weights({})
        updated.set()
        taker.join()
    for rollout in taken[0].rollouts:
        sampled = [
            v for v, mask in zip(rollout.weights_versions, rollout.mask, strict=True) if mask
        ]
        assert (sampled, rollout.reward) == ([0, 0, 0, 1, 1], 1)


def test_problems_open_while_others_wait_for_tools_but_not_without_end():
    engine = playing(lambda ask: [*cell("a"), *boxed(7)], max_requests=2)
    most = []
    tool = interpreter(lambda code: most.append(len(tool.started) - len(most)) or "", pause=0.1)
    with ptts.Solver(engine=engine, tools=[tool]) as solver:
        assert {result.answer for result in solver.solve(["Q"] * 40, "single")} == {"7"}
    assert 8 <= max(most) <= 16


def test_what_cannot_use_tools_is_refused_before_any_work():
    engine = ScriptedEngine([])
    with pytest.raises(UsageError, match="options for tools need a tool"):
        solve_with(engine, [], options={"width": 2})
    with pytest.raises(UsageError, match="needs the tool format async-lm"):
        solve_with(engine, [reader("f")], tool_format="hermes", options={"results": "interrupt"})
    with pytest.raises(UsageError, match="need a tool format with turns"):
        solve_with(engine, [interpreter()], options={"results": "notify"})
    with pytest.raises(UsageError, match="atts does not go with tools"):
        solve_with(engine, [interpreter()], "atts")
    engine.features = engine.features | {"hidden-states"}
    with pytest.raises(UsageError, match="latent cannot halt a trace for a tool"):
        solve_with(engine, [interpreter()], "latent")
    engine.features = frozenset({"text", "prompts"})
    with pytest.raises(UsageError, match="a run with tools needs forks"):
        solve_with(engine, [interpreter()])
    assert not engine.asks


SCRIPTS = st.lists(st.lists(st.sampled_from(" ab"), max_size=6), min_size=1, max_size=3)
ACTIONS = st.tuples(st.sampled_from(["wait", "fork", "cancel", "halt"]), st.integers(1, 12))


@settings(derandomize=True, max_examples=30, deadline=None, phases=["generate"])
@given(SCRIPTS, st.lists(ACTIONS, max_size=5), st.integers(0, 4))
def test_what_a_strategy_sees_does_not_depend_on_delays(letters, actions, latency):
    scripts = [[" step" if c == " " else cell(c)[0] for c in each] + boxed(1) for each in letters]

    def seen(jitter):
        log = []

        async def body(ctx):
            traces = ctx.start(len(scripts))
            for action, number in actions:
                trace = traces[number % len(traces)]
                if action == "cancel":
                    ctx.cancel([trace])
                elif action != "wait":
                    traces += ctx.fork(trace, at=number, limit=2 if action == "halt" else None)
                await ctx.first([t for t in traces if t.status == "running"], within=number // 2)
                log.append([(ctx.now, t.status, t.text, t.mask, t.spans) for t in traces])
            await ctx.wait(ctx.resume(t for t in traces if t.status == "halted"))
            for trace in await ctx.wait(traces):
                cells = [each.arguments["code"] for each in trace.calls]
                outputs = [exchange.answered[0][1].text for exchange in trace.exchanges]
                assert outputs == ["+".join(cells[: n + 1]) for n in range(len(cells))]
                log.append((ctx.now, trace.text, trace.answer))

        tool = interpreter(latency=latency, jitter=jitter)
        run_with(playing(*scripts, jitter=jitter), [tool], body, FORKS)
        return log

    assert seen(1) == seen(None)


@pytest.mark.parametrize(
    "strategy", ["race", "deepprune", "deepconf", "parallel-probe", "beam-search", "dpts", "debate"]
)
def test_strategies_gain_tools_with_no_change(strategy):
    script = [*words(9), *cell("a"), *words(9), "\n\n", *cell("b"), *words(9), *boxed(7)]
    engine, tool = playing(script, probe=lambda ask: None), interpreter(latency=3)
    verifier = "logprob" if strategy in ("beam-search", "dpts") else None
    result = solve_with(engine, [tool], strategy, n=4, verifier=verifier, max_tokens=64)
    assert (result.error, result.answer, result.usage.tool_executions) == (None, "7", 2)
    assert "```output\na+b\n```" in result.text


def test_a_judge_is_shown_no_control_token_of_an_output():
    engine = playing([*cell("a"), *words(9), *boxed(7)])
    engine.format.control_ids = {control := engine.format.encode(" <|user|>")[0]}

    async def body(ctx):
        first, second = await ctx.wait(ctx.start(2), until=5)
        await JUDGES.build("lm", {}).compare(ctx, first, [second])
        assert ctx.plain("a\ud83d") == "a?"

    run_with(engine, [interpreter("a <|user|> b")], body, FORKS)
    assert "a &#60;|user|> b" in engine.asks[-1].question
    assert not any(control in ask.request.prompt for ask in engine.asks)


def test_a_probe_of_a_trace_that_waits_stays_in_its_turn():
    engine = playing([*turn(call("f"), length=3), *boxed(7)], probe=lambda ask: 5)

    async def body(ctx):
        traces = await ctx.wait(ctx.start(), until=3)
        assert await ctx.probe(traces) == ["5"]

    run_with(engine, [reader("f", latency=50)], body)
    assert [END in ask.request.prompt for ask in engine.asks if ask.is_probe] == [False]


@jitters
def test_a_budget_counts_no_output_and_lets_no_write_past_it_run(jitter):
    script = [*turn(call("f"), length=10), *turn(call("book"), length=10), *boxed(7, 10)]
    for budget, writes, reason in (19, 0, "budget"), (60, 1, "finished"):
        tools = [reader("f", " word" * 99, 100), book := ScriptedTool("book")]
        engine = playing(script, probe=lambda ask: 5, jitter=jitter)
        result = solve_with(engine, tools, token_budget=budget)
        assert (len(book.started), result.stop_reason) == (writes, reason)


def test_a_deadline_cancels_a_call():
    engine, tool = playing([*cell("a"), *boxed(7)], probe=lambda ask: 5), interpreter(pause=60)
    result = solve_with(engine, [tool], deadline=0.2)
    assert (result.stop_reason, len(tool.cancelled)) == ("deadline", 1)


def test_a_budget_waits_for_a_slow_call_that_is_due_within_it():
    called = []

    async def calling(ctx):
        called.extend(await ctx.run_calls([ToolCall("f")]))

    async def body(ctx):
        ctx.branch(calling)
        await ctx.wait(ctx.start())

    engine = playing(boxed(7, 100), probe=lambda ask: 5)
    result = run_with(engine, [reader("f", latency=3, pause=0.05)], body, token_budget=40)
    assert (result.stop_reason, bool(called)) == ("budget", True)


def test_a_request_that_a_server_loses_is_made_again_from_the_last_result():
    engine, book = playing([*turn(call("book")), *boxed(7, 6)]), ScriptedTool("book")
    step = engine.step

    def losing():
        if engine.generated == 4 and len(engine.asks) == 2:
            return [Output(engine.live.popitem()[0], error=RequestLostError("gone", restarts=1))]
        return step()

    engine.step = losing
    result = solve_with(engine, [book])
    assert engine.asks[2].so_far == engine.asks[1].so_far
    assert (result.answer, result.usage.sequential_tokens, len(book.started)) == ("7", 8, 1)
