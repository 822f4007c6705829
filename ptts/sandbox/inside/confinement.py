"""What every supervisor does to itself and to its children: privileges, limits and their use."""

import ctypes
import math
import os
import resource
import signal
import site
import sys
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path
from typing import Any

Job = dict[str, Any]

CONFINED = os.getpid() == 1
WRITABLE = (".", "/tmp", "/dev/shm")
TICK_SECONDS = 0.1
OPEN_FILES = 256

_NOBODY = 65534
_CLONE_NEWUSER, _PR_SET_DUMPABLE, _CAPABILITY_VERSION = 0x10000000, 4, 0x20080522
_STACK_BYTES = 1 << 27
_CORES = 2
_RLIMITS = [value for name, value in vars(resource).items() if name.startswith("RLIMIT_")]


def prepare() -> None:
    """A supervisor's first step."""
    sys.path[:] = [*sys.path[1:], *sys.argv[1:]]
    sys.argv[:] = ["solution.py"]
    sys.set_int_max_str_digits(0)
    site.setquit()
    site.sethelper()
    # A pool with a process for each core of a large machine would pass the limit on processes.
    os.cpu_count = lambda: _CORES
    # Process 1 gets no signal from its children unless it has a handler for it.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if CONFINED:
        _drop_privileges()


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


def leftovers() -> object:
    """What one program could leave behind for the next."""
    try:
        return (
            [(os.listdir(folder), os.stat(folder).st_mode) for folder in WRITABLE],
            [table.read_bytes() for table in Path("/proc/sysvipc").glob("*")],
            [resource.getrlimit(kind) for kind in _RLIMITS],
            os.getpriority(os.PRIO_PROCESS, 0),
        )
    except OSError:
        return None


def detach(*kept: int) -> None:
    """Leave the supervisor's session, and close all of its descriptors but these."""
    os.setsid()
    nothing = os.open(os.devnull, os.O_RDWR)
    for standard in range(3):
        os.dup2(nothing, standard)
    for low, high in pairwise(sorted([2, *kept, OPEN_FILES])):
        os.closerange(low + 1, high)


def set_limits(job: Job) -> None:
    limits = {
        resource.RLIMIT_AS: job["memory_bytes"],
        resource.RLIMIT_FSIZE: job["file_bytes"],
        resource.RLIMIT_NOFILE: OPEN_FILES,
        resource.RLIMIT_CORE: 0,
        resource.RLIMIT_STACK: _STACK_BYTES,
        resource.RLIMIT_CPU: math.ceil(job["seconds"] * job["steps"]) + 1,
    }
    if CONFINED:  # outside, all of the user's processes would count
        limits[resource.RLIMIT_NPROC] = job["processes"] + 1
    for kind, wanted in limits.items():
        allowed = resource.getrlimit(kind)[1]
        limit = wanted if allowed == resource.RLIM_INFINITY else min(wanted, allowed)
        resource.setrlimit(kind, (limit, limit))


def processes() -> set[int]:
    """All in the sandbox but its supervisor."""
    return set(map(int, filter(str.isdigit, os.listdir("/proc")))) - {1}


def status(process: int) -> list[bytes]:
    """The fields of /proc/PID/stat from the third on; none if the process has gone."""
    try:
        return Path(f"/proc/{process}/stat").read_bytes().rpartition(b")")[2].split()
    except OSError:
        return []


def usage(running: Iterable[int]) -> tuple[float, int]:
    """CPU time and memory of these processes together; the kernel limits each by itself."""
    ticks = pages = 0
    for fields in filter(None, map(status, running)):
        ticks, pages = ticks + sum(map(int, fields[11:15])), pages + int(fields[21])
    return ticks / os.sysconf("SC_CLK_TCK"), pages * resource.getpagesize()
