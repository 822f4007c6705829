"""Scripted turns and tools with real delays, for the tests of the tool-calling methods."""

import asyncio
import json
from random import Random

import pytest

import ptts
from ptts.core.problem import Problem, Question
from ptts.core.tools import Tool, ToolResult, ToolSpec
from ptts.scheduler.dispatcher import Job
from ptts.solver.plan import make_plan

delays = pytest.mark.parametrize("jitter", [None, 1, 2])


class Slow(Tool):
    """Takes a random real time, whatever its declared latency. `calls` are those that began."""

    def __init__(self, name, latency=0, reply=None, types=None, read_only=True, **spec):
        properties = {key: {"type": kind} for key, kind in (types or {"x": "string"}).items()}
        schema = {"type": "object", "properties": properties}
        self.spec = ToolSpec(name, "", schema, latency=latency, read_only=read_only, **spec)
        self.calls, self.warmed = [], 0
        self._reply = reply or (lambda **arguments: f"{name} of {[*arguments.values()]}")
        self._random = Random(name)

    async def run(self, arguments, state, seed):
        self.calls.append(dict(arguments))
        await asyncio.sleep(self._random.random() / 300)
        reply = self._reply(**arguments)
        return reply if isinstance(reply, ToolResult) else ToolResult(reply), state

    def warm(self):
        self.warmed += 1


def call(name, **arguments):
    return {"name": name, "arguments": arguments}


def turn(length, *said):
    """Exactly `length` tokens with the end token. Each call, or other text, is one of them."""
    pieces = [
        each if isinstance(each, str) else f"<tool_call>{json.dumps(each)}</tool_call>"
        for each in said
    ]
    return [" so"] * (length - 1 - len(pieces)) + pieces


def outcome(engine, tools, strategy, draft=None, problem="Q", seed=0, **options):
    """One problem's result and traces. The bill must hold all that either engine decoded."""
    roles = {"draft": {"engine": draft}} if draft else None
    with ptts.Solver(engine=engine, tools=tools, roles=roles) as solver:
        jobs = [Job(0, Problem("0", Question(problem)))]
        [ended] = solver._runner.stream(make_plan(strategy, options=options), jobs, seed=seed)
    assert ended.result.error is None, ended.result.error
    engines = [engine, *([draft] if draft else [])]
    assert not any(each.live for each in engines)
    assert ended.result.usage.generated_tokens == sum(each.generated for each in engines)
    return ended
