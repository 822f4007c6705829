"""The ten tool-calling methods beside ordinary parallel calls, on the right calls of BFCL.

The models are scripts, counted in SmolLM2's tokens, so this measures schedules and not whether a
model can follow a format. Every turn of the main model reasons first, and the last one answers.
A guess is right in four cases of five, and no tool's result is ever guessed right.
"""

import json
import logging
import re
from argparse import ArgumentParser
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tool_methods_script import Canned, ScriptEngine, rows_of
from transformers import AutoTokenizer

import ptts
from ptts.core.engine import Request
from ptts.core.result import Usage
from ptts.core.tools import ToolCall, ToolResult, ToolSpec
from ptts.engines import DEMO_MODEL
from ptts.engines.chat import ChatFormat
from ptts.engines.loading import ModelSpec
from ptts.engines.tool_formats import tool_format_of
from ptts.engines.tool_formats.parsing import write_python_call
from ptts.guessers.mining import Miner, Run
from ptts.guessers.patterns import Patterns
from ptts.strategies.simple_tool import ARGUMENT_HEADS, NULL, TAGS
from tests.even_pace import even_pace

logging.disable(logging.INFO)

LATENCIES = 0, 10, 100, 1000
ANSWER = " It is done."
_INTERRUPT = re.compile(r" \[INTR\].*?\[END\]| \[TRAP\]\[END\]")

Say = Callable[[str, str], str]
"""From a request's prompt and its reply so far to the rest of the turn."""


class Case:
    """One problem, and what each model says about it under each method."""

    def __init__(self, row: dict[str, Any], format: ChatFormat, reasoning: int, hit: bool) -> None:
        self.problem, self.format, self.thought = row["problem"], format, " so" * reasoning
        self.specs = [ToolSpec(**tool, read_only=True) for tool in row["tools"]]
        self.calls = [
            ToolCall(call["tool"], first_allowed(call["allowed"])) for call in row["calls"]
        ]
        self.guesses = self.calls if hit else [replace(c, arguments={}) for c in self.calls]
        self.write = tool_format_of(format, "hermes", self.specs).write
        self.write_async = tool_format_of(format, "async-lm", self.specs).write

    def methods(self) -> Iterator[tuple[str, list[Say], str, dict[str, Any]]]:
        """Each with a script for each of its requests to `solve`, its strategy and its options."""
        together = [self.in_turns(self.calls, len(self.calls))]
        runs = [Run(self.problem, [(c, ToolResult("ok")) for c in self.calls])] * Miner.support
        yield "parallel calls", together, "single", {}
        yield "one call a turn", [self.in_turns(self.calls, 1)], "single", {}
        yield "width=3", [self.in_turns(self.calls, 4)], "single", {"width": 3}
        yield "fuse", [self.fused], "single", {"fuse": True}
        yield "results=interrupt", [self.interrupted], "single", {"results": "interrupt"}
        yield "results=notify", [self.notified], "single", {"results": "notify"}
        yield "guess=draft", together, "single", {"guess": "draft", "guess.tokens": 1000}
        yield (
            "guess=patterns",
            together,
            "single",
            {"guess": Patterns().knowing(Miner().mine(runs))},
        )
        yield "llm-compiler", [self.planned], "llm-compiler", {}
        yield "speculative-planning", [self.stepwise], "speculative-planning", {}
        yield "speculative-actions", [self.stepwise], "speculative-actions", {}
        yield "simple-tool", [*map(self.heads, self.calls)], "simple-tool", {"head_tokens": 256}

    def in_turns(self, calls: Sequence[ToolCall], width: int) -> Say:
        def say(prompt: str, reply: str) -> str:
            now = calls[reply.count("</tool_response>") :][:width]
            return self.thought + (self.write(now) if now else ANSWER)

        return say

    def fused(self, prompt: str, reply: str) -> str:
        names = list(dict.fromkeys(call.name for call in self.calls))
        if "Which of them will be needed together" in prompt:
            return ", ".join(names) if names[1:] else "none"
        groups: list[dict[str, Any]] = []
        for call in self.calls:
            if not groups or call.name in groups[-1]:
                groups.append({})
            groups[-1][call.name] = call.arguments
        calls = [ToolCall("__".join(names), each) for each in groups] if names[1:] else self.calls
        return self.in_turns(calls, len(calls))(prompt, reply)

    def interrupted(self, prompt: str, reply: str) -> str:
        named = [replace(call, id=f"c{at}") for at, call in enumerate(self.calls)]
        calling, own = self.thought + self.write_async(named), _INTERRUPT.sub("", reply)
        if len(own) >= len(calling) and reply.count("[INTR]") < len(named):
            return " [TRAP][END]"
        return (calling + self.thought + ANSWER)[len(own) :]

    def notified(self, prompt: str, reply: str) -> str:
        if reply and reply.count("has returned.]") < len(self.calls):
            return "Waiting."
        return self.thought + (ANSWER if reply else self.write(self.calls))

    def planned(self, prompt: str, reply: str) -> str:
        if "Plan the tool calls" not in prompt:
            return f"{self.thought}\nAction: Finish(done)"
        lines = [*map(write_python_call, self.calls), "join()"]
        return self.thought + "".join(f"\n{at}. {line}" for at, line in enumerate(lines, 1))

    def stepwise(self, prompt: str, reply: str) -> str:
        return self.thought + (ANSWER if "You called" in prompt else self.write(self.calls))

    def heads(self, call: ToolCall) -> Say:
        [spec] = [spec for spec in self.specs if spec.name == call.name]
        values = map(call.arguments.get, spec.parameters["properties"])
        parts = {"function": call.name, **dict(zip(ARGUMENT_HEADS, values, strict=False))}

        def say(prompt: str, reply: str) -> str:
            if (part := parts.get(head := reply.strip("<>"))) is None:
                return NULL
            return f"{part if isinstance(part, str) else json.dumps(part)}</{head}>"

        return say

    def draft(self, prompt: str, reply: str) -> str:
        if "what comes back from" in prompt:
            return json.dumps(["failed"] * len(self.calls))
        if "You called" in prompt:
            return ANSWER
        if "guesses at" in prompt:
            return json.dumps([{"name": c.name, "arguments": c.arguments} for c in self.guesses])
        return self.write(self.guesses)

    def measured(self) -> Iterator[tuple[str, int, Usage]]:
        tools = [Canned(replace(spec, latency=lambda call: latency)) for spec in self.specs]
        engine = self._engine(lambda prompt, reply: script(prompt, reply))
        roles = {"draft": {"engine": self._engine(self.draft)}}
        with ptts.Solver(engine=engine, roles=roles, tools=tools, max_tokens=10**4) as solver:
            for latency in LATENCIES:
                for method, scripts, strategy, options in self.methods():
                    total = Usage()
                    for script in scripts:  # noqa: B007 - the engine reads it
                        with even_pace() as decoded:
                            [result] = solver.solve([self.problem], strategy, options=options)
                        assert result.error is None, (method, result.error)
                        total.add(replace(result.usage, generated_tokens=decoded.total()))
                    assert total.tool_executions >= len({call.key for call in self.calls}), method
                    yield method, latency, total

    def _engine(self, say: Say) -> ScriptEngine:
        format = self.format

        def script(request: Request) -> list[int]:
            parts = request.prompt[: request.reply_from], request.prompt[request.reply_from :]
            said = say(*(format.tokenizer.decode(list(ids)) for ids in parts))
            return [*format.encode(said), format.tokenizer.eos_token_id]

        return ScriptEngine(format, script)


