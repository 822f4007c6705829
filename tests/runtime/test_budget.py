"""Token budgets and deadlines, under any strategy."""

import asyncio
from dataclasses import replace
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ptts
from ptts.core.errors import RequestLostError
from ptts.core.recording import RecordedTrial
from ptts.strategies.m1_parallel import M1Parallel
from tests import scripted_tools as tools
from tests.recorded import recorded, sample
from tests.scripted import ScriptedEngine, as_strategy, run, says, solve

REPLAYED = [
    *("single", "vote", "race", "adaptive-consistency", "early-stopping-consistency"),
    *("best-of-n", "parallel-probe", "deepprune", "deepconf", "deer", "m1-parallel"),
]
LIVE = [*REPLAYED[:-2], "rsa", "debate", "dvts", "dpts", "beam-search", "speculative-rejection"]


def recording(seed, count=16):
    random = Random(seed)

    def one():
        tokens, answers = random.randint(30, 400), ["1", "1", "2", "3"]
        return sample(
            answer := random.choice(answers),
            tokens,
            text=says(answer, tokens),
            probes=tuple(random.choices(answers, k=max(tokens // 20, 1))),
            trials=tuple(RecordedTrial(at, "1", random.random()) for at in range(9, tokens, 70)),
            logprobs=[-1.0] * tokens,
            confidences=[random.uniform(1, 9) for _ in range(tokens)],
            reward=random.random(),
        )

    return recorded([one() for _ in range(count)], probe_every=20, length_scale=400)


def replayed(problem, strategy="vote", gpu=None, **arguments):
    with ptts.Solver(engine="replay", seed=0, gpu=gpu) as solver:
        [result] = solver.solve([problem], strategy, **arguments)
    assert result.error is None, result.error
    return result


def decision(result):
    return result.answer, result.text, result.stop_reason, result.usage.sequential_tokens


def varied(jitter=None, **capacity):
    def script(ask):
        random = Random(str(ask.place))
        words = random.choices([" step", "\n", "\n"], [9, 1, 1], k=random.randint(20, 90))
        return [*words, f" \\boxed{{{random.randint(1, 3)}}}"][ask.length :]

    return ScriptedEngine(script, probe=lambda ask: ask.index % 2, jitter=jitter, **capacity)


@pytest.mark.parametrize("strategy", REPLAYED)
@settings(max_examples=8)
@given(st.integers(0, 99), st.integers(1, 3000))
def test_no_strategy_passes_its_budget_under_replay(strategy, seed, budget):
    n = 4 if strategy == "m1-parallel" else 16
    options = {"team": "vote:4"} if strategy == "m1-parallel" else {}
    free = replayed(recording(seed), strategy, n=n, options=options)
    result = replayed(recording(seed), strategy, n=n, options=options, token_budget=budget)
    assert result.usage.generated_tokens <= budget
    if free.usage.generated_tokens > budget:
        assert result.stop_reason == "budget"
    if result.stop_reason != "budget":
        assert replace(result.usage, seconds=0) == replace(free.usage, seconds=0)
        assert decision(result) == decision(free)


def test_the_traces_that_have_ended_vote_and_the_whole_budget_is_used():
    samples = [sample("1", 100), sample("2", 150), sample("2", 200), sample("1", 900)]
    result = replayed(recorded([*samples, sample("1", 900)]), n=5, token_budget=1050)
    assert (result.answer, result.stop_reason) == ("2", "budget")
    usage = result.usage
    assert (usage.generated_tokens, usage.sequential_tokens) == (1050, 300)
    assert usage.traces_cancelled == 2


def test_a_budget_that_just_suffices_changes_nothing():
    problem = recorded([sample("1", 600, probes=("7",)), sample("1", 900, probes=("7",))])
    assert replayed(problem, n=2, token_budget=1500).stop_reason == "finished"
    assert replayed(problem, n=2, token_budget=1499).stop_reason == "budget"


def test_without_an_answer_probes_vote_within_the_budget():
    samples = [sample("9", 5000, probes=(answer,)) for answer in "122"]
    result = replayed(recorded(samples), n=3, token_budget=3030)
    assert (result.answer, result.confidence) == ("2", pytest.approx(2 / 3))
    assert (result.usage.generated_tokens, result.usage.sequential_tokens) == (3030, 1010)


def test_a_recording_without_probes_gives_no_answer_and_keeps_nothing_back():
    result = replayed(recorded([sample("9", 5000)] * 2), n=2, token_budget=1000)
    assert (result.answer, result.stop_reason) == (None, "budget")
    assert result.usage.generated_tokens == 1000


@pytest.mark.parametrize("strategy", ["vote", "race", "parallel-probe", "deepconf"])
def test_a_modelled_gpu_stops_at_the_same_token(strategy):
    plain, modelled = (
        replayed(recording(1), strategy, gpu, token_budget=900) for gpu in (None, "h100")
    )
    assert decision(plain) == decision(modelled)
    assert modelled.usage.generated_tokens <= 900


@pytest.mark.parametrize("strategy", LIVE)
@pytest.mark.parametrize("budget", [90, 330])
def test_the_stop_is_the_same_at_any_pace(strategy, budget):
    results = []
    for engine in varied(), varied(jitter=1), varied(jitter=2, max_requests=3):
        arguments = {"n": 8, "token_budget": budget, "length_scale": 200}
        results.append(result := solve(engine, strategy, **arguments))
        assert result.usage.generated_tokens == engine.generated
    assert decision(results[0]) == decision(results[1]) == decision(results[2])


def test_a_trace_that_is_ahead_waits_for_its_share_and_no_more():
    engine = ScriptedEngine([says(1, 900)] * 8, probe=lambda ask: 5, pause=0.001, max_requests=2)
    result = solve(engine, "vote", n=8, token_budget=400)
    assert (result.answer, result.stop_reason) == ("5", "budget")
    assert engine.generated < 900  # what the first trace would take by itself


def test_branches_that_wait_for_each_other_are_stopped_too():
    async def body(ctx):
        done = asyncio.Event()

        async def first(ctx):
            await ctx.wait(ctx.start())
            done.set()

        await ctx.join([ctx.branch(first), ctx.branch(lambda ctx: done.wait())])

    result = run(ScriptedEngine([says(1, 900)], probe=lambda ask: 5), body, token_budget=100)
    assert (result.answer, result.stop_reason) == ("5", "budget")


def test_an_aggregator_that_would_pass_the_budget_gives_way():
    class Wordy:
        async def choose(self, ctx, traces):
            return ptts.Choice.of(*await ctx.wait(ctx.start()))

    script = [says(2, 10), says(1, 10), says(1, 10), *[says(3, 900)] * 2]
    engine = ScriptedEngine(script, probe=lambda ask: 5)
    result = solve(engine, "vote", n=4, aggregator=Wordy(), token_budget=120)
    assert (result.answer, result.confidence) == ("1", pytest.approx(2 / 3))
    assert result.stop_reason == "budget"
    assert result.usage.sequential_tokens == 90


@pytest.mark.parametrize("in_a_team", [False, True])
def test_a_part_is_not_passed_off_as_the_answer(in_a_team):
    async def body(ctx):
        await ctx.wait(ctx.start(2))

    strategy = as_strategy(body)
    strategy.traces_answer = False
    if in_a_team:
        strategy = M1Parallel(team=strategy, n=1)
    engine = ScriptedEngine(lambda ask: says(2, 900) if ask.place[-1] else says(1))
    result = solve(engine, strategy, token_budget=100)
    assert (result.answer, result.stop_reason, result.text) == (None, "budget", " step" * 95)


def test_a_lost_trace_does_not_fail_a_stop_without_an_answer():
    engine = ScriptedEngine([says(None, 5), says(1, 900), says(1, 900)], probe=lambda ask: None)
    advance = engine._advance

    def losing(id_):
        ask, _, length = engine.live[id_]
        output = advance(id_)
        if (ask.index, length) == (1, 20):
            del engine.live[id_]
            output.error = RequestLostError("gone")
        return output

    async def body(ctx):
        await ctx.wait(ctx.start(2))
        await ctx.wait(ctx.start())

    engine._advance = losing
    assert run(engine, body, token_budget=35).stop_reason == "budget"


def test_a_call_on_the_last_token_is_made_beside_a_guesser():
    engine = tools.playing([*tools.turn(tools.call("f"), length=6), *tools.boxed(7, 3)])
    engine.features -= {"probes"}
    draft = ScriptedEngine(lambda ask: tools.words(99), pause=0.002)
    roles = {"draft": {"engine": draft}}
    with ptts.Solver(engine=engine, tools=[tools.reader("f", latency=50)], roles=roles) as solver:
        [result] = solver.solve(["Q"], "single", options={"guess": "draft"}, token_budget=12)
    assert (result.stop_reason, result.usage.sequential_tokens) == ("budget", 56)


def endless(lengths, **capacity):
    script = [says(index, length) for index, length in enumerate(lengths)]
    return ScriptedEngine(script, probe=lambda ask: 5, pause=0.005, **capacity)


@pytest.mark.parametrize(("lengths", "answer"), [((999, 3), "1"), ((999, 999), "5")])
def test_at_a_deadline_finished_traces_answer_or_else_probes(lengths, answer):
    result = solve(endless(lengths), "vote", n=2, deadline=0.4)
    assert (result.answer, result.stop_reason) == (answer, "deadline")
    assert result.usage.traces_cancelled == lengths.count(999)


def test_problems_that_find_no_room_by_the_deadline_are_not_begun():
    engine = endless([999], max_requests=1)
    with ptts.Solver(engine=engine, deadline=0.3) as solver:
        first, *rest = solver.solve([{"problem": "Q", "answer": "5"}] * 50, "single")
    assert (first.correct, engine.live) == (True, {})
    assert {(each.stop_reason, each.correct) for each in rest} == {("deadline", False)}
    assert len(engine.traces) == 1


def test_a_deadline_ends_a_strategy_that_waits_for_no_trace():
    strategy = as_strategy(lambda ctx: asyncio.Event().wait())
    assert solve(endless([]), strategy, deadline=0.05).stop_reason == "deadline"


@pytest.mark.parametrize(
    "limit",
    [
        *({"token_budget": bad} for bad in (0, 1.5, True, "9", 10**30)),
        *({"deadline": bad} for bad in (0, -1, float("nan"), float("inf"), "9")),
    ],
)
def test_a_limit_that_makes_no_sense_is_refused(limit):
    with pytest.raises(ptts.PttsError, match=next(iter(limit))):
        ptts.Solver(engine=endless([]), **limit)


def test_a_real_model_stops_at_its_budget_with_an_answer(live):
    before = live.generated_tokens
    [result] = live.solve(["Tom has 17 pens and buys 8. How many now?"], n=2, token_budget=40)
    assert (result.stop_reason, result.error) == ("budget", None)
    assert result.usage.generated_tokens == live.generated_tokens - before
    assert 24 <= result.usage.generated_tokens <= 40 + 2 * 4
