"""Reading and writing calls, on a format whose tokens are words."""

import gzip
import json
import re
from dataclasses import replace
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ptts
from ptts.core.problem import Question
from ptts.core.tokens import Tokens
from ptts.core.tool_format import InterruptFormat, Stretch, typed_value
from ptts.core.tools import ToolCall, ToolResult, ToolSpec
from ptts.engines.tool_formats import TOOL_FORMATS, check_tool_format
from ptts.runtime.conditions import first_hit, new_watch
from tests.scripted import Words

CELLS = ["fences", "qwen-math", "retool", "openmath"]
FUNCTIONS = ["hermes", "qwen-xml", "glm", "llama", "mistral", "harmony", "async-lm"]
PYTHON = ToolSpec("python", "Runs code.", {"properties": {"code": {"type": "string"}}})
KINDS = {"text": "string", "count": "integer", "flag": "boolean", "items": "array"}
FIND = ToolSpec("find", "Finds.", {"properties": {k: {"type": v} for k, v in KINDS.items()}})
CALL = '<tool_call>\n{"name": "find", "arguments": {"count": 1}}\n</tool_call>'
ONE = ToolCall("find", {"count": 1})
MARKUP = re.split(
    " ",
    "<tool_call> </tool_call> <function=find> </function> <parameter=count> </parameter> <arg_key> "
    "</arg_key> <arg_value> </arg_value> [TOOL_CALLS] [ARGS] <|python_tag|> <|channel|> <|call|> "
    "<|message|> to=functions.find to=python [CALL] [HEAD] [END] [TRAP] find ( ) { } [ ] : , = 1 "
    '"name" "find" "arguments" "parameters" <think> </think> <code> </code> ``` ```python\n \n \0',
)


def format_of(name, tools=None, words=None):
    tools = tools or ([PYTHON] if name in CELLS else [PYTHON, FIND])
    return (words or Words()).tool_format(name, tools)


def inserted(name, stretch, *texts, **arguments):
    answered = [(replace(ONE, id="a"), ToolResult(text)) for text in texts]
    format = format_of(name, words=(words := Words()))
    return words.decode(format.insertion(stretch, answered, **arguments).ids)


def fires_after(watch, pieces):
    """The text up to the token on which a watch fires."""
    tokens = Tokens((words := Words()).decode, None)
    tokens.extend(words.encode(pieces), None)
    at = first_hit(new_watch(watch), tokens, 0, len(pieces))
    return at and "".join(pieces[:at])


def test_every_format_is_tested():
    assert {*CELLS, *FUNCTIONS, "response-template"} == set(TOOL_FORMATS)


@pytest.mark.parametrize("name", FUNCTIONS)
@settings(max_examples=20)
@given(
    st.fixed_dictionaries(
        {},
        optional={
            "text": st.sampled_from(["007", "true", "", " a\n b\n", '"\\frac{1}{2}"']) | st.text(),
            "count": st.integers(),
            "flag": st.booleans(),
            "items": st.lists(st.integers() | st.none() | st.text(max_size=3), max_size=3),
        },
    )
)
def test_a_call_is_read_as_it_was_written(name, arguments):
    format, call = format_of(name), ToolCall("find", arguments)
    for ended in False, True:
        assert format.calls(Stretch(format.write([call]), ended)) == [call]
    assert not format.without_calls(format.write([call])).strip()


@pytest.mark.parametrize("name", CELLS + FUNCTIONS)
@settings(max_examples=30)
@given(st.lists(st.sampled_from(MARKUP), max_size=14).map("".join), st.booleans())
def test_any_text_gives_calls_that_can_be_answered(name, text, ended):
    format = format_of(name)
    calls = format.calls(stretch := Stretch(text, ended))
    assert all(call.malformed or isinstance(call.arguments, dict) for call in calls)
    assert format.insertion(stretch, [(c, ToolResult("")) for c in calls], notice="Go on.").ids
    assert len(format.without_calls(text)) <= len(text)


@pytest.mark.parametrize("name", CELLS)
@given(st.sets(st.integers(1, 60)))
def test_a_watch_fires_on_the_token_that_closes_a_cell_however_it_is_split(name, cuts):
    format, call = format_of(name), ToolCall("python", {"code": "x = [1]\nprint(x)"})
    cell = "Try `x`:\n" + format.write([call])
    edges = sorted({0, *(cut for cut in cuts if cut < len(cell)), len(cell)})
    pieces = [cell[start:stop] for start, stop in pairwise(edges)]
    assert (
        fires_after(format.watch(pieces[0][:3]), [pieces[0][3:], *pieces[1:], " So"])
        == cell[len(pieces[0][:3]) :]
    )
    assert format.calls(Stretch(cell)) == [call]