def first_allowed(allowed: Any) -> Any:
    """BFCL lists the accepted values of each key, where "" means that it may be left out."""
    if isinstance(allowed, dict):
        return {
            key: first_allowed(each[0]) for key, each in allowed.items() if each and each[0] != ""
        }
    return list(map(first_allowed, allowed)) if isinstance(allowed, list) else allowed


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="bfcl.jsonl.gz")
    parser.add_argument("--every", type=int, default=1, help="take only every so many cases")
    parser.add_argument("--reasoning", type=int, default=100, help="tokens before each turn")
    args = parser.parse_args()
    rows = [
        row
        for row in rows_of(args.file)
        if all(
            len(tool["parameters"]["properties"]) <= len(ARGUMENT_HEADS) for tool in row["tools"]
        )
    ][:: args.every]
    tokenizer = AutoTokenizer.from_pretrained(DEMO_MODEL)
    tokenizer.add_tokens(list(TAGS))
    format = ChatFormat(DEMO_MODEL, ModelSpec(model=DEMO_MODEL), tokenizer)
    table: defaultdict[str, defaultdict[int, Usage]] = defaultdict(lambda: defaultdict(Usage))
    for at, row in enumerate(rows):
        for method, latency, usage in Case(row, format, args.reasoning, at % 5 < 4).measured():
            table[method][latency].add(usage)
    calls = sum(len(row["calls"]) for row in rows)
    print(
        f"Scripted: {len(rows)} cases, {calls} calls, {args.reasoning} tokens of reasoning a turn"
    )
    print("Mean sequential (generated) tokens, by the tools' latency\n")
    print("| |", *(f"{latency:,} |" for latency in LATENCIES), "\n|" + "---|" * 5)
    for method, by_latency in table.items():
        cells = (
            f"{each.sequential_tokens / len(rows):,.0f} ({each.generated_tokens / len(rows):.0f}) |"
            for each in by_latency.values()
        )
        print(f"| {method} |", *cells)


if __name__ == "__main__":
    main()
