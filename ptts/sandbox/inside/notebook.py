"""The supervisor of a sandbox for cells. It holds many states, and runs one cell at a time.

A state is a stopped process. A cell runs in a fork of it, which becomes the next state if the cell
comes to its end, and is killed if not. So whatever else runs, and every file, is that one cell's.
"""

import json
import os
import resource
import selectors
import signal
import socket
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from . import folders
from .confinement import CONFINED, TICK_SECONDS, Job, leftovers, prepare, processes, status, usage
from .printed import Printed
from .state import be_first

_KEPT = ("ran", "raised")
_OWN_ENDINGS = (*_KEPT, "exit", "input", "memory", "processes", "files")
_FORK_SECONDS = 30
# Every cell writes to the same pages of Python itself, which a state thus holds only once.
_COPIED_BY_ALL = 3 << 20


@dataclass
class _State:
    process: int
    channel: socket.socket
    forkable: bool = True
    copied: int = 0
    """About so many bytes of the first process have been copied, by it and its ancestors."""


class _Notebook:
    def __init__(self, limits: Job) -> None:
        self._limits = limits
        self._fresh = leftovers()
        self._reusable = True
        ours, theirs = socket.socketpair()
        if not (first := os.fork()):
            ours.detach()
            be_first(theirs.detach(), limits)
        theirs.close()
        if not ours.recv(16):
            os.wait()
            os._exit(1)  # it has said why
        self._states = {0: _State(first, ours)}
        self._first_bytes = _own_bytes(first)
        self._newest = first

    def serve(self, host: socket.socket) -> Job:
        """The host cancels a job by closing its socket."""
        with host.makefile("rb") as lines:
            job = json.loads(lines.readline())
        for state in job["drop"]:
            self._drop(state)
        report = {"ending": "lost", "kept": False, "output": ""}
        if job.get("parent") in self._states:
            report = self._run(job, host)
        return report | {"reusable": self._reusable}

    def _run(self, job: Job, host: socket.socket) -> Job:
        parent = self._states[job["parent"]]
        printed = Printed(self._limits["output_characters"])
        older = processes() if CONFINED else set()
        with ExitStack() as files:
            channel, theirs = socket.socketpair()
            output, printing = os.pipe()
            files.callback(os.close, output)
            with suppress(OSError):  # so that it can be opened as /dev/stdout
                os.fchmod(printing, 0o666)
            process = _fork(parent, channel, theirs, printing)
            report: Job = {"ending": "lost"}
            if process is None or process in older:
                if not job["parent"]:
                    raise RuntimeError("the interpreter cannot start a process")
                process = None
            else:
                # Twice the limit, so that the supervisor sees it passed.
                allowed = len(older) + 2 * self._limits["processes"]
                with suppress(OSError):  # it has died, as the watch will find
                    channel.sendall(json.dumps(job | {"processes": allowed}).encode() + b"\n")
                report = self._watch(process, older, channel, output, host, printed)
            kept = report["ending"] in _KEPT
            _end_cell(process, older, kept)
            os.set_blocking(output, False)
            with suppress(BlockingIOError):
                printed.add(os.read(output, 1 << 20))
        if kept and process:
            faulted = sum(map(int, status(process)[7:8])) * resource.getpagesize()
            copied = min(faulted + max(parent.copied - _COPIED_BY_ALL, 0), self._first_bytes)
            self._states[job["state"]] = _State(process, channel, report["forkable"], copied)
            report["bytes"] = copied + max(_own_bytes(process) - self._first_bytes, 0)
        else:
            channel.close()
        if spent := process is None or not parent.forkable:
            self._drop(job["parent"])
        self._clean(process)
        return report | {"kept": kept, "output": printed.text(), "parent_spent": spent}

    def _watch(
        self,
        process: int,
        older: set[int],
        channel: socket.socket,
        output: int,
        host: socket.socket,
        printed: Printed,
    ) -> Job:
        """The cell's own report, or the limit that it broke."""
        began = weighed = time.monotonic()
        with selectors.PollSelector() as selector:
            for file in (0, host.fileno(), channel.fileno(), output):
                selector.register(file, selectors.EVENT_READ)
            while True:
                ready = {key.fd for key, _ in selector.select(TICK_SECONDS)}
                if ready & {0, host.fileno()}:
                    return {"ending": "cancelled"}
                if output in ready:
                    printed.add(data := os.read(output, 1 << 16))
                    if not data:
                        selector.unregister(output)
                    if printed.bytes > self._limits["output_bytes"]:
                        return {"ending": "output"}
                if channel.fileno() in ready:
                    return _checked(_receive(channel))
                if (now := time.monotonic()) - weighed > TICK_SECONDS:
                    weighed = now
                    if broken := self._broken_limit(process, older, now - began):
                        return {"ending": broken}

    def _broken_limit(self, process: int, older: set[int], elapsed: float) -> str | None:
        running = processes() - older if CONFINED else {process}
        seconds, resident = usage(running)
        passed = {
            "crash": CONFINED and process not in running,  # and a child of it holds its channel
            "processes": len(running) > self._limits["processes"],
            "memory": resident > self._limits["memory_bytes"],
            "timeout": seconds > self._limits["seconds"],
            "stalled": elapsed > self._limits["wall_seconds"],
        }
        return next((limit for limit, broken in passed.items() if broken), None)

    def _drop(self, number: int) -> None:
        if state := self._states.pop(number, None):
            state.channel.close()  # at which it exits, unless it is stopped
            if CONFINED:
                with suppress(ProcessLookupError):
                    os.kill(state.process, signal.SIGKILL)

    def _clean(self, process: int | None) -> None:
        try:
            folders.empty()
        except (OSError, RecursionError):
            self._reusable = False
        if CONFINED:
            # Once process ids start again from the lowest, they no longer tell whose a process is.
            wrapped = process is not None and process < self._newest
            self._newest = process or self._newest
            self._reusable &= not wrapped and leftovers() == self._fresh


