import pytest
from hypothesis import given
from hypothesis import strategies as st

from ptts.core.tools import ToolResult
from ptts.strategies.llm_compiler.plans import parse_action, parse_task
from tests.agents import Slow, delays, outcome, turn
from tests.scripted import ScriptedEngine
from tests.scripted_tools import interpreter

TOOLS = {
    "f": Slow("f", types={"x": "string", "y": "integer"}).spec,
    "maths.sum": Slow("maths.sum", types={"terms": "array"}).spec,
}


def compiled(plans, verdicts, tools, jitter=None, **options):
    said = (each for pair in zip(plans, verdicts, strict=True) for each in pair)
    engine = ScriptedEngine(lambda ask: next(said), jitter=jitter)
    return outcome(engine, tools, "llm-compiler", **options), engine


def line(length, text):
    return [" "] * (length - 1) + [text + "\n"]


def filled(text, results):
    return parse_task(text, TOOLS).filled(results, TOOLS).arguments


@delays
@pytest.mark.parametrize(("streaming", "joined"), [(True, 70), (False, 85)])
def test_a_task_starts_once_its_line_and_its_inputs_are_there(jitter, streaming, joined):
    plan = [
        *line(10, "1. a()"),
        *line(10, "2. b()"),
        *line(10, '3. c("$2")'),
        *turn(5, "4. join()"),
    ]
    tools = [Slow("a", 50), Slow("b", 5, lambda: "B"), Slow("c", 40)]
    ended, engine = compiled([plan], ["Action: Finish(7)"], tools, jitter, streaming=streaming)
    assert ended.traces[1].spans[0][0] == joined
    assert (ended.result.answer, tools[2].calls) == ("7", [{"x": "B"}])
    assert "1. a()\nResult: a of []\n\n2. b()\nResult: B\n\n3." in engine.asks[1].question


def test_results_replace_placeholders_in_one_pass():
    assert filled('13. f("$12 ${1}")', {1: "x", 12: "y"}) == {"x": "y x"}
    assert filled('3. f("$2 $1")', {1: "x", 2: "$1"}) == {"x": "$1 x"}
    assert filled('2. maths.sum(["$1", [$1], 4])', {1: "3"}) == {"terms": ["3", ["3"], 4]}


def test_a_result_takes_the_type_of_its_parameter():
    assert filled("2. f($1, y=$1)", {1: "7"}) == {"x": "7", "y": 7}


def test_a_price_is_no_placeholder():
    task = parse_task('2. f("$5 meals")', TOOLS)
    assert task.mentions([1]) == []
    assert task.filled({1: "x"}, TOOLS).arguments == {"x": "$5 meals"}


def test_the_answer_runs_to_the_last_bracket():
    assert parse_action("Thought: so (it seems).\nAction: Finish(f(2) = 4)") == (
        "Finish",
        "f(2) = 4",
    )


@pytest.mark.parametrize("source", ["f(x)", 'f("a", 1, 2)', 'f("a", x="b")', 'f("a"', "f(1)(2)"])
def test_other_arguments_than_literals_are_malformed(source):
    assert parse_task(f"1. {source}", TOOLS).call.malformed


@given(st.text("f()[]{}$1\"'\\,=* ", max_size=20))
def test_any_line_is_read_without_an_error(source):
    parse_task(f"2. f({source})", TOOLS).filled({1: "x"}, TOOLS)


def test_a_new_plan_sees_the_last_and_the_last_round_cannot_replan():
    plans = ['1. f("first")\n2. join()', '1. f("second $1")\n2. join()']
    verdicts = ["Thought: too little.\nAction: Replan(more)"] * 2
    ended, engine = compiled(plans, verdicts, [tool := Slow("f")], rounds=2)
    assert tool.calls == [{"x": "first"}, {"x": "second $1"}]
    assert "f of ['first']" in engine.asks[2].question
    assert "too little" in engine.asks[2].question
    assert ["Replan(what" in ask.question for ask in engine.asks[1::2]] == [True, False]
    assert (ended.result.answer, ended.result.stop_reason) == (None, "rounds")


def test_a_failure_stops_what_depends_on_it_and_a_gap_stops_nothing():
    tools = [Slow("f", reply=lambda x: ToolResult("down", ok=False)), Slow("g")]
    plan = '1. f("a")\n3. g("$1")\n4. h(2)\n7. g("b")\n1. g("an example that runs on")\n'
    _, engine = compiled([plan], ["Action: Finish(7)"], tools)
    assert tools[1].calls == [{"x": "b"}]
    assert '3. g("$1")\nResult: Not run, as call 1 failed.' in engine.asks[1].question


@delays
def test_a_write_keeps_its_place(jitter):
    tools = [Slow("read", 30), Slow("write", 10, read_only=False)]
    plan = ['1. read("a")\n2. write("a")\n3. read("a")\n4. read("b")\n5. join()\n']
    ended, _ = compiled([plan], ["Action: Finish(7)"], tools, jitter)
    assert ended.traces[1].spans[0][0] == 1 + 30 + 10 + 30
    assert len(tools[0].calls) == 3


def test_cells_share_a_state_and_a_later_plan_reads_afresh():
    plans = [
        '1. python(code="a")\n2. f("x")\n3. python(code="b")',
        '1. f("x")\n2. python(code="c")',
    ]
    verdicts, tools = ["Action: Replan()", "Action: Finish(7)"], [interpreter(), Slow("f")]
    _, engine = compiled(plans, verdicts, tools)
    assert '2. python(code="c")\nResult: a+b+c' in engine.asks[-1].question
    assert len(tools[1].calls) == 2


def test_what_the_planner_only_thinks_or_does_not_finish_is_not_run():
    plan = ["<think>", '\n1. f("a")\n', "</think>", '\n1. f("b")\n', '2. f("c")', *[" "] * 1000]
    compiled([plan], ["Action: Finish(7)"], [tool := Slow("f")])
    assert tool.calls == [{"x": "b"}]
