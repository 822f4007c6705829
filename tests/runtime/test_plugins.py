"""A user's own code, loaded by import path and by entry point, and the verifiers of one model."""

import json
import math
import subprocess
import sys

import pytest

import ptts
from tests.scripted import ScriptedEngine, as_strategy, run, says, solve

OWN = '''
import ptts

def brevity(problem, response):
    """Shorter is better."""
    return -len(response)

class Last:
    async def choose(self, ctx, traces):
        return ptts.Choice.of(traces[-1])
'''


@pytest.fixture
def own_package(tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(OWN)
    (info := tmp_path / "mine-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: mine\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(
        "[ptts.verifiers]\nbrevity = mine:brevity\n[ptts.strategies]\nbroken = mine:Absent\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    return tmp_path


def three():
    return ScriptedEngine([says(1, 9), says(2, 3), says(3, 6)])


@pytest.mark.parametrize("spec", ["mine:brevity", "brevity"])
def test_a_function_steers_best_of_n(own_package, spec):
    assert solve(three(), "best-of-n", n=3, verifier=spec).answer == "2"


def test_an_aggregator_loads_by_path(own_package):
    assert solve(three(), "vote", n=3, aggregator="mine:Last").answer == "3"


@pytest.mark.slow
def test_list_shows_entry_points_and_paths_and_survives_a_broken_one(own_package):
    command = [sys.executable, "-m", "ptts", "list", "mine:Last", "--json"]
    listing = json.loads(subprocess.check_output(command, cwd=own_package))
    summaries = {kind: {e["name"]: e["summary"] for e in listing[kind]} for kind in listing}
    assert summaries["verifiers"]["brevity"] == "Shorter is better."
    assert "mine:Last" in summaries["aggregators"]
    assert "cannot load" in summaries["strategies"]["broken"]


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (lambda: math.nan, "the verifier gave nan, not a finite number"),
        (lambda: None, "the verifier gave None"),
        (lambda: "0.9", "the verifier gave '0.9'"),
        (lambda: [0.5] * 16, "the verifier gave 16 numbers for one response"),
        (lambda: 1 / 0, "the verifier raised ZeroDivisionError"),
        (lambda: -1, "needs scores of 0 or more"),
    ],
)
def test_a_verifiers_fault_is_an_error_and_never_a_score(value, message):
    with ptts.Solver(engine=three()) as solver:
        [result] = solver.solve(["Q"], n=3, aggregator="weighted", verifier=lambda *_: value())
    assert (result.answer, message in result.error) == (None, True), result.error


@pytest.mark.parametrize(
    ("reduce", "score"), [("last", 0.8), ("min", 0.2), ("product", 0.144), ("mean", 1.9 / 3)]
)
def test_step_scores_are_reduced_and_a_trace_is_scored_once(reduce, score):
    async def steps(problem, response):
        calls.append(response)
        return [0.9, 0.2, 0.8]

    async def body(ctx):
        traces = await ctx.wait(ctx.start())
        assert await ctx.score(traces) == await ctx.score(traces) == [pytest.approx(score)]

    calls = []
    run(three(), body, ptts.Needs(scores=True), verifier=steps, options={"verifier.reduce": reduce})
    assert len(calls) == 1


def test_the_default_verifier_is_the_mean_logprob_and_the_run_says_so(caplog):
    engine = ScriptedEngine(
        [says(1, 3, "doubt"), says(2, 30, "sure")], top=lambda t: {t: -2 if "doubt" in t else -0.5}
    )
    with caplog.at_level("INFO", "ptts"):
        assert solve(engine, "best-of-n", n=2).answer == "2"
    assert "Verifier: logprob." in caplog.text


def test_token_confidence_prefers_the_peaked_distribution():
    def top(token):
        return {
            token: math.log(0.9 if "sure" in token else 0.5),
            "x": math.log(0.1 if "sure" in token else 0.5),
        }

    engine = ScriptedEngine([says(1, 9, "doubt"), says(2, 9, "sure")], top=top)
    options = {"verifier.k": 2}
    assert solve(engine, "best-of-n", n=2, verifier="confidence", options=options).answer == "2"


def test_the_generator_as_judge_is_read_from_one_token_and_billed():
    def script(ask):
        if "Yes or No" in ask.question:
            return ["Yes" if "{2}" in ask.question else "No"]
        return says(ask.index + 1)

    engine = ScriptedEngine(script, top=lambda token: {"Yes": -5, "No": -5} | {token: -3})
    result = solve(engine, "vote", n=2, aggregator="weighted", verifier="self-judge")
    assert (result.answer, result.confidence) == ("2", pytest.approx(0.881, abs=0.001))
    usage = result.usage
    assert (usage.traces_started, usage.generated_tokens, usage.prefill_tokens) == (2, 12, 4)
    assert usage.verifier_tokens == sum(len(ask.request.prompt) for ask in engine.asks[2:])


@pytest.mark.parametrize("verifier", ["logprob", "confidence", "self-judge"])
def test_live(live, verifier):
    async def body(ctx):
        scores.extend(await ctx.score(await ctx.wait(ctx.start(2, limit=6, temperature=1.5))))

    scores = []

    strategy = as_strategy(body, ptts.Needs(scores=True))
    assert live.solve(["What is 7 + 5?"], strategy, verifier=verifier, seed=0)[0].error is None
    assert len(set(scores)) == 2
    assert all((score < 0) == (verifier == "logprob") for score in scores)
