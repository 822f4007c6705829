"""A function in a child process, called through a pipe: for the maths grader and a second vLLM.

It is a plain subprocess, as `multiprocessing` imports the caller's script again, which breaks one
that has no main guard. Replies are unpickled, so it must never run untrusted code.
"""

import logging
import os
import pickle
import subprocess
import sys
import weakref
from collections.abc import Mapping
from contextlib import suppress
from pkgutil import resolve_name
from typing import IO, Any

from ptts.core.errors import ModelError, PttsError

Variables = Mapping[str, str]

log = logging.getLogger("ptts")


class WorkerDiedError(ModelError):
    """The child has ended without a reply."""


class PipeWorker:
    """The child calls `factory`, a `module:name`, with `arguments`, and the result with each
    message. A `PttsError` there is raised here."""

    def __init__(
        self, name: str, factory: str, *arguments: Any, env: Variables = os.environ, grace: int = 0
    ) -> None:
        """`grace` is how many seconds the child gets to close its function before it is killed."""
        self._name = name
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=None if log.isEnabledFor(logging.DEBUG) else subprocess.DEVNULL,
            env={**env, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
            start_new_session=True,  # Ctrl-C is for the parent to handle
        )
        self.close = weakref.finalize(self, _end, self.process, grace)
        try:
            self((factory, arguments, log.getEffectiveLevel()))
        except BaseException:
            self.close()
            raise

    def __call__(self, message: Any) -> Any:
        assert self.process.stdin is not None
        assert self.process.stdout is not None
        try:
            _send(message, self.process.stdin)
            reply = pickle.load(self.process.stdout)
        except (EOFError, OSError, ValueError, pickle.UnpicklingError) as error:
            cause = "perhaps for want of memory. -v shows its log."
            raise WorkerDiedError(f"the process of {self._name} has died, {cause}") from error
        if isinstance(reply, PttsError):
            raise reply
        return reply


def _end(process: subprocess.Popen[bytes], grace: float) -> None:
    with suppress(OSError), process:
        try:
            if grace:
                with suppress(subprocess.TimeoutExpired):
                    process.communicate(timeout=grace)
        finally:
            process.kill()


def _send(message: Any, pipe: IO[bytes]) -> None:
    pipe.write(pickle.dumps(message))
    pipe.flush()


def _serve(requests: IO[bytes], replies: IO[bytes]) -> None:
    factory, arguments, level = pickle.load(requests)
    log.setLevel(level)
    try:
        function = resolve_name(factory)(*arguments)
    except PttsError as error:
        _send(error, replies)
        return
    reply = None
    with suppress(EOFError, BrokenPipeError):
        while True:
            _send(reply, replies)
            try:
                reply = function(pickle.load(requests))
            except PttsError as error:
                reply = error
    if hasattr(function, "close"):
        function.close()


if __name__ == "__main__":
    with open(os.dup(1), "wb") as pipe:
        os.dup2(2, 1)  # whatever a library prints must stay out of the pipe
        _serve(sys.stdin.buffer, pipe)
