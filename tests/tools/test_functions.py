import asyncio
import sys
import threading
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Literal

import numpy as np
import pytest
from pydantic import Field

import ptts
from ptts.core.tools import ToolCall
from ptts.tools import open_tools

HERE = "tests.tools.test_functions"


@dataclass
class Point:
    x: float
    y: float


def add(a: int, /, b: "int" = 1) -> int:
    """Adds two numbers."""
    return a + b


async def move(schema: Point, by: Annotated[Literal["x", "y"], Field(description="The axis.")]):
    return {"to": Point(schema.x + (by == "x"), schema.y), "steps": np.arange(2)}


def untyped(a):
    return a


def opaque(lock: threading.Thread):
    return lock


slow_add = ptts.tool(add, read_only=True, latency=5)


def call(value, **arguments):
    [tool] = open_tools([value])
    result, _ = asyncio.run(tool.run(arguments, None, 0))
    return result.text, result.ok


def test_a_signature_is_the_schema():
    spec, other = (tool.spec for tool in open_tools([add, move]))
    assert (spec.name, spec.description, spec.writes) == ("add", "Adds two numbers.", True)
    assert spec.parameters == {
        "type": "object",
        "properties": {"a": {"type": "integer"}, "b": {"type": "integer", "default": 1}},
        "required": ["a"],
    }
    assert other.parameters["properties"]["by"]["description"] == "The axis."


def test_arguments_are_converted_and_results_are_json():
    assert call(add, a="2") == ("3", True)
    moved = '{"to": {"x": 2.0, "y": 0.0}, "steps": [0, 1]}'
    assert call(move, schema={"x": 1, "y": 0}, by="x") == (moved, True)


def test_wrong_arguments_are_named_to_the_model():
    text, ok = call(add, b="two", c=3)
    assert not ok
    assert all(fault in text for fault in ("a: Field required", "b: Input should be", "c: Extra"))


def test_what_a_partial_binds_is_hidden_from_the_model():
    bound = partial(add, b=40)
    assert [*open_tools([bound])[0].spec.parameters["properties"]] == ["a"]
    assert (call(bound, a=2), call(bound, a=2, b=0)[1]) == (("42", True), False)


def test_a_failure_or_a_timeout_is_a_result():
    def fetch():
        raise OSError("cannot reach https://127.0.0.1/v1?key=secret")

    def leave():
        sys.exit(3)

    def hang():
        over.wait()

    over = threading.Event()
    assert call(fetch) == ("Error: OSError: cannot reach https://127.0.0.1", False)
    assert call(leave) == ("Error: SystemExit: 3", False)
    assert call(ptts.tool(hang, timeout=0.05)) == ("Error: timed out after 0.05 s", False)
    over.set()


@pytest.mark.parametrize(
    ("value", "read_only", "allow_writes", "latency"),
    [
        (f"{HERE}:add", False, False, 0),
        (f"{HERE}:add,read-only,latency=50", True, False, 50),
        (f"{HERE}:add, allow_writes=true", False, True, 0),
        (f"{HERE}:slow_add,latency=7", True, False, 7),
        (ptts.tool(add, allow_writes=["add"], latency=lambda c: c.arguments["a"]), False, True, 9),
    ],
)
def test_what_the_user_vouches_for(value, read_only, allow_writes, latency):
    [tool] = open_tools([value])
    spec = tool.spec
    assert (spec.read_only, spec.allow_writes) == (read_only, allow_writes)
    assert spec.latency_of(ToolCall("add", {"a": 9})) == latency
    assert call(value, a=1) == ("2", True)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ("python", "must be a list"),
        (["pyton"], "Did you mean 'python'"),
        ([f"{HERE}:missing"], "cannot load tool"),
        ([f"{HERE}:add,readonly"], "Did you mean 'read_only'"),
        ([f"{HERE}:add,latency=-1"], "at least 0"),
        ([f"{HERE}:add,latency"], "whole number"),
        ([f"{HERE}:add,timeout=0"], "above 0"),
        ([f"{HERE}:add,read_only=1"], "true, false or a list"),
        ([f"{HERE}:add,env=HOME"], "for an MCP server"),
        ([{"type": "function"}], "not dict"),
        ([Point], "not a class"),
        ([lambda: 1], "define it with def"),
        ([untyped], "untyped cannot be a tool: its parameter a has no type annotation"),
        ([opaque], "opaque cannot be a tool.*Thread"),
        ([add, slow_add], "two tools are named 'add'"),
    ],
)
def test_a_bad_value_is_explained(values, message):
    with pytest.raises(ptts.PttsError, match=message):
        open_tools(values)
