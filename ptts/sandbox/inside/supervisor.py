"""The sandbox's first process: it forks a child for each job and holds it to the limits.

Jobs and replies are lines of JSON. When its input closes it exits, even in the middle of a job,
and as it is process 1 the kernel then ends all else in the sandbox.
"""

import ctypes
import gc
import json
import math
import os
import resource
import select
import signal
import site
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from .harness import Job, run_script, run_tests

CONFINED = os.getpid() == 1

_NOBODY = 65534
_CLONE_NEWUSER, _PR_SET_DUMPABLE, _CAPABILITY_VERSION = 0x10000000, 4, 0x20080522
_TICK_SECONDS = 0.1
_OPEN_FILES = 64
_RLIMITS = [value for name, value in vars(resource).items() if name.startswith("RLIMIT_")]


def main() -> None:
    sys.path[:] = [*sys.path[1:], *sys.argv[1:]]
    sys.argv[:] = ["solution.py"]
    site.setquit()
    site.sethelper()
    # Process 1 gets no signal from its children unless it has a handler for it.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if CONFINED:
        _drop_privileges()
    gc.freeze()
    fresh = _state()
    with open(os.dup(0), "rb") as jobs:
        for line in jobs:
            reply = _run(json.loads(line))
            reply["reusable"] = CONFINED and _state() == fresh
            print(json.dumps(reply), flush=True)


def _drop_privileges() -> None:
    libc = ctypes.CDLL(None, use_errno=True)
    if os.getuid() == 0:  # no limit on processes binds root
        os.setgroups([])
        os.setgid(_NOBODY)
        os.setuid(_NOBODY)
        # In a user namespace of its own, other sandboxes' processes do not count against it.
        libc.unshare(_CLONE_NEWUSER)
    header, nothing = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION, 0), (ctypes.c_uint32 * 6)()
    # Once it is not dumpable, no child can reach its memory or its files.
    if libc.capset(header, nothing) or libc.prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0):
        raise OSError(ctypes.get_errno(), "cannot drop privileges")


def _state() -> object:
    """What one program could leave behind for the next."""
    try:
        return (
            os.listdir(),
            os.stat(".").st_mode,
            [table.read_bytes() for table in Path("/proc/sysvipc").glob("*")],
            [resource.getrlimit(kind) for kind in _RLIMITS],
            os.getpriority(os.PRIO_PROCESS, 0),
        )
    except OSError:
        return None


def _run(job: Job) -> dict[str, Any]:
    # A report counts only if it bears this mark, so a program cannot just print one.
    mark = os.urandom(16).hex()
    (reports, reports_in), (output, output_in) = os.pipe(), os.pipe()
    with tempfile.TemporaryFile(dir=".") as stdin:
        stdin.write((job["stdin"] or "").encode(errors="replace"))
        stdin.seek(0)
        if (child := os.fork()) == 0:
            _be_child(job, mark, stdin.fileno(), output_in, reports_in)
    os.close(reports_in)
    os.close(output_in)
    received = {reports: bytearray(), output: bytearray()}
    try:
        broken = _watch(job, mark, reports, received)
    finally:
        status = _end_all(child)
    while select.select([output], [], [], 0)[0] and (rest := os.read(output, 1 << 16)):
        received[output] += rest
        if len(received[output]) > job["output_bytes"]:
            broken = broken or "output"
            break
    os.close(reports)
    os.close(output)
    lines = received[reports].decode(errors="replace").split("\n")
    marked = [line.removeprefix(mark) for line in lines if line.startswith(mark)]
    if not marked:
        raise RuntimeError(f"a program could not be started: {lines[0] or broken or status}")
    endings = {0: "exited", -signal.SIGPROF: "timeout", -signal.SIGXCPU: "timeout"}
    wanted = job["stdin"] is not None and not broken
    return {
        "reports": marked[1:],
        "ending": broken or endings.get(status, "failed"),
        "stdout": received[output].decode(errors="replace") if wanted else "",
    }


def _be_child(job: Job, mark: str, stdin: int, stdout: int, reports: int) -> NoReturn:
    status, write, leave = 1, os.write, os._exit

    def report(text: str) -> None:
        write(reports, f"\n{mark}{text}\n".encode())

    try:
        os.setsid()
        for source, target in ((stdin, 0), (stdout, 1), (os.open(os.devnull, os.O_WRONLY), 2)):
            os.dup2(source, target)
        os.closerange(3, reports)
        os.closerange(reports + 1, _OPEN_FILES)
        os.register_at_fork(after_in_child=lambda: os.closerange(reports, reports + 1))
        sys.stdin = sys.__stdin__ = open(0, closefd=False)  # type: ignore[misc]  # noqa: SIM115
        _set_limits(job)
        report("started")
        if job["stdin"] is None:
            run_tests(job, report)
        else:
            status = run_script(job)
    except BaseException as error:
        write(reports, repr(error).encode())
    finally:
        leave(status)


def _set_limits(job: Job) -> None:
    limits = {
        resource.RLIMIT_AS: job["memory_bytes"],
        resource.RLIMIT_FSIZE: job["file_bytes"],
        resource.RLIMIT_NOFILE: _OPEN_FILES,
        resource.RLIMIT_CORE: 0,
        # For a program that turns off the harness's timer, and for its children.
        resource.RLIMIT_CPU: math.ceil(job["seconds"] * (len(job["tests"]) + 1)) + 1,
    }
    if CONFINED:  # outside, all of the user's processes would count
        limits[resource.RLIMIT_NPROC] = job["processes"] + 1
    for kind, wanted in limits.items():
        allowed = resource.getrlimit(kind)[1]
        limit = wanted if allowed == resource.RLIM_INFINITY else min(wanted, allowed)
        resource.setrlimit(kind, (limit, limit))


def _watch(job: Job, mark: str, reports: int, received: dict[int, bytearray]) -> str | None:
    """Collect what the child writes until it ends. Returns the limit that it broke, if any."""
    pipes = list(received)
    progressed = weighed = time.monotonic()
    while reports in pipes:
        ready = select.select([0, *pipes], [], [], _TICK_SECONDS)[0]
        if 0 in ready:
            sys.exit()
        now = time.monotonic()
        for pipe in ready:
            if not (data := os.read(pipe, 1 << 16)):
                pipes.remove(pipe)
            received[pipe] += data
            if len(received[pipe]) > job["output_bytes"]:
                return "output"
            if pipe == reports and mark.encode() in data:
                progressed = now
        if now - progressed > job["wall_seconds"]:
            return "stalled"
        if CONFINED and now - weighed > _TICK_SECONDS:
            weighed = now
            if _resident_bytes() > job["memory_bytes"]:
                return "memory"
    return None


def _resident_bytes() -> int:
    """Of all the program's processes together; the kernel limits only each by itself."""
    pages = 0
    for process in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):
            pages += int(Path("/proc", process, "statm").read_text().split()[1])
    return pages * resource.getpagesize()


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
