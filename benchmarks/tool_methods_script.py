"""An engine that says what a benchmark tells it to, and tools that only take declared time."""

import gzip
import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ptts.core.engine import Capacity, Output, PromptFormat, Request
from ptts.core.tools import State, Tool, ToolResult, ToolSpec
from ptts.engines import TOKEN_LEVEL

Script = Callable[[Request], Sequence[int]]
"""All the tokens that follow a request's prompt, with the end token."""


def rows_of(path: Path) -> list[dict[str, Any]]:
    with gzip.open(path, "rt", encoding="utf-8") as file:
        return list(map(json.loads, file))


class ScriptEngine:
    name = "scripted"
    features = TOKEN_LEVEL
    capacity = Capacity(context_length=10**6, kv_tokens=10**9, max_requests=4096)

    def __init__(self, format: PromptFormat, script: Script, stride: int = 1) -> None:
        self.format, self._script, self._stride = format, script, stride
        self._live: dict[int, tuple[list[int], str]] = {}

    def add(self, request: Request) -> None:
        tokens = self._script(request)
        finish = "limit" if len(tokens) > request.max_tokens else "end"
        self._live[request.id] = [*reversed(tokens[: request.max_tokens])], finish

    def step(self) -> list[Output]:
        outputs = []
        for id_, (left, finish) in self._live.items():
            tokens = [left.pop() for _ in range(min(self._stride, len(left)))]
            outputs.append(Output(id_, tokens, None if left else finish))
        self.abort([output.id for output in outputs if output.finish])
        return outputs

    def abort(self, ids: Sequence[int]) -> None:
        for id_ in ids:
            del self._live[id_]

    def preemptions(self) -> int:
        return 0

    def close(self) -> None:
        pass


class Canned(Tool):
    def __init__(self, spec: ToolSpec) -> None:
        self.spec = spec

    async def run(
        self, arguments: Mapping[str, Any], state: State, seed: int
    ) -> tuple[ToolResult, State]:
        return ToolResult("ok"), state
