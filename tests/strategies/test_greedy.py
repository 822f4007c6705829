"""Which strategies make sense at temperature 0."""

import pytest

import ptts
from ptts.strategies import STRATEGIES
from tests.agents import Slow, outcome
from tests.scripted import ScriptedEngine, says

GREEDY = {"single", "deer", "latent", "skeleton-of-thought", "dts", "group-think", "parallel-r1"}
FOR_TOOLS = {"llm-compiler", "speculative-planning", "speculative-actions", "simple-tool"}


def is_refused(strategy, **arguments):
    engine = ScriptedEngine(lambda ask: says(7), probe=lambda ask: 7)
    engine.features |= {"shared-attention", "hidden-states", "trials"}
    tools = [Slow("look")] if strategy in FOR_TOOLS else None
    with ptts.Solver(engine=engine, tools=tools) as solver:
        try:
            [result] = solver.solve(["Q"], strategy, temperature=0, **arguments)
        except ptts.PttsError as error:
            return "temperature" in str(error)
    assert result.error is None
    return False


@pytest.mark.parametrize("strategy", STRATEGIES.builtin)
def test_only_those_that_would_pay_for_copies_are_refused(strategy):
    assert is_refused(strategy) is (strategy not in GREEDY | FOR_TOOLS)


@pytest.mark.parametrize(("team", "refused"), [("dts", True), ("latent", False)])
def test_greedy_teams_differ_only_through_noise_of_their_own(team, refused):
    assert is_refused("m1-parallel", options={"team": team}) is refused


@pytest.mark.parametrize("strategy", sorted(FOR_TOOLS))
def test_those_for_tools_are_refused_without_any(strategy):
    with (
        ptts.Solver(engine=(engine := ScriptedEngine([]))) as solver,
        pytest.raises(ptts.PttsError, match=f"{strategy} needs a tool"),
    ):
        solver.solve(["Q"], strategy)
    assert not engine.asks


@pytest.mark.parametrize("strategy", sorted(FOR_TOOLS))
@pytest.mark.parametrize("options", [{"guess": "draft"}, {"results": "interrupt"}])
def test_an_option_that_they_would_ignore_is_refused(strategy, options):
    with pytest.raises(ptts.PttsError, match="outside a trace"):
        outcome(ScriptedEngine([]), [Slow("look")], strategy, **options)
