"""What the scheduler knows of a problem and of its requests."""

from collections import OrderedDict
from typing import Any, Protocol

from ptts.core.engine import Output
from ptts.runtime.source import Finish
from ptts.scheduler.lengths import ProblemLengths


class Prefix(Protocol):
    """Tokens in the cache. It shares the first `inherited` of them with its parent."""

    @property
    def parent(self) -> "Prefix | None":
        """None for a prompt. The lengths of all others leave the prompt out."""

    @property
    def inherited(self) -> int: ...

    @property
    def length(self) -> int: ...


class Decodable(Prefix, Protocol):
    """A trace's decoding from a start or a resume to its next stop: one request."""

    queue: "ProblemQueue"
    target: int
    """The length at which it stops, unless it ends sooner."""
    finish: Finish | None

    @property
    def is_aside(self) -> bool:
        """Whether it is a probe or a verdict: a few tokens that hold up a decision."""

    def request(self, id_: int) -> Any:
        """What its scheduler's backend takes."""

    def receive(self, output: Output) -> None: ...

    def stop_at(self, length: int) -> None: ...


class ProblemQueue:
    """One open problem's claims on the engine."""

    def __init__(self, rank: int, lengths: ProblemLengths, probes: bool) -> None:
        self.rank, self.lengths, self.probes = rank, lengths, probes
        self.waiting: OrderedDict[Decodable, None] = OrderedDict()
        self.asides: OrderedDict[Decodable, None] = OrderedDict()
        self.in_flight: dict[Decodable, int | None] = {}
        """All that wait or run, the latter with their request's id."""
        self.paused: dict[Decodable, bool] = {}
        """Those that must not run for now, and whether each has a request to make."""
        self.calling: set[Prefix] = set()
        """The traces that wait for a tool."""
        self.is_crowded = False
        """Whether a trace may have to wait, here or in the engine, while others run far ahead."""
        self.has_cancelled = False
        self.halted_tokens = 0
        self._halted: dict[Prefix, int] = {}

    def is_running(self, prefix: object) -> bool:
        return prefix in self.in_flight and prefix not in self.waiting

    def keep(self, halted: Prefix) -> None:
        self._halted[halted] = tokens = halted.length - halted.inherited
        self.halted_tokens += tokens

    def wait_for_tool(self, trace: Prefix) -> None:
        self.release(trace)
        self.keep(trace)
        self.calling.add(trace)

    def release(self, prefix: Prefix) -> None:
        self.calling.discard(prefix)
        self.halted_tokens -= self._halted.pop(prefix, 0)
