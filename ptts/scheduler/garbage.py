"""Keeps Python's cycle collector out of the decode loop.

A step makes a few objects for each trace, which die before the next. By default the collector
looks at them every 700 objects, takes them for long-lived, and so walks the whole heap every few
steps: half of the runtime's time at 4,096 traces.
"""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock

# Room for two whole steps. The older generations follow at once, so real garbage waits no longer.
_THRESHOLDS = (100_000, 1, 1)

_lock = Lock()
_saved: list[tuple[int, int, int]] = []


@contextmanager
def seldom_collected() -> Iterator[None]:
    """The program's own thresholds come back when the last engine falls idle."""
    with _lock:
        _saved.append(own := _saved[0] if _saved else gc.get_threshold())
        if 0 < own[0] < _THRESHOLDS[0]:
            gc.set_threshold(*_THRESHOLDS)
    try:
        yield
    finally:
        with _lock:
            _saved.pop()
            if not _saved and gc.get_threshold()[0] == _THRESHOLDS[0]:
                gc.set_threshold(*own)