@pytest.mark.parametrize("rest", ["", "\n", "\n```", "\n```output", "\n```output\n"])
def test_only_what_is_missing_of_an_output_fence_is_inserted(rest):
    cell = "```python\nprint(1)\n```"
    assert format_of("fences").calls(Stretch(cell + rest))
    assert rest + inserted("fences", Stretch(cell + rest), "1\n") == "\n```output\n1\n```\n"


def test_what_is_no_cell():
    fences, cell = format_of("fences"), "```python\nprint(1)\n```"
    for text in "```text\n1\n```", "```python\nprint(1)", cell + "\nSo it is 1.":
        assert fences.calls(Stretch(text)) == []
    assert fences.calls(Stretch("\\boxed{1}\n" + cell))
    assert format_of("qwen-math").calls(Stretch("\\boxed{1}\n" + cell)) == []
    [call] = fences.calls(Stretch("1. Run:\n   ```python\n   if x:\n       y\n   ```"))
    assert call.arguments == {"code": "if x:\n    y"}
    assert fences.without_calls('```python\nprint("\\boxed{9}")\n```\nHm.') == "\nHm."


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("retool", "\n<interpreter>\n1</interpreter>\n\n```system\nLast run.\n```\n"),
        ("openmath", "\n```output\n1\n```\n```system\nLast run.\n```\n"),
        ("async-lm", " [INTR] a [HEAD] 1 [END] [INTR] notice [HEAD] Last run. [END]"),
    ],
)
def test_output_and_notices(name, expected):
    assert inserted(name, Stretch(""), "1", notice="Last run.") == expected


@pytest.mark.parametrize("name", ["fences", "retool", "openmath", "hermes", "async-lm"])
@given(st.lists(st.sampled_from([*MARKUP, "`", "</interpreter>", "</tool_response>"])).map("".join))
def test_output_adds_no_tag(name, output):
    own = {"hermes": ["</tool_response>", "<tool_call>"], "async-lm": ["[END]", "[CALL]"]}
    tags = [
        "<think>",
        "</think>",
        *own.get(name, ["```"]),
        *["</interpreter>"] * (name == "retool"),
    ]
    given, empty = (inserted(name, Stretch(""), text, notice=text or "-") for text in (output, ""))
    assert [given.count(tag) for tag in tags] == [empty.count(tag) for tag in tags]


@pytest.mark.parametrize(
    ("text", "ended", "calls"),
    [
        (f"{CALL}\n{CALL}", True, 2),
        (f"{CALL} Let me wait.", True, 1),
        (f"{CALL} Let me", False, 0),
        (CALL.removesuffix("</tool_call>"), True, 1),
        (CALL.removesuffix("</tool_call>"), False, 0),
        ("I need no <tool_call> here.", True, 0),
        (f"<think>I could write {CALL}.</think>It is 3.", True, 0),
        (f"I could write {CALL}.\n</think>\n{CALL}", True, 1),
        (f"<think>I could write {CALL}, and will: {CALL}", True, 1),
    ],
)
def test_which_calls_are_meant(text, ended, calls):
    assert format_of("hermes").calls(Stretch(text, ended)) == [ONE] * calls


@pytest.mark.parametrize(
    ("name", "text", "call"),
    [
        ("hermes", '<tool_call>{"name": "f", "arguments": "{\\"a\\": 1}"}</tool_call>', {"a": 1}),
        ("hermes", '<tool_call>{"name": "f", "arguments": {"a": "1\n2"}}', {"a": "1\n2"}),
        (
            "hermes",
            '<tool_call>{"name":"f","arguments":{"a":"</tool_call>"}}',
            {"a": "</tool_call>"},
        ),
        ("llama", '<|python_tag|>{"type": "function", "name": "f", "parameters": {}}', {}),
        ("llama", '<|python_tag|>f.call(query="a")<|eom_id|>', {"query": "a"}),
        ("llama", "<|python_tag|>print(1)", {"code": "print(1)"}),
        ("mistral", '[TOOL_CALLS] [{"name": "f", "arguments": {"a": 1}}]', {"a": 1}),
        ("mistral", '[TOOL_CALLS]f[CALL_ID]a1b2c3d4e[ARGS]{"a": 1}', {"a": 1}),
        ("harmony", ' to=functions.f<|channel|>commentary json<|message|>{"a": 1}', {"a": 1}),
        (
            "harmony",
            "<|channel|>analysis<|message|>Send to=x.<|end|><|start|>assistant<|channel|>analysis "
            "to=python code<|message|>1 < 2<|call|>",
            {"code": "1 < 2"},
        ),
        ("async-lm", '[CALL] find("a", flag=true) [END]', {"text": "a", "flag": True}),
    ],
)
def test_other_ways_to_write_a_call(name, text, call):
    [read] = format_of(name).calls(Stretch(text, ended=True))
    assert (read.arguments, read.malformed) == (call, None)
    assert read.name in ("f", "python", "find")


