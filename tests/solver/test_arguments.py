"""Arguments that are easy to get slightly wrong."""

from math import nan

import numpy as np
import pytest

import ptts
from ptts.core.errors import UsageError
from ptts.engines import check_features
from ptts.eval.sweep import plan_cells
from ptts.solver.plan import make_plan
from tests.scripted import ScriptedEngine, as_strategy, says, solve


def test_numpy_integers_count_as_pythons():
    engines = [ScriptedEngine(lambda ask: says(1)) for _ in range(2)]
    for engine, kind in zip(engines, (int, np.int64), strict=True):
        solve(engine, "vote", n=kind(2), seed=kind(1))
    first, second = ([ask.request.seed for ask in engine.asks] for engine in engines)
    assert first == second != []


def test_the_runtimes_own_arguments_are_not_sampling_values():
    with pytest.raises(UsageError, match="unknown sampling option 'one_at_a_time'"):
        solve(ScriptedEngine([]), "single", one_at_a_time=True)


def test_a_strategy_and_a_verifier_must_agree_on_k():
    with pytest.raises(UsageError, match="same k"):
        make_plan("dts", aggregator="weighted", verifier="confidence:5")


def test_an_option_with_two_meanings_must_name_its_strategy():
    names = ["deepconf", "early-stopping-consistency"]
    with pytest.raises(UsageError, match=r"--set deepconf\.window=4"):
        plan_cells(names, options={"window": [4]})
    cells = plan_cells(names, options={"deepconf.window": [4]})
    assert [cell.plan.strategy.window for cell in cells] == [4, None]


def test_a_separator_can_be_typed_in_a_shell_and_cannot_be_empty():
    assert make_plan("dvts", options={"separator": r"\n"}).strategy.separator == "\n"
    with pytest.raises(UsageError, match="cannot be empty"):
        make_plan("beam-search", options={"separator": ""})


@pytest.mark.parametrize(
    ("plan", "lacking"),
    [
        (make_plan("speculative-rejection"), "resumes"),
        (make_plan("best-of-n", verifier="self-judge"), "logprobs"),
    ],
)
def test_a_server_that_cannot_serve_a_method_is_refused_before_any_work(plan, lacking):
    features = frozenset({"text", "forks", "resumes", "logprobs"} - {lacking})
    with pytest.raises(UsageError, match=f"needs {lacking}, which"):
        check_features("server", features, plan.needs, plan.name)


def test_a_judge_may_be_an_async_object_and_must_give_numbers():
    class Always:
        async def __call__(self, first, second):
            return np.True_

    engine = ScriptedEngine(lambda ask: says(1, 40))
    assert solve(engine, "deepprune", options={"judge": Always()}).stop_reason == "largest-cluster"
    with ptts.Solver(engine=engine) as solver:
        [result] = solver.solve(["Q"], "deepprune", options={"judge": lambda a, b: nan})
    assert "the judge gave nan" in result.error


def test_a_finished_trace_stays_a_rollout_when_it_is_forked_midway():
    async def body(ctx):
        [trace] = await ctx.wait(ctx.start())
        await ctx.wait(ctx.fork(trace, at=2))

    with ptts.Solver(engine=ScriptedEngine(lambda ask: says(1))) as solver:
        [group] = solver.rollouts(["Q"], strategy=as_strategy(body))
    assert [len(rollout.completion_ids) for rollout in group.rollouts] == [5, 7]
