"""The processes that calculate what answers mean."""

import os
import signal
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from queue import Empty, LifoQueue

from ptts.concurrency.pipe_worker import PipeWorker, WorkerDiedError
from ptts.core.errors import PttsError
from ptts.graders.maths.meaning import Meaning, Unknown

_READER = "ptts.graders.maths.worker.limits:LimitedReader"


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
        self._idle: LifoQueue[PipeWorker] = LifoQueue()
        self._all: set[PipeWorker] = set()
        self._owner = os.getpid()

    def _stop(self, worker: PipeWorker) -> None:
        self._all.discard(worker)
        worker.close()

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
            meaning: Meaning = worker(answer)
        except WorkerDiedError:
            self._stop(worker)
            if worker.process.wait() == -signal.SIGPROF:
                return Unknown(f"an answer timed out after {self._seconds:g} s of calculation")
            return Unknown("the process that calculated an answer died")
        self._idle.put(worker)
        return meaning

    def _take(self) -> PipeWorker:
        with suppress(Empty):
            while (worker := self._idle.get_nowait()).process.poll() is not None:
                self._stop(worker)
            return worker
        try:
            worker = PipeWorker("the maths grader", _READER, self._seconds)
        except WorkerDiedError:
            raise PttsError("the maths worker did not start: is mpmath installed?") from None
        self._all.add(worker)
        if self._closed:  # while it was starting
            self._stop(worker)
        return worker