@pytest.mark.parametrize(
    ("name", "text", "reason"),
    [
        ("hermes", '<tool_call>{"name": "find", </tool_call>', "not valid JSON"),
        ("hermes", '<tool_call>{"arguments": {}}</tool_call>', '"name"'),
        ("hermes", '<tool_call>{"name": "find", "arguments": [1]}</tool_call>', "JSON object"),
        ("hermes", "<tool_call>" + "[" * 100_000, "not valid JSON"),
        ("qwen-xml", "<tool_call><function=find><parameter=count>1</function>", "</parameter>"),
        ("llama", '{"name": "find", "parameters": {', "not valid JSON"),
        ("mistral", "[TOOL_CALLS]find[ARGS]{count: 1}", "not valid JSON"),
        ("async-lm", "[CALL] a [HEAD] find(count=open('x')) [END]", "literal"),
        ("async-lm", "[CALL] a [HEAD] find(1, text=2) [END]", "once"),
    ],
    ids=lambda value: value[:20],
)
def test_a_malformed_call_says_why(name, text, reason):
    [call] = format_of(name).calls(Stretch(text, ended=True))
    assert reason in call.malformed


def test_json_that_is_an_answer_is_no_call():
    assert format_of("llama").calls(Stretch('{"name": "Ada", "age": 36}', ended=True)) == []
    final = "<|channel|>final<|message|>Send it to=functions.find"
    assert format_of("harmony").calls(Stretch(final, ended=True)) == []


def test_interrupt_markup():
    format = format_of("async-lm", [replace(FIND, latency=50)], words := Words())
    assert isinstance(format, InterruptFormat)
    assert not isinstance(format_of("hermes"), InterruptFormat)
    assert '"takes_tokens": 50' in words.decode(format.prompt(Question("Q"))[0])
    text = fires_after(format.watch(), ["[CALL]", " a [HEAD] find(count=1) [END", "][", "TRAP]"])
    assert format.calls(Stretch(text)) == [replace(ONE, id="a")]
    assert format.insertion(Stretch(""), [(ONE, ToolResult("unasked"))]).ids == []
    blocks = [format.in_block(text) for text in ("a [CA", "[CALL] a [EN", "[TRAP][END]", "a")]
    assert blocks == [True, True, False, False]
    assert format.traps(fires_after(format.watch(), ["[TRAP", "][", "END", "]", " a"]))
    assert format.forged_at(fires_after(format.watch(), ["So", " [INTR]", " a"])) == 3


@pytest.mark.parametrize(
    ("text", "schema", "value"),
    [
        ("007", {"type": "string"}, "007"),
        ("-3", {"type": "integer"}, -3),
        ("true", {"type": "integer"}, "true"),
        ("True", {"type": "boolean"}, True),
        ("None", {"anyOf": [{"type": "string"}, {"type": "null"}]}, None),
        ("null", {"type": "string"}, "null"),
        ("[1]", {}, [1]),
    ],
)
def test_bare_text_is_typed_by_its_schema(text, schema, value):
    assert repr(typed_value(text, schema)) == repr(value)


def test_a_format_is_checked_before_any_model():
    with pytest.raises(ptts.PttsError, match="Did you mean 'fences'"):
        check_tool_format("fence", [PYTHON])
    with pytest.raises(ptts.PttsError, match="cannot call 'find'"):
        check_tool_format("fences", [PYTHON, FIND])
    with pytest.raises(ptts.PttsError, match="needs a tool"):
        check_tool_format("hermes", [])


def rows(data, name):
    with gzip.open(data / f"tools/{name}.jsonl.gz", "rt", encoding="utf-8") as lines:
        return [*map(json.loads, lines)]


def test_recorded_traces_of_tora_are_rebuilt_to_the_letter(data):
    format, cells = format_of("fences", words=(words := Words())), 0
    for trace in (trace for row in rows(data, "fences-gsm8k") for trace in row["traces"]):
        text = trace["text"]
        stretch = Stretch(fires_after(format.watch(), text.replace("`", "\0`\0").split("\0")))
        [call] = format.calls(stretch)
        output = text.partition("```output\n")[2].partition("\n```")[0]
        added = words.decode(format.insertion(stretch, [(call, ToolResult(output))]).ids)
        cells += text.startswith(format.write([call]) + added)
    assert cells == 760


@pytest.mark.parametrize("name", FUNCTIONS)
def test_all_calls_of_bfcl_are_read_back(name, data):
    calls = 0
    for row in rows(data, "bfcl"):
        schemas = json.dumps(row["tools"]).replace('"dict"', '"object"')
        tools = [ToolSpec(**tool) for tool in json.loads(schemas.replace('"float"', '"number"'))]
        format = format_of(name, tools)
        for right in row["calls"]:
            firsts = {key: values[0] for key, values in right["allowed"].items()}
            call = ToolCall(right["tool"], {k: v for k, v in firsts.items() if v not in ("", None)})
            read = format.calls(Stretch(format.write([call]), ended=True))
            calls += read == [call]
    assert calls == 1186
