import json

import pytest

import ptts
from ptts.strategies.simple_tool import NULL
from tests.agents import Slow, delays, outcome
from tests.scripted import ScriptedEngine


def tools():
    return [
        Slow("move", types={"x": "integer", "y": "integer"}),
        Slow("say", types={"text": "string"}),
    ]


def heads(jitter=None, **said):
    """A head that is not given says null."""

    def script(ask):
        name = ask.so_far.strip("<>")
        return [*said[name], f"</{name}>"] if name in said else [NULL]

    return ScriptedEngine(script, jitter=jitter)


@delays
def test_a_call_takes_as_long_as_its_longest_head(jitter):
    engine = heads(jitter, function=["d", "raw"], arg1=list("1234"), arg2=["a"])
    draw = Slow("draw", types={"n": "integer", "label": "string", "size": "number"})
    ended = outcome(engine, [draw], "simple-tool")
    assert draw.calls == [{"n": 1234, "label": "a"}]
    assert ended.result.usage.sequential_tokens == 5
    assert sum(sum(trace.mask) for trace in ended.traces) == 11
    assert jitter or ended.result.usage.generated_tokens == 11
    assert len({ask.question for ask in engine.asks}) == 1


@pytest.mark.parametrize(
    ("name", "value", "arguments"),
    [
        ("say", "Hello", {"text": "Hello"}),
        ("say", "007", {"text": "007"}),
        ("move", "-3", {"x": -3}),
    ],
)
def test_a_head_is_a_parameter_of_the_chosen_tool_and_has_its_type(name, value, arguments):
    result = outcome(heads(function=[name], arg1=[value]), tools(), "simple-tool").result
    assert result.text.splitlines()[0] == json.dumps({"name": name, "arguments": arguments})
    assert json.loads(result.answer)["arguments"] == arguments


@pytest.mark.parametrize(
    ("said", "reason"),
    [
        ({"arg1": ["Hello"]}, "no-call"),
        ({"function": ["say"], "arg1": [" on"] * 40}, "length"),
        ({"function": ["sing"]}, "call-failed"),
    ],
)
def test_no_tool_is_run_on_a_null_cut_or_unknown_call(said, reason):
    result = outcome(heads(**said), given := tools(), "simple-tool").result
    assert (result.answer, result.stop_reason) == (None, reason)
    assert not any(tool.calls for tool in given)


def test_the_prompt_may_be_the_one_it_was_trained_on():
    engine = heads(content=["Sure."])
    result = outcome(engine, tools(), "simple-tool", prompt="{tools}|{query}", content=True).result
    assert engine.asks[0].question.startswith('{"type": "function"')
    assert (engine.asks[0].question[-4:], result.text) == ("}}|Q", "Sure.")


def test_a_tool_with_seven_parameters_is_refused_before_any_work():
    wide = Slow("wide", types=dict.fromkeys("abcdefg", "string"))
    with (
        ptts.Solver(engine=(engine := heads()), tools=[wide]) as solver,
        pytest.raises(ptts.PttsError, match="wide has 7 parameters"),
    ):
        solver.solve(["Q"], "simple-tool")
    assert not engine.asks
