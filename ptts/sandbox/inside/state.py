"""A process that holds one state. It never runs a second cell: a fork of it does."""

import gc
import resource
import signal
import socket
import sys
from json import dumps, loads
from os import _exit, close, dup2, fork, getpid, killpg, setsid
from typing import NoReturn

from . import cell, syscalls
from .confinement import CONFINED, Job, detach, set_limits
from .folders import Files


def be_first(descriptor: int, limits: Job) -> NoReturn:
    """The empty state, whose imports all the others share."""
    _import_libraries()
    from .randomness import Randomness

    randomness, names = Randomness(), cell.new_namespace()
    if CONFINED:
        syscalls.refuse_shared_objects()
    detach(descriptor)
    channel = socket.socket(fileno=descriptor)
    files = Files(descriptor)
    gc.freeze()  # or each fork's collector would copy every page
    _send(channel, {})
    try:
        while True:
            channel = _await_fork(channel)
            _send(channel, {"process": (process := getpid())})
            with channel.makefile("rb") as lines:
                job = loads(lines.readline())
            _confine(limits, job)
            files.restore()
            del files
            randomness.start(f"{job['seed']} {job['number']}")
            ending = cell.run(job["code"], job["number"], names)
            if getpid() != process:  # the cell forked, and its child ran to the end too
                break
            _stop_timers()
            drew = randomness.drew()
            try:
                files = Files(channel.fileno())
            except (OSError, MemoryError, RecursionError):
                _send(channel, {"ending": "files"})
                break
            _send(channel, {"ending": ending, "drew": drew, "forkable": files.forkable})
    finally:
        _exit(0)


def _import_libraries() -> None:
    import numpy.random  # noqa: F401
    import sympy

    # Their first calls import much more.
    x = sympy.Symbol("x")
    repr(sympy.solve(sympy.simplify(x**2 / 2 - 0.5)))
    sympy.core.cache.clear_cache()


def _await_fork(channel: socket.socket) -> socket.socket:
    """Returns in a child, with the child's own channel."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # nobody waits here for a state that is dropped
    _allow_processes(sys.maxsize)
    for standard in (1, 2):
        dup2(0, standard)
    channel.setblocking(True)  # whatever default a cell has set
    while descriptors := socket.recv_fds(channel, 1, 2)[1]:
        own, output = descriptors
        if not fork():
            setsid()
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            for standard in (1, 2):
                dup2(output, standard)
            # Under one number always, which leaves the same ones free for a cell's files.
            dup2(own, channel.fileno(), inheritable=False)
            close(own)
            close(output)
            return channel
        close(own)
        close(output)
    killpg(0, signal.SIGKILL)  # without a sandbox, nothing else ends what its cell started
    _exit(0)


def _confine(limits: Job, job: Job) -> None:
    everyone = 4 * (limits["warm_states"] + limits["processes"])
    set_limits(limits | {"steps": 1, "processes": everyone})
    _allow_processes(job["processes"])
    if CONFINED:
        syscalls.refuse_older_processes()


def _allow_processes(count: int) -> None:
    """The kernel counts all the sandbox's states against this limit."""
    if CONFINED:
        most = resource.getrlimit(resource.RLIMIT_NPROC)[1]
        most_now = most if most == resource.RLIM_INFINITY else min(count, most)
        resource.setrlimit(resource.RLIMIT_NPROC, (most_now, most))


def _stop_timers() -> None:
    for timer in (signal.ITIMER_REAL, signal.ITIMER_VIRTUAL, signal.ITIMER_PROF):
        signal.setitimer(timer, 0)


def _send(channel: socket.socket, message: Job) -> None:
    channel.sendall(dumps(message).encode() + b"\n")
