"""A second vLLM, in a process of its own.

vLLM keeps the forward pass under way in a global, so two in one process cannot run at once, and
the generator would have to wait. Nor could the second have another GPU, or be closed alone.
It is a plain subprocess, as `multiprocessing` would import the caller's script again.
"""

import logging
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import IO, Any

from ptts.core.errors import ModelError, PttsError, UsageError
from ptts.engines.loading import announced, explained
from ptts.scoring.checkpoint import MEMORY_ADVICE, Checkpoint
from ptts.scoring.reading import Head, Logits, Reading

log = logging.getLogger("ptts")

_EXIT_SECONDS = 20


class VllmProcess:
    def __init__(self, checkpoint: Checkpoint, head: Head, max_length: int) -> None:
        self._name = checkpoint.model
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=None if log.isEnabledFor(logging.DEBUG) else subprocess.DEVNULL,
            env=environment(checkpoint.device),
        )
        try:
            with announced(f"{self._name} on vLLM"):
                self._ask((checkpoint, head, max_length, log.getEffectiveLevel()))
        except BaseException:
            self.close()
            raise

    def read(self, readings: Sequence[Reading]) -> list[tuple[Logits, int]]:
        return list(self._ask(readings))

    def close(self) -> None:
        try:
            self._process.communicate(timeout=_EXIT_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()

    def _ask(self, message: Any) -> Any:
        assert self._process.stdin is not None
        assert self._process.stdout is not None
        try:
            _send(message, self._process.stdin)
            reply = pickle.load(self._process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError) as error:
            raise ModelError(
                f"the vLLM process of {self._name} has died, perhaps for want of memory. "
                "-v shows its log."
            ) from error
        if isinstance(reply, PttsError):
            raise reply
        return reply


def environment(device: str | None) -> dict[str, str]:
    """This process's, with only the chosen GPU in sight, and outside any `torchrun` group."""
    variables = {k: v for k, v in os.environ.items() if not k.startswith("TORCHELASTIC_")}
    variables["PYTHONPATH"] = os.pathsep.join(sys.path)
    kind, _, index = (device or "").partition(":")
    if kind == "cuda" and index:
        visible = variables.get("CUDA_VISIBLE_DEVICES")
        if not index.isdecimal() or (visible is not None and int(index) > visible.count(",")):
            raise UsageError(f"there is no device {device}")
        variables["CUDA_VISIBLE_DEVICES"] = visible.split(",")[int(index)] if visible else index
    return variables


def _send(message: Any, pipe: IO[bytes]) -> None:
    pipe.write(pickle.dumps(message))
    pipe.flush()


def _serve(requests: IO[bytes], replies: IO[bytes]) -> None:
    from ptts.scoring.vllm_reader import VllmReader

    checkpoint, head, max_length, level = pickle.load(requests)
    log.setLevel(level)
    try:
        with explained(f"cannot load {checkpoint.model} on vLLM", MEMORY_ADVICE):
            reader = VllmReader(checkpoint, head, max_length)
    except PttsError as error:
        _send(error, replies)
        return
    _send(None, replies)
    with suppress(EOFError):
        while True:
            readings = pickle.load(requests)
            try:
                with explained(f"{checkpoint.model} failed on vLLM", MEMORY_ADVICE):
                    _send(reader.read(readings), replies)
            except PttsError as error:
                _send(error, replies)
    reader.close()


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to handle
    with open(os.dup(1), "wb") as pipe:
        os.dup2(2, 1)  # whatever vLLM prints must stay out of the pipe
        _serve(sys.stdin.buffer, pipe)
