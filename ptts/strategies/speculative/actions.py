"""Speculative Actions (arXiv 2510.04371)."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

from ptts.core.options import option
from ptts.core.tools import ToolCall
from ptts.runtime.choice import Choice
from ptts.runtime.context import Context
from ptts.runtime.tools.prompts import listed
from ptts.strategies.speculative.agent import Progress, prompt_at
from ptts.strategies.speculative.speculation import Speculation

_TOOLS = "These tools can be called:\n{tools}"
_GUESS = (
    "Do not solve the problem. Give up to {k} different guesses at {what}, the likeliest first. "
    "Write nothing but a line of JSON for each guess: {form}, or a list of those for several calls."
)
_ACTION = {"what": "the tool call that comes next", "form": '{"name": ..., "arguments": {...}}'}
_JSON_LINE = re.compile(r'^[\s\d.)*`-]*([\[{"].*[\]}"])', re.MULTILINE)


@dataclass(frozen=True)
class SpeculativeActions(Speculation):
    """While a model or a slow tool works, guess k responses, and start the step that would follow
    each."""

    k: int = option(3, "guesses at a step; 0 is the agent alone", at_least=0)
    steps: int = option(50, "the most that call tools", at_least=1)

    async def solve(self, ctx: Context) -> Choice:
        at = Progress.at_start(ctx, self.steps)
        while at.reply is None:
            at, _ = (await self.speculate(ctx, at, depth=2))[-1]
        return Choice.of(at.reply)

    def is_step(self, ctx: Context, at: Progress) -> bool:
        """Calls that take time are, unless they leave a state, which no guess could give."""
        known = [(ctx.tools[call.name], call) for call in at.pending if call.name in ctx.tools]
        slow = any(spec.latency_of(call) for spec, call in known)
        return slow and not any(spec.stateful for spec, _ in known)

    async def guess(self, draft: Context, at: Progress, depth: int) -> list[Progress]:
        if depth == 1 or not self.k:  # a step that was started on a guess starts none
            return []
        calls = ", ".join(" with ".join(call.key) for call in at.pending)
        results = {"what": f"what comes back from {draft.plain(calls)}", "form": "a string"}
        asked = _GUESS.format(k=self.k, **(results if at.pending else _ACTION))
        tools = _TOOLS.format(tools=listed(draft.tools.values()))
        prompt = prompt_at(draft, at, tools, asked, think=False)
        [speculator] = await draft.wait(draft.start(prompt=prompt, tools="none", think=False))
        guesses = (_after(at, items) for items in _json_lines(speculator.reply))
        return list(islice(filter(None, guesses), self.k))


def _json_lines(reply: str) -> Iterator[list[Any]]:
    for line in _JSON_LINE.findall(reply):
        with suppress(ValueError, RecursionError):
            value = json.loads(line)
            yield value if isinstance(value, list) else [value]


def _after(at: Progress, items: list[Any]) -> Progress | None:
    """Where a guess leads, unless it has the wrong form."""
    if at.pending:
        fits = len(items) == len(at.pending) and all(isinstance(item, str) for item in items)
        return at.given(items) if fits else None
    calls = []
    for item in items:
        match item:
            case {"name": str(name), "arguments": dict(arguments)}:
                calls.append(ToolCall(name, arguments))
            case _:
                return None
    return at.calling(calls) if calls else None
