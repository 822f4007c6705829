import json
import re

import pytest

from tests.agents import Slow, call, delays, outcome, turn
from tests.scripted import ScriptedEngine

FUSED = "by_date__by_cloud"


def tools(writes=False):
    limit = {"limit": "integer"}
    filters = Slow("by_date", 30, types=limit), Slow("by_cloud", 50, None, limit, not writes)
    return [Slow("load"), *filters, Slow("plot")]


def model(groups, *turns, jitter=None):
    """The fuser takes 15 tokens, and the reply after the turns 1."""

    def script(ask):
        if "needed together" in ask.question:
            return turn(15, f"\n{groups}")
        return [*turns, []][ask.so_far.count("</tool_response>")]

    return ScriptedEngine(script, jitter=jitter)


@pytest.mark.parametrize(
    ("groups", "seen"),
    [
        ("- by_date, by_cloud.", ["load", FUSED, "plot"]),
        ("by_date, by_cloud\nby_cloud, plot", ["load", FUSED, "plot"]),
        ("by_date", ["load", "by_date", "by_cloud", "plot"]),
        ("by_size, by_name", ["load", "by_date", "by_cloud", "plot"]),
    ],
)
def test_a_group_takes_the_place_of_its_members(groups, seen):
    ended = outcome(engine := model(groups), tools(), "vote", fuse=True, n=2)
    lines = re.findall(r'^\{"name".*', engine.asks[-1].question.partition("To call")[0], re.M)
    assert [json.loads(line)["name"] for line in lines] == seen
    assert [trace.place for trace in ended.traces] == [(0,), (1,)]
    assert ended.result.usage.generated_tokens == 15 + 2


def test_each_member_gets_its_own_arguments_and_one_result_goes_back():
    both = call(FUSED, by_date={"limit": 5}, by_cloud={"limit": 9})
    engine = model("by_date, by_cloud", turn(5, both), turn(5, call(FUSED, by_cloud={"limit": 1})))
    result = outcome(engine, given := tools(), "single", fuse=True).result
    assert [tool.calls for tool in given[1:3]] == [[{"limit": 5}], [{"limit": 9}, {"limit": 1}]]
    assert "by_date: by_date of [5]\nby_cloud: by_cloud of [9]\n</tool_response>" in result.text


@pytest.mark.parametrize("arguments", [{}, {"limit": 5}, {"by_date": {}, "by_cloud": 9}])
def test_a_malformed_fused_call_runs_no_member(arguments):
    engine = model("by_date, by_cloud", turn(5, call(FUSED, **arguments)))
    result = outcome(engine, tools(), "single", fuse=True).result
    assert result.usage.tool_executions == 0
    assert "one or more of by_date, by_cloud" in result.text


@delays
@pytest.mark.parametrize(("writes", "tokens"), [(False, 95), (True, 125)])
def test_members_run_at_once_unless_one_writes(jitter, writes, tokens):
    apart = model("", turn(20, call("by_date")), turn(20, call("by_cloud")), jitter=jitter)
    assert outcome(apart, tools(writes), "single").result.usage.sequential_tokens == 120 + 1
    fused = model(
        "by_date, by_cloud", turn(30, call(FUSED, by_date={}, by_cloud={})), jitter=jitter
    )
    usage = outcome(fused, tools(writes), "single", fuse=True).result.usage
    assert usage.sequential_tokens == tokens + 1


def test_a_fused_call_can_be_guessed():
    fused = call(FUSED, by_date={"limit": 5}, by_cloud={"limit": 9})
    draft = ScriptedEngine(lambda ask: [] if "You called" in ask.question else turn(10, fused))
    engine = model("by_date, by_cloud", turn(30, fused))
    usage = outcome(engine, tools(), "single", draft, fuse=True, guess="draft").result.usage
    assert (usage.sequential_tokens, usage.tool_executions) == (15 + 10 + 50 + 1, 2)
