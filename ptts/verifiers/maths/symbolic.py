"""Symbolic comparison in a process that can be killed, since a power tower never returns.

The worker is a plain subprocess. `multiprocessing` and the pools built on it import the caller's
script again, which breaks one that has no main guard.
"""

import json
import subprocess
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path
from threading import Timer

from ptts.core.errors import PttsError, UndecidedError

_WORKER = Path(__file__).with_name("symbolic_worker.py")
_START_SECONDS = 120


class SymbolicChecker:
    def __init__(self, seconds: float = 5) -> None:
        self._seconds = seconds
        self._thread = ThreadPoolExecutor(1, "ptts-maths")
        self._worker: subprocess.Popen[str] | None = None
        self._remembered = lru_cache(maxsize=4096)(self._ask)

    def submit(self, first: str, second: str) -> Future[bool]:
        """The time limit runs from when the worker takes the pair up, not from now."""
        return self._thread.submit(self._compare, first, second)

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)
        self._stop()

    def _compare(self, first: str, second: str) -> bool:
        verdict = self._remembered(first, second)
        if verdict is None:
            raise UndecidedError(
                f"two answers could not be compared in {self._seconds:g} s, and count as different"
            )
        return verdict

    def _ask(self, first: str, second: str) -> bool | None:
        worker = self._worker or self._start()
        assert worker.stdin is not None
        print(json.dumps([first, second]), file=worker.stdin, flush=True)
        reply = self._read(worker, self._seconds)
        return json.loads(reply) if reply else None

    def _start(self) -> subprocess.Popen[str]:
        self._worker = worker = subprocess.Popen(
            [sys.executable, "-P", str(_WORKER)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
        )
        if not self._read(worker, _START_SECONDS):
            raise PttsError("the maths checker did not start: is math-verify installed?")
        return worker

    def _read(self, worker: subprocess.Popen[str], seconds: float) -> str:
        assert worker.stdout is not None
        timer = Timer(seconds, worker.kill)
        timer.daemon = True
        timer.start()
        line: str = worker.stdout.readline()
        in_time = not timer.finished.is_set()
        timer.cancel()
        if not (line and in_time):
            self._stop()
        return line

    def _stop(self) -> None:
        if worker := self._worker:
            self._worker = None
            worker.kill()
            worker.communicate()
