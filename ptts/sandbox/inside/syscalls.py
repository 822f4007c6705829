"""Seccomp filters that keep a cell from the other processes of its sandbox, which share its user.

Process ids rise, and one cell runs at a time, so every id below a cell's own is another's.
"""

import ctypes
import errno
import os
import struct

# Each call's number on x86-64 and on AArch64.
_AIMED_AT_A_PROCESS = {
    "kill": (62, 129),
    "tkill": (200, 130),
    "tgkill": (234, 131),
    "rt_sigqueueinfo": (129, 138),
    "rt_tgsigqueueinfo": (297, 240),
    "prlimit64": (302, 261),
    "sched_setaffinity": (203, 122),
    "sched_setattr": (314, 274),
    "sched_setparam": (142, 118),
    "sched_setscheduler": (144, 119),
}
_REFUSED = {
    # These reach a process by something other than its id.
    "pidfd_send_signal": (424, 424),
    "setpriority": (141, 140),
    "ioprio_set": (251, 30),
    # These make objects that every trace could find.
    "shmget": (29, 194),
    "semget": (64, 190),
    "msgget": (68, 186),
    "mq_open": (240, 180),
    "add_key": (248, 217),
    "keyctl": (250, 219),
    # These go on working while their process is stopped.
    "inotify_add_watch": (254, 27),
    "fanotify_init": (300, 262),
    "timer_create": (222, 107),
    "io_uring_setup": (425, 425),
}
# F_SETOWN, F_SETOWN_EX, FIOSETOWN and SIOCSPGRP have a file send a signal.
_REFUSED_COMMANDS = {"fcntl": ((72, 25), (8, 15)), "ioctl": ((16, 29), (0x8901, 0x8902))}
_MACHINES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}

_LOAD, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x15, 0x35, 0x06
_NUMBER, _ARCHITECTURE, _FIRST_ARGUMENT, _SECOND_ARGUMENT = 0, 4, 16, 24
_X32_CALLS, _NEGATIVE = 1 << 30, 1 << 31
_PR_SET_SECCOMP, _FILTER_MODE = 22, 2

# An operation, its operand, and the labels to jump to if it holds and if not; "" is the next line.
Line = tuple[int, int, str, str]

_prctl = ctypes.CDLL(None, use_errno=True).prctl


def refuse_shared_objects() -> None:
    """Once, before the first cell."""
    column, architecture = _machine()
    program: list[Line | str] = [
        (_LOAD, _ARCHITECTURE, "", ""),
        (_IF_EQUAL, architecture, "", "refuse"),
        (_LOAD, _NUMBER, "", ""),
        (_IF_AT_LEAST, _X32_CALLS, "refuse", ""),
        *[(_IF_EQUAL, numbers[column], "refuse", "") for numbers in _REFUSED.values()],
    ]
    for name, (numbers, (one, other)) in _REFUSED_COMMANDS.items():
        program += [
            (_IF_EQUAL, numbers[column], "", f"after {name}"),
            (_LOAD, _SECOND_ARGUMENT, "", ""),
            (_IF_EQUAL, one, "refuse", ""),
            (_IF_EQUAL, other, "refuse", "allow"),
            f"after {name}",
        ]
    _install(program)


def refuse_older_processes() -> None:
    """Before each cell. It can still signal itself, its group (id 0) and what it starts."""
    column = _machine()[0]
    *most, last = [numbers[column] for numbers in _AIMED_AT_A_PROCESS.values()]
    _install(
        [
            (_LOAD, _NUMBER, "", ""),
            *[(_IF_EQUAL, number, "aimed", "") for number in most],
            (_IF_EQUAL, last, "aimed", "allow"),
            "aimed",
            (_LOAD, _FIRST_ARGUMENT, "", ""),
            (_IF_EQUAL, 0, "allow", ""),
            (_IF_AT_LEAST, _NEGATIVE, "refuse", ""),
            (_IF_AT_LEAST, os.getpid(), "allow", "refuse"),
        ]
    )


def _machine() -> tuple[int, int]:
    if (machine := os.uname().machine) not in _MACHINES:
        raise OSError(f"the interpreter cannot filter the system calls of {machine}")
    return _MACHINES[machine]


def _install(program: list[Line | str]) -> None:
    ending: list[Line | str] = ["allow", (_RETURN, 0x7FFF0000, "", "")]
    ending += ["refuse", (_RETURN, 0x50000 | errno.EPERM, "", "")]
    lines: list[Line] = []
    labels = {}
    for item in program + ending:
        if isinstance(item, str):
            labels[item] = len(lines)
        else:
            lines.append(item)
    code = b"".join(
        struct.pack("HBBI", operation, *[labels[to] - after if to else 0 for to in jumps], operand)
        for after, (operation, operand, *jumps) in enumerate(lines, 1)
    )
    buffer = ctypes.create_string_buffer(code)
    header = struct.pack("HP", len(lines), ctypes.addressof(buffer))
    if _prctl(_PR_SET_SECCOMP, ctypes.c_ulong(_FILTER_MODE), header, 0, 0):
        raise OSError(ctypes.get_errno(), "cannot filter system calls")
