import json

import pytest

import ptts
from ptts.core.errors import EngineLostError
from ptts.core.result import Result
from ptts.solver.plan import make_plan
from ptts.strategies import STRATEGIES
from tests.recorded import recorded, replay, sample
from tests.scripted import ScriptedEngine, as_strategy, says, solve
from tests.scripted_tools import boxed, call, playing, reader, solve_with, turn

PROBLEM = {"problem": "Q", "answer": "1/2"}


def billed(result):
    return sum(trace.tokens for trace in result.traces) + result.probe_tokens


def test_a_vote_keeps_each_trace_with_its_verdict():
    script = [says("3", 4), says("0.5", 6), says("1/2", 5), says(None, 3), says("7", 20)]
    result = solve(ScriptedEngine(script), "vote", PROBLEM, n=5, keep_traces=True, max_tokens=9)
    assert list(result.votes.values()) == [2, 1]
    assert next(iter(result.votes)) == result.answer
    assert [(t.id, t.correct, t.tokens, t.fate, t.chosen) for t in result.traces] == [
        ("0", False, 4, "finished", False),
        ("1", True, 6, "finished", True),
        ("2", True, 5, "finished", False),
        ("3", False, 3, "finished", False),
        ("4", False, 9, "truncated", False),
    ]
    assert result.traces[0].text == script[0]
    assert Result.from_dict(json.loads(json.dumps(result.to_dict()))) == result


def test_without_the_flag_a_result_has_none_of_it():
    line = solve(ScriptedEngine([says("1")]), "single").to_dict()
    assert line.keys().isdisjoint({"votes", "traces", "probe_tokens", "fields"})


def test_a_fork_is_billed_only_its_own_tokens_and_a_probe_apart():
    async def body(ctx):
        [root] = await ctx.wait(ctx.start(limit=3))
        await ctx.probe([root])
        kept, dropped = ctx.fork(root, 2, limit=4)
        await ctx.wait([kept, dropped])
        await ctx.score([dropped])
        ctx.cancel([dropped])
        return ptts.Choice.of((await ctx.wait(ctx.resume([kept])))[0])

    engine = ScriptedEngine([says("1", 10)], probe=lambda ask: "8")
    strategy = as_strategy(body, ptts.Needs(("forks", "probes", "resumes"), scores=True))
    result = solve(engine, strategy, keep_traces=True, verifier=lambda _, text: len(text.split()))
    assert [(t.id, t.parent, t.tokens, t.length, t.fate, t.score) for t in result.traces] == [
        ("0", None, 3, 3, "continued", None),
        ("0.0", "0", 7, 10, "finished", None),
        ("0.1", "0", 4, 7, "cancelled", 7),
    ]
    assert (result.traces[0].probes, result.votes) == (((3, "8"),), {"1": 1})
    assert result.probe_tokens == result.usage.generated_tokens - 14 > 0


def test_a_trace_keeps_its_calls_and_is_not_billed_for_their_output():
    engine = playing([*turn(call("f", x=1), length=4), *boxed(7, 3)])
    [trace] = solve_with(engine, [reader("f", "sunny")], keep_traces=True).traces
    assert trace.calls == (
        {"name": "f", "arguments": {"x": 1}, "output": "sunny", "ok": True, "at": 4},
    )
    assert (trace.tokens, trace.length > 7, "sunny" in trace.text) == (7, True, True)


def test_a_judges_verdicts_count_as_probes():
    engine = ScriptedEngine(lambda ask: says(ask.index) if ask.question == "Q" else " Yes")
    result = solve(engine, "best-of-n", n=3, verifier="self-judge", keep_traces=True)
    assert ([trace.tokens for trace in result.traces], result.probe_tokens) == ([5] * 3, 3)
    assert None not in [trace.score for trace in result.traces]


def test_what_a_lost_replica_had_decoded_is_an_entry_of_its_own():
    lost = []

    async def body(ctx):
        traces = await ctx.wait(ctx.start(2))
        if not lost:
            lost.append(True)
            raise EngineLostError("gone")
        return await ctx.choose(traces)

    result = solve(ScriptedEngine([says("1")] * 2), as_strategy(body), keep_traces=True)
    assert [(t.fate, t.tokens) for t in result.traces] == [("finished", 5)] * 2 + [("lost", 10)]
    assert result.usage.generated_tokens == 20


def test_they_add_up_on_a_real_engine_with_what_runs_past_a_stop(live):
    asked = {"n": 2, "max_tokens": 12, "token_budget": 20, "seed": 0, "keep_traces": True}
    [result] = live.solve([PROBLEM], "vote", **asked)
    assert billed(result) == result.usage.generated_tokens > 0
    assert all(trace.tokens >= trace.length > 0 for trace in result.traces)


def test_a_failed_problem_keeps_what_it_paid_for():
    async def body(ctx):
        await ctx.wait(ctx.start(2))
        raise ValueError("broken")

    with ptts.Solver(engine=ScriptedEngine([says("1")] * 2), keep_traces=True) as solver:
        [result] = solver.solve(["Q"], as_strategy(body))
    assert (result.stop_reason, [trace.tokens for trace in result.traces]) == ("error", [5, 5])


@pytest.mark.parametrize("name", sorted(set(STRATEGIES.builtin) - {"latent", "group-think"}))
def test_under_every_strategy_the_traces_and_the_probes_add_up_to_the_bill(name):
    def script(ask):
        return says(str(sum(ask.place) % 2), max(30 + 7 * ask.index - ask.length, 2))

    engine = ScriptedEngine(script, probe=lambda ask: ask.index % 2, jitter=1)
    tools = [reader("f")] if make_plan(name).needs.tools else []
    with ptts.Solver(engine=engine, tools=tools, length_scale=200, max_tokens=200) as solver:
        [result] = solver.solve([PROBLEM], name, n=4, keep_traces=True, verifier="logprob")
    assert billed(result) == result.usage.generated_tokens > 0
    assert len({trace.id for trace in result.traces}) == len(result.traces)
    if not any(ask.is_probe or ask.request.max_tokens == 1 for ask in engine.asks):
        assert result.probe_tokens == 0


@pytest.mark.parametrize("name", ["vote", "race", "parallel-probe", "adaptive-consistency"])
def test_they_add_up_under_replay(name):
    samples = [sample("1", 900 + 700 * at, probes=["1"] * 20) for at in range(8)]
    result = replay(recorded(samples, "1"), name, keep_traces=True).result
    assert billed(result) == result.usage.generated_tokens
    assert result.probe_tokens == 10 * sum(len(trace.probes) for trace in result.traces)
    assert (
        sum(trace.fate == "cancelled" for trace in result.traces) == result.usage.traces_cancelled
    )
    assert next(iter(result.votes)) == "1"
