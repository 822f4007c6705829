"""One bubblewrap sandbox, which runs one program at a time."""

import json
import os
import shutil
import site
import socket
import subprocess
import sys
import sysconfig
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any

from ptts.core.errors import PttsError, describe
from ptts.core.options import Configurable, option

_INSIDE = Path(__file__).with_name("inside")
_FOLDER = "/scratch"
_SYSTEM_LIBRARIES = ("/usr/lib", "/usr/lib64", "/lib", "/lib64", "/etc/ld.so.cache")
_ENVIRONMENT = {
    "PYTHONHASHSEED": "0",
    # Each thread pool and malloc arena would take address space from the program.
    "MALLOC_ARENA_MAX": "1",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
}
_GRACE_SECONDS = 60


class SandboxError(PttsError):
    """The sandbox itself failed, which says nothing about the program in it."""


@dataclass(frozen=True, kw_only=True)
class Limits(Configurable):
    seconds: float = option(5, "CPU time for each test", above=0)
    wall_seconds: float = option(30, "time on the clock for each test", above=0)
    memory_bytes: int = option(1 << 30, "memory", at_least=1 << 26)
    processes: int = option(32, "processes and threads", at_least=1)
    output_bytes: int = option(1 << 24, "standard output", at_least=1 << 16)
    file_bytes: int = option(1 << 26, "all files written, and standard input", at_least=1 << 16)


class Sandbox:
    """With `confined` false it is a plain process in a temporary folder, under the same limits."""

    def __init__(self, limits: Limits, *, confined: bool = True) -> None:
        self._socket, theirs = socket.socketpair()
        with theirs, ExitStack() as resources:
            resources.enter_context(self._socket)
            self._replies = resources.enter_context(self._socket.makefile("rb"))
            self._errors = resources.enter_context(TemporaryFile())
            if confined:
                command, folder, code = _bubblewrap(limits), _FOLDER, "/ptts"
            else:
                folder = resources.enter_context(TemporaryDirectory(ignore_cleanup_errors=True))
                command, code = [], str(_INSIDE.parent)
            python = [_interpreter(), "-SPB", "-Xutf8", "-m", "inside.supervisor", *_packages()]
            self._process = subprocess.Popen(
                [*command, *python],
                stdin=theirs.fileno(),
                stdout=theirs.fileno(),
                stderr=self._errors,
                cwd="/" if confined else folder,
                env={**_ENVIRONMENT, "HOME": folder, "TMPDIR": folder, "PYTHONPATH": code},
                start_new_session=True,
            )
            self._resources = resources.pop_all()

    def ask(self, job: Mapping[str, Any]) -> dict[str, Any]:
        """The supervisor's reply to a job. It blocks."""
        self._socket.settimeout(job["wall_seconds"] * (len(job["tests"]) + 1) + _GRACE_SECONDS)
        try:
            self._socket.sendall(json.dumps(job).encode() + b"\n", socket.MSG_NOSIGNAL)
            reply: dict[str, Any] = json.loads(self._replies.readline())
        except (OSError, ValueError) as error:
            self._end()
            self._errors.seek(0)
            said = self._errors.read().decode(errors="replace").strip().rpartition("\n")[2]
            cause = describe(error) if isinstance(error, TimeoutError) else "it stopped"
            raise SandboxError(f"the sandbox failed: {said or cause}") from error
        return reply

    def interrupt(self) -> None:
        """Make it exit, and a waiting `ask` raise. Any thread may call this."""
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        """Returns once no process of it is left."""
        self._end()
        self._resources.close()

    def _end(self) -> None:
        self.interrupt()
        try:
            self._process.wait(_GRACE_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()


def _bubblewrap(limits: Limits) -> list[str]:
    if (bwrap := shutil.which("bwrap")) is None:
        raise SandboxError("bubblewrap is not installed")
    command = [bwrap, "--die-with-parent", "--new-session", "--as-pid-1", "--cap-drop", "ALL"]
    command += [f"--unshare-{kind}" for kind in ("pid", "net", "ipc", "uts", "cgroup-try")]
    if os.getuid() == 0:  # the supervisor uses these to stop being root
        command += ["--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID"]
    else:
        command += ["--unshare-user", "--disable-userns"]
    # Not whole prefixes: a project may live in /usr/src, or be its own virtual environment.
    python = [_interpreter(), f"{sys.base_prefix}/lib", sysconfig.get_path("stdlib"), *_packages()]
    for path in sorted({*_SYSTEM_LIBRARIES, *python}):
        command += ["--dir", os.path.dirname(path), "--ro-bind-try", path, path]
    command += ["--dir", "/ptts", "--ro-bind", str(_INSIDE), "/ptts/inside"]
    command += ["--proc", "/proc", "--dev", "/dev", "--hostname", "sandbox"]
    command += ["--perms", "0777", "--size", str(limits.file_bytes), "--tmpfs", _FOLDER]
    return [*command, "--remount-ro", "/dev", "--remount-ro", "/", "--chdir", _FOLDER]


def _interpreter() -> str:
    """The one behind a virtual environment, which starts without any file of that environment."""
    return os.path.realpath(getattr(sys, "_base_executable", sys.executable))


def _packages() -> list[str]:
    return [folder for folder in site.getsitepackages() if os.path.isdir(folder)]
