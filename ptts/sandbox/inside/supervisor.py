"""A sandbox's first process: it forks a child for each job and holds it to the limits.

It is sent only limits and descriptors, and the child reads its job from one of those. So no program
inherits memory that has held a test, an output or another program. When its input closes it exits,
even in the middle of a job, and as it is process 1 the kernel then ends all else in the sandbox.
"""

import gc
import json
import os
import select
import signal
import socket
import sys
import time
from contextlib import suppress
from typing import NoReturn

from . import program, tester
from .confinement import (
    CONFINED,
    TICK_SECONDS,
    detach,
    leftovers,
    prepare,
    processes,
    set_limits,
    usage,
)
from .program import Job


def main() -> None:
    prepare()
    gc.freeze()
    fresh = leftovers()
    with socket.socket(fileno=os.dup(0)) as control:
        while (message := socket.recv_fds(control, 1 << 12, 8))[0]:
            ending = _run(json.loads(message[0]), *message[1])
            reply = {"ending": ending, "reusable": CONFINED and leftovers() == fresh}
            print(json.dumps(reply), flush=True)


def _run(limits: Job, beats: int, *descriptors: int) -> str:
    """A byte on `beats` starts the limits on time afresh, and closing it ends the job."""
    alive, alive_in = os.pipe()
    if (child := os.fork()) == 0:
        _be_child(limits, alive_in, *descriptors)
    for descriptor in (alive_in, *descriptors):
        os.close(descriptor)
    try:
        if (said := os.read(alive, 1 << 12)[:200])[:1] != b".":
            raise RuntimeError(f"a program could not be started: {said.decode(errors='replace')}")
        broken = _watch(limits, alive, beats)
    finally:
        status = _end_all(child)
    os.close(alive)
    os.close(beats)
    endings = {0: "exited", -signal.SIGPROF: "timeout", -signal.SIGXCPU: "timeout"}
    return broken or endings.get(status, "failed")


def _be_child(limits: Job, alive: int, channel: int, *others: int) -> NoReturn:
    status, write, leave = 1, os.write, os._exit
    try:
        detach(alive, channel, *others)
        os.register_at_fork(after_in_child=lambda: os.closerange(alive, alive + 1))
        with open(channel, "rb", closefd=False) as lines:
            job = json.loads(lines.readline()) | limits
        if job["role"] == "script":
            program.prepare_input(job)
        sys.stdin = sys.__stdin__ = open(0, closefd=False)  # type: ignore[misc]  # noqa: SIM115
        set_limits(job)
        write(alive, b".")
        match job["role"]:
            case "script":
                status = program.run_script(job, *others)
            case "program":
                program.serve(job, *others)
            case "tests":
                tester.test_apart(job, channel, *others)
            case "both":
                tester.test_beside(job, channel, *others)
    except BaseException as error:
        write(alive, repr(error).encode()[:200])
    finally:
        leave(status)


def _watch(limits: Job, alive: int, beats: int) -> str | None:
    """Wait for the child to end. Returns the limit that it broke, if any."""
    began = progressed = weighed = time.monotonic()
    spent: float | None = None
    while True:
        ready = select.select([0, alive, beats], [], [], TICK_SECONDS)[0]
        if 0 in ready:
            sys.exit()
        if not all(os.read(pipe, 1 << 12) for pipe in ready):
            return None
        now = time.monotonic()
        if beats in ready:
            progressed, spent = now, None
        if max(now - progressed, (now - began) / limits["steps"]) > limits["wall_seconds"]:
            return "stalled"
        if CONFINED and now - weighed > TICK_SECONDS:
            weighed = now
            seconds, resident = usage(processes())
            spent = seconds if spent is None else spent
            if resident > limits["memory_bytes"]:
                return "memory"
            if seconds - spent > limits["seconds"]:  # it may have turned its own timer off
                return "timeout"


def _end_all(child: int) -> int:
    """Kill and reap the child and all that it started, and return the child's exit status."""
    # Only inside the sandbox's own process namespace does -1 mean just the program.
    for target in (-1,) if CONFINED else (child, -child):
        with suppress(ProcessLookupError):
            os.kill(target, signal.SIGKILL)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    with suppress(ChildProcessError):
        while True:
            os.wait()
    return status


if __name__ == "__main__":
    main()
