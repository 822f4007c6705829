"""Tools, calls and results. The loop in `ptts.runtime` runs them, and `ptts.tools` has tools."""

import json
from abc import ABC, abstractmethod
from asyncio import AbstractEventLoop
from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

State = Hashable
"""What a stateful tool has been through, such as the cells run so far. None at first.

It is immutable and compares by value: a fork takes it as it is, and equal calls from equal states
are run once.
"""


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: Mapping[str, Any] = field(default_factory=dict)
    _: KW_ONLY
    id: str | None = None
    """The model's own name for it, in formats that have one."""
    malformed: str | None = None
    """Why it cannot be run. The model is told this in place of a result."""

    @property
    def key(self) -> tuple[str, str]:
        """Equal for calls of one tool with the same arguments, in whatever order."""
        return self.name, json.dumps(dict(self.arguments), sort_keys=True, default=repr)


@dataclass(frozen=True)
class ToolResult:
    text: str
    ok: bool = True
    """False for the tool's own failure or timeout, and for a call that was not run."""
    _: KW_ONLY
    repeatable: bool = True
    """False if another trace must not be given it, as with a cell that drew random numbers."""
    note: str = ""
    """For the problem's notes. The model does not see it."""
    whole_length: int | None = field(default=None, compare=False)
    """The characters of a text that has been cut. The loop sets this."""
    seconds: float = field(default=0.0, compare=False)
    """How long the execution took. The loop sets this."""
    execution: int | None = field(default=None, compare=False)
    """Its number in the problem, the same for all calls that shared it. The loop sets this."""
    executed: bool = field(default=True, compare=False)
    """False if the call was refused, or shared another's execution. The loop sets this."""


@dataclass(frozen=True)
class ToolSpec:
    name: str
    description: str = ""
    parameters: Mapping[str, Any] = field(
        default_factory=lambda: {"type": "object", "properties": {}}
    )
    """A JSON schema."""
    _: KW_ONLY
    read_only: bool = False
    """The user vouches that it changes nothing, so a call may be shared or run on a guess."""
    stateful: bool = False
    """All that it changes is in its `State`, of which each trace has its own."""
    allow_writes: bool = False
    """Several traces may call it, although it writes."""
    latency: int | Callable[[ToolCall], int] = 0
    """The tokens that a call takes on the clock, however long it really takes."""
    priority: int = 1
    """Of its results under `results=notify`. The lower go first, and above 1 they wait."""

    @property
    def writes(self) -> bool:
        """Whether a call may change something that other traces see."""
        return not (self.read_only or self.stateful)

    def latency_of(self, call: ToolCall) -> int:
        return max(int(self.latency(call) if callable(self.latency) else self.latency), 0)


class Tool(ABC):
    """One instance serves all problems. Only `close` is called off the runtime's event loop."""

    spec: ToolSpec

    @abstractmethod
    async def run(
        self, arguments: Mapping[str, Any], state: State, seed: int
    ) -> tuple[ToolResult, State]:
        """The result, and the state after it. Cancelling this ends the work.

        `seed` is for any random numbers that it draws, and differs from trace to trace.
        The tool's own failure or timeout is a result that is not `ok`. Raising is for a broken
        sandbox or server, and becomes the problem's `error`.
        """

    def on_loop(self, loop: AbstractEventLoop) -> "Tool":
        """For a run whose caller has an event loop, on which a user's async function belongs."""
        return self

    def warm(self) -> None:
        """A call is likely to come. This must return at once."""

    def release(self, states: Collection[State]) -> None:
        """A problem has ended, whose calls returned these states: one for each execution."""

    def close(self) -> None:
        """Called once, when the solver closes."""
