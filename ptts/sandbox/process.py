"""One bubblewrap sandbox, which runs one program at a time."""

import json
import os
import shutil
import site
import socket
import subprocess
import sys
import sysconfig
from array import array
from collections.abc import Mapping, Sequence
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
    "MPLBACKEND": "Agg",
}
_GRACE_SECONDS = 60


class SandboxError(PttsError):
    """The sandbox itself failed, which says nothing about the program in it."""


@dataclass(frozen=True, kw_only=True)
class Limits(Configurable):
    seconds: float = option(5, "CPU time for each test or call", above=0)
    wall_seconds: float = option(30, "time on the clock for each test or call", above=0)
    memory_bytes: int = option(1 << 30, "memory", at_least=1 << 26)
    processes: int = option(32, "processes and threads", at_least=1)
    output_bytes: int = option(1 << 24, "standard output", at_least=1 << 16)
    file_bytes: int = option(1 << 26, "files in each folder, and standard input", at_least=1 << 16)


class Sandbox:
    """With `confined` false it is a plain process in a temporary folder, under the same limits."""

    def __init__(
        self, limits: Limits, *, confined: bool = True, supervisor: str = "supervisor"
    ) -> None:
        self.reusable = True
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
            python = [_interpreter(), "-SPB", "-Xutf8", "-m", f"inside.{supervisor}", *_packages()]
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

    def start(self, limits: Mapping[str, Any], descriptors: Sequence[int]) -> None:
        """Have a child forked, which gets all the descriptors but the first."""
        self.reusable = False
        rights = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array("i", descriptors))]
        try:
            self._socket.sendmsg([json.dumps(limits).encode()], rights, socket.MSG_NOSIGNAL)
        except OSError as error:
            raise self._failure(error) from error

    def wait(self, seconds: float = 0) -> str:
        """How the child ended, which it must do within about that time."""
        return str(self.report(seconds)["ending"])

    def report(self, seconds: float = 0) -> dict[str, Any]:
        """As `wait`, with all else that the supervisor says."""
        self._socket.settimeout(seconds + _GRACE_SECONDS)
        try:
            reply: dict[str, Any] = json.loads(self._replies.readline())
        except (OSError, ValueError) as error:
            raise self._failure(error) from error
        self.reusable = reply["reusable"]
        return reply

    def interrupt(self) -> None:
        """Make it exit, and `wait` raise. Any thread may call this."""
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        """Returns once no process of it is left."""
        self._end()
        self._resources.close()

    def _failure(self, error: Exception) -> SandboxError:
        self._end()
        self._errors.seek(0)
        said = self._errors.read().decode(errors="replace").strip().rpartition("\n")[2]
        cause = describe(error) if isinstance(error, TimeoutError) else "it stopped"
        return SandboxError(f"the sandbox failed: {said or cause}")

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
    paths = sorted({*_SYSTEM_LIBRARIES, *python})
    command += ["--proc", "/proc", "--dev", "/dev", "--hostname", "sandbox"]
    for folder in (_FOLDER, "/tmp", "/dev/shm"):
        command += ["--perms", "0777", "--size", str(limits.file_bytes), "--tmpfs", folder]
    # Where Python lives under /tmp, a program must not be able to rename the way to it.
    sealed = {"/tmp/" + path.split("/")[2] for path in paths if path.startswith("/tmp/")}
    for folder in sealed:
        command += ["--tmpfs", folder]
    for path in paths:
        command += ["--dir", os.path.dirname(path), "--ro-bind-try", path, path]
    command += ["--dir", "/ptts", "--ro-bind", str(_INSIDE), "/ptts/inside"]
    for folder in (*sealed, "/dev", "/"):
        command += ["--remount-ro", folder]
    return [*command, "--chdir", _FOLDER]


def _interpreter() -> str:
    """The one behind a virtual environment, which starts without any file of that environment."""
    return os.path.realpath(getattr(sys, "_base_executable", sys.executable))


def _packages() -> list[str]:
    return [folder for folder in site.getsitepackages() if os.path.isdir(folder)]
