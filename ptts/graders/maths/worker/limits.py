"""Reading an answer in a worker process, within limits of memory and processor time.

The kernel ends the process when one answer takes too long, so it cannot run on without its parent.
"""

import resource
import signal
import sys
from contextlib import suppress

from ptts.core.errors import describe
from ptts.graders.maths.meaning import Meaning, Unknown
from ptts.graders.maths.worker.structure import read

_MEMORY_BYTES = 2**30


class LimitedReader:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        sys.set_int_max_str_digits(0)
        with suppress(ValueError):  # the limit is lower already, or the system has none
            resource.setrlimit(resource.RLIMIT_AS, (_MEMORY_BYTES, _MEMORY_BYTES))
        signal.signal(signal.SIGPROF, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGPROF])

    def __call__(self, answer: str) -> Meaning:
        signal.setitimer(signal.ITIMER_PROF, self._seconds)
        try:
            return read(answer)
        except RecursionError:
            return Unknown("an answer is nested too deeply to read")
        except Exception as error:
            return Unknown(f"an answer could not be calculated ({describe(error)[:80]})")
