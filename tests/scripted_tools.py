"""Tools, and scripts that call them, for tests on the scripted engine."""

import asyncio
import json
from random import Random

import ptts
from ptts.core.tools import Tool, ToolResult, ToolSpec
from tests.scripted import END, ScriptedEngine, as_strategy


class ScriptedTool(Tool):
    """`reply` is its output, or a function of a call's arguments. With `jitter`, each call really
    takes up to 3 ms. A stateful one outputs the code of all its cells, joined by `+`."""

    def __init__(self, name, reply="done", *, jitter=None, pause=0.0, **spec):
        self.spec = ToolSpec(name, **spec)
        self.started, self.finished, self.cancelled, self.released = [], [], [], []
        self.wait_for = lambda: True
        self._reply, self._pause = reply, pause
        self._random = None if jitter is None else Random(jitter)

    async def run(self, arguments, state, seed):
        self.started.append(arguments)
        try:
            await asyncio.sleep(
                self._pause + (self._random.random() * 0.003 if self._random else 0)
            )
            while not self.wait_for():
                await asyncio.sleep(0.001)
        except asyncio.CancelledError:
            self.cancelled.append(arguments)
            raise
        self.finished.append(arguments)
        reply = self._reply(**arguments) if callable(self._reply) else self._reply
        if self.spec.stateful:
            state = (*(state or ()), arguments["code"])
            reply = "+".join(state) if reply == "done" else reply
        return reply if isinstance(reply, ToolResult) else ToolResult(reply), state

    def release(self, states):
        self.released += states


def reader(name, reply="done", latency=0, **more):
    return ScriptedTool(name, reply, read_only=True, latency=latency, **more)


def interpreter(reply="done", latency=0, **more):
    return ScriptedTool("python", reply, stateful=True, latency=latency, **more)


def words(count, word="step"):
    return [f" {word}"] * count


def cell(code, length=1):
    """A cell of the format `fences`, in exactly so many tokens."""
    return [*words(length - 1), f"\n```python\n{code}\n```"]


def call(name, **arguments):
    """One token that holds a call of the format `hermes`."""
    return f"<tool_call>{json.dumps({'name': name, 'arguments': arguments})}</tool_call>"


def turn(*calls, length=0):
    """Such calls and the end token, in exactly so many tokens if `length` is given."""
    return [*words(length - len(calls) - 1), *calls, ""]


def boxed(answer, length=2):
    """A last turn of so many tokens, its end token included."""
    return [*words(length - 2), f" \\boxed{{{answer}}}", ""]


def playing(*scripts, **arguments):
    """An engine on which each sample says its list of tokens, whatever is inserted between them.
    `""` is the end token. The last script serves all further samples, and forks follow their
    roots'. Where a script is a function, it gets the `Ask`, and gives that list."""

    def script(ask):
        given = scripts[min(ask.index, len(scripts) - 1)]
        tokens = given(ask) if callable(given) else given
        ids = [engine.format.encode([token])[0] if token else END for token in tokens]
        said = 0
        for id_ in ask.request.prompt[ask.request.reply_from :]:
            said += said < len(ids) and id_ == ids[said]
        return [*tokens[said:], ""][: [*tokens[said:], ""].index("")]

    return (engine := ScriptedEngine(script, **arguments))


def solve_with(engine, tools, strategy="single", problem="Q", *, tool_format=None, **arguments):
    """One problem's result, which may be an error."""
    with ptts.Solver(engine=engine, tools=tools, tool_format=tool_format) as solver:
        [result] = solver.solve([problem], strategy, **arguments)
    assert not engine.live
    return result


def run_with(engine, tools, body, needs=None, **arguments):
    """The result of `async def body(ctx)`; a failed assertion in it fails the test."""
    result = solve_with(engine, tools, as_strategy(body, needs), **arguments)
    assert result.error is None, result.error
    return result
