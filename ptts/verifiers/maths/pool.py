"""The processes that calculate what answers mean.

They are plain subprocesses. `multiprocessing` and the pools built on it import the caller's script
again, which breaks one that has no main guard.
"""

import os
import pickle
import signal
import subprocess
import sys
import weakref
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from queue import Empty, LifoQueue

from ptts.core.errors import PttsError
from ptts.verifiers.maths.meaning import Meaning, Unknown


class Pool:
    """Starts workers as they are needed. Any thread may use it."""

    def __init__(self, workers: int, seconds: float) -> None:
        self._seconds = seconds
        self._threads = ThreadPoolExecutor(workers, "ptts-maths")
        self._idle: LifoQueue[_Worker] = LifoQueue()
        self._all: weakref.WeakSet[_Worker] = weakref.WeakSet()

    def submit(self, answer: str) -> Future[Meaning]:
        return self._threads.submit(self._read, answer)

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for worker in list(self._all):
            worker.stop()
        self._threads.shutdown()

    def _read(self, answer: str) -> Meaning:
        worker = self._take()
        try:
            meaning = worker.ask(answer)
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            if worker.stop() == -signal.SIGPROF:
                return Unknown(f"an answer timed out after {self._seconds:g} s of calculation")
            return Unknown("the process that calculated an answer died")
        self._idle.put(worker)
        return meaning

    def _take(self) -> "_Worker":
        with suppress(Empty):
            while not (worker := self._idle.get_nowait()).alive:
                worker.stop()
            return worker
        worker = _Worker(self._seconds)
        self._all.add(worker)
        return worker


class _Worker:
    def __init__(self, seconds: float) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "ptts.verifiers.maths.worker", str(seconds)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
            start_new_session=True,  # Ctrl-C is for the parent to handle
        )
        self._end = weakref.finalize(self, _end, self._process)
        assert self._process.stdout is not None
        if not self._process.stdout.readline():
            self.stop()
            raise PttsError("the maths worker did not start: is mpmath installed?")

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def ask(self, answer: str) -> Meaning:
        requests, replies = self._process.stdin, self._process.stdout
        assert requests is not None
        assert replies is not None
        pickle.dump(answer, requests)
        requests.flush()
        meaning: Meaning = pickle.load(replies)
        return meaning

    def stop(self) -> int:
        self._end()
        return self._process.wait()


def _end(process: subprocess.Popen[bytes]) -> None:
    with suppress(OSError), process:
        process.kill()
