"""Reads answers from its input and writes their meanings, until the input closes.

The kernel ends it when one answer takes too long, so it cannot run on after its parent has gone.
"""

import pickle
import resource
import signal
import sys
from contextlib import suppress

from ptts.core.errors import describe
from ptts.graders.maths.meaning import Meaning, Unknown
from ptts.graders.maths.worker.structure import read

_MEMORY_BYTES = 2**30


def main(seconds: float) -> None:
    requests, replies = sys.stdin.buffer, sys.stdout.buffer
    sys.stdout = sys.stderr
    sys.set_int_max_str_digits(0)
    with suppress(ValueError):  # the limit is lower already, or the system has none
        resource.setrlimit(resource.RLIMIT_AS, (_MEMORY_BYTES, _MEMORY_BYTES))
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGPROF])
    replies.write(b"ready\n")
    with suppress(EOFError, BrokenPipeError):
        while True:
            replies.flush()
            answer = pickle.load(requests)
            signal.setitimer(signal.ITIMER_PROF, seconds)
            replies.write(pickle.dumps(_meaning(answer)))


def _meaning(answer: str) -> Meaning:
    try:
        return read(answer)
    except RecursionError:
        return Unknown("an answer is nested too deeply to read")
    except Exception as error:
        return Unknown(f"an answer could not be calculated ({describe(error)[:80]})")


if __name__ == "__main__":
    main(float(sys.argv[1]))