def main() -> None:
    prepare()
    with suppress(ValueError, OSError):  # a descriptor for each state
        resource.setrlimit(
            resource.RLIMIT_NOFILE, resource.getrlimit(resource.RLIMIT_NOFILE)[1:] * 2
        )
    notebook = None
    with socket.socket(fileno=os.dup(0)) as control:
        while (message := socket.recv_fds(control, 1 << 12, 1))[0]:
            notebook = notebook or _Notebook(json.loads(message[0]))
            with socket.socket(fileno=message[1][0]) as host:
                print(json.dumps(notebook.serve(host)), flush=True)


def _fork(parent: _State, channel: socket.socket, theirs: socket.socket, output: int) -> int | None:
    """The new process, or None if the parent has died or a cell has made it unable to fork."""
    with suppress(OSError), theirs, open(output, "wb"):
        socket.send_fds(parent.channel, [b"."], [theirs.fileno(), output])
        if CONFINED:
            os.kill(parent.process, signal.SIGCONT)
    channel.settimeout(_FORK_SECONDS)
    process = _receive(channel).get("process")
    if CONFINED:
        with suppress(ProcessLookupError):
            os.kill(parent.process, signal.SIGSTOP)
    return process if isinstance(process, int) and process > 1 else None


def _receive(channel: socket.socket) -> Job:
    with suppress(OSError, ValueError, RecursionError):
        if isinstance(message := json.loads(channel.recv(1 << 10)), dict):
            return message
    return {}


def _checked(report: Job) -> Job:
    """It comes from the cell's process, and so may be anything."""
    if report.get("ending") not in _OWN_ENDINGS:
        return {"ending": "crash"}
    return {
        "ending": report["ending"],
        **{key: bool(report.get(key)) for key in ("drew", "forkable")},
    }


def _end_cell(process: int | None, older: set[int], kept: bool) -> None:
    """Kill all that the cell started, and its own process unless that is the next state."""
    if not CONFINED:
        if process and not kept:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process, signal.SIGKILL)
        return
    while True:
        # In the sandbox's own process namespace, -1 is the cell and the states, all at one stroke.
        os.kill(-1, signal.SIGSTOP)
        if not _kill(processes() - older - ({process} if kept else set())):
            return


def _kill(doomed: set[int]) -> bool:
    """Waits until they are dead. Returns whether any was alive."""
    alive = [process for process in doomed if _is_alive(process)]
    for process in alive:
        with suppress(ProcessLookupError):
            os.kill(process, signal.SIGKILL)
    while any(map(_is_alive, alive)):
        time.sleep(0.0005)
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    return bool(alive)


def _is_alive(process: int) -> bool:
    fields = status(process)
    return bool(fields) and (fields[0] != b"Z" or int(fields[17]) > 1)  # other threads may go on


def _own_bytes(process: int) -> int:
    """Resident, and not backed by a file."""
    with suppress(OSError):
        _, resident, shared, *_ = map(int, Path(f"/proc/{process}/statm").read_bytes().split())
        return (resident - shared) * resource.getpagesize()
    return 0


if __name__ == "__main__":
    main()
