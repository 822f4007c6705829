"""One sandbox for cells, and the states that it holds as processes."""

import json
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count, takewhile
from typing import Any

from ptts.sandbox.cells import Cell, CellLimits, Outcome, lineage, name_after
from ptts.sandbox.process import Sandbox, SandboxError

_EMPTY_STATE = 0
_keys = count(_EMPTY_STATE + 1)


@dataclass(eq=False)
class Request:
    code: str
    state: Cell | None
    seed: int
    key: int = field(default_factory=lambda: next(_keys))
    cancelled: bool = False
    channel: socket.socket | None = None

    def cancel(self) -> None:
        self.cancelled = True
        if self.channel:
            with suppress(OSError):
                self.channel.shutdown(socket.SHUT_RDWR)


@dataclass
class Warm:
    bytes: int
    continued: bool = False
    used: float = field(default_factory=time.monotonic)


class Notebook:
    """One thread calls `run`, `tidy` and `close`, which block: the sandbox ends with that thread.

    The rest, and the requests, are used under `lock`. `grown` is told of each new state.
    """

    def __init__(
        self,
        limits: CellLimits,
        confined: bool,
        lock: threading.Condition,
        grown: Callable[["Notebook", int], None],
    ) -> None:
        self._limits, self._confined, self._lock, self._grown = limits, confined, lock, grown
        self._sandbox: Sandbox | None = None
        self.warm: dict[int, Warm] = {}
        self.dropped: list[int] = []
        """The states of which the sandbox has yet to be told."""
        self.replayed = 0

    def missing(self, state: Cell | None) -> list[Cell]:
        """The cells that would have to be replayed here, the oldest first."""
        return [*takewhile(lambda cell: cell.key not in self.warm, lineage(state))][::-1]

    def drop(self, key: int) -> None:
        if self.warm.pop(key, None):
            self.dropped.append(key)

    def run(self, request: Request) -> Outcome:
        try:
            while (outcome := self._attempt(request)) is None:
                pass
            return outcome
        finally:
            if self._sandbox and not self._sandbox.reusable:
                self.close()

    def tidy(self) -> None:
        """Start the sandbox, and end the dropped states' processes."""
        try:
            self._ask({}, Request("", None, 0))
        except (SandboxError, OSError):  # the next cell will meet it again, and raise
            self.close()

    def close(self) -> None:
        with self._lock:
            sandbox, self._sandbox, self.warm, self.dropped = self._sandbox, None, {}, []
        if sandbox:
            sandbox.close()

    def _attempt(self, request: Request) -> Outcome | None:
        """None if the process that it began from had died, and is now forgotten."""
        code, state, seed = request.code, request.state, request.seed
        with self._lock:
            missing = self.missing(state)
        warm = missing[0].previous if missing else state
        parent = first = warm.key if warm else _EMPTY_STATE
        differed = False
        for cell in missing:
            self.replayed += 1
            report = self._execute(request, parent, cell.key, cell.previous, cell.code, cell.seed)
            if report["ending"] == "lost" and parent == first:
                return None
            differed |= report["output"] != cell.output or not report["kept"]
            parent = cell.key if report["kept"] else parent
        began = time.monotonic()
        report = self._execute(request, parent, request.key, state, code, seed)
        ending, output, drew = report["ending"], report["output"], report.get("drew", False)
        if ending == "lost" and parent == first:
            return None
        if report["kept"]:
            name = name_after(state, code, seed if drew else None)
            state = Cell(name, state, code, seed, output, time.monotonic() - began, request.key)
        return Outcome("crash" if ending == "lost" else ending, output, drew, state, differed)

    def _execute(
        self, request: Request, parent: int, key: int, before: Cell | None, code: str, seed: int
    ) -> dict[str, Any]:
        number = len([*lineage(before)]) + 1
        job = {"parent": parent, "state": key, "code": code, "seed": seed, "number": number}
        report = self._ask(job, request)
        with self._lock:
            if report.get("parent_spent"):
                self.warm.pop(parent, None)
            elif warm := self.warm.get(parent):
                warm.used, warm.continued = time.monotonic(), warm.continued or report["kept"]
            if report["kept"]:
                self.warm[key] = Warm(report["bytes"])
                self._grown(self, key)
            if request.cancelled:
                self.drop(request.key)
                raise SandboxError("the interpreter was closed")
        return report

    def _ask(self, job: dict[str, Any], request: Request) -> dict[str, Any]:
        limits = self._limits
        if self._sandbox is None:
            self._sandbox = Sandbox(limits, confined=self._confined, supervisor="notebook")
        ours, theirs = socket.socketpair()
        with ours:
            with theirs:
                self._sandbox.start(vars(limits), [theirs.fileno()])
            with self._lock:
                dropped, self.dropped = self.dropped, []
            # Sent whole before it can be cancelled, or the dropped states would stay.
            with suppress(OSError):  # the sandbox will say why
                line = json.dumps(job | {"drop": dropped}).encode() + b"\n"
                ours.sendall(line, socket.MSG_NOSIGNAL)
            with self._lock:
                request.channel = ours
                if request.cancelled:
                    request.cancel()
            try:
                return self._sandbox.report(limits.wall_seconds)
            finally:
                with self._lock:
                    request.channel = None
