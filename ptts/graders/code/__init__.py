"""Code answers: found in a reply, compared by behaviour, and graded by tests in a sandbox."""

import threading

from ptts.core.errors import UsageError
from ptts.core.problem import Question
from ptts.graders.code.grader import CodeGrader
from ptts.sandbox.pool import SandboxPool, can_confine
from ptts.sandbox.process import Limits


class CodeGraders:
    """Makes each code question's grader, and owns the sandboxes that they share.

    `unsafe` lets code run unconfined where no sandbox can be had. Where one can, it is still used.
    """

    def __init__(
        self, unsafe: bool = False, *, limits: Limits | None = None, workers: int | None = None
    ) -> None:
        self._unsafe = unsafe
        self._limits = limits or Limits()
        self._workers = workers
        self._sandbox: SandboxPool | None = None
        self._lock = threading.Lock()

    def __call__(self, question: Question) -> CodeGrader:
        if question.code is None:
            raise UsageError("only a code question has a code grader")
        with self._lock:
            if self._sandbox is None:
                self._sandbox = SandboxPool(
                    self._limits, confined=can_confine(self._unsafe), workers=self._workers
                )
            return CodeGrader(question.code, self._sandbox)

    def close(self) -> None:
        with self._lock:
            sandbox, self._sandbox = self._sandbox, None
        if sandbox:
            sandbox.close()
