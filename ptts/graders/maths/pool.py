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
from ptts.graders.maths.meaning import Meaning, Unknown


class MathsPool:
    """Starts workers as they are needed. Any thread may use it, and so may a forked process."""

    def __init__(self, workers: int, seconds: float) -> None:
        self._workers, self._seconds = workers, seconds
        self._closed = False
        self._start_afresh()

    def submit(self, answer: str) -> Future[Meaning]:
        if self._closed:
            raise PttsError("the maths grader has been closed")
        if self._owner != os.getpid():
            self._start_afresh()
        future = Future[Meaning]()
        future.set_running_or_notify_cancel()  # many may wait for it, so none may cancel it
        self._threads.submit(self._fulfil, future, answer)
        return future

    def close(self) -> None:
        self._closed = True
        for worker in self._all.copy():
            self._stop(worker)
        self._threads.shutdown()

    def _start_afresh(self) -> None:
        self._threads = ThreadPoolExecutor(self._workers, "ptts-maths")
        self._idle: LifoQueue[_Worker] = LifoQueue()
        self._all: set[_Worker] = set()
        self._owner = os.getpid()

    def _stop(self, worker: "_Worker") -> int:
        self._all.discard(worker)
        return worker.stop()

    def _fulfil(self, future: Future[Meaning], answer: str) -> None:
        try:
            future.set_result(
                Unknown("the grader was closed") if self._closed else self._read(answer)
            )
        except Exception as error:
            future.set_exception(error)

    def _read(self, answer: str) -> Meaning:
        worker = self._take()
        try:
            meaning = worker.ask(answer)
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            if self._stop(worker) == -signal.SIGPROF:
                return Unknown(f"an answer timed out after {self._seconds:g} s of calculation")
            return Unknown("the process that calculated an answer died")
        self._idle.put(worker)
        return meaning

    def _take(self) -> "_Worker":
        with suppress(Empty):
            while not (worker := self._idle.get_nowait()).alive:
                self._stop(worker)
            return worker
        worker = _Worker(self._seconds)
        self._all.add(worker)
        if self._closed:  # while it was starting
            self._stop(worker)
        return worker


class _Worker:
    def __init__(self, seconds: float) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "ptts.graders.maths.worker", str(seconds)],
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
