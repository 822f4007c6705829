"""Who writes where, and keeping the text of models and users from acting on the terminal."""

import logging
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import TextIO

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: str) -> str:
    """One line, with control characters spelt out."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], " ".join(text.split()))


def set_up_logging(verbose: bool) -> None:
    log = logging.getLogger("ptts")
    log.setLevel(logging.DEBUG if verbose else logging.INFO)
    log.handlers, log.propagate = [_Stderr()], False
    if not verbose:
        logging.captureWarnings(True)
        for chatty in ("py.warnings", "torch.utils.cpp_extension", "vllm.triton_utils.importing"):
            logging.getLogger(chatty).addFilter(lambda record: record.levelno >= logging.ERROR)
        os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
        os.environ.setdefault("TORCH_CPP_LOG_LEVEL", "ERROR")
        if not sys.stderr.isatty():
            os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")


class _Stderr(logging.Handler):
    """Looks `sys.stderr` up each time, as a progress bar replaces it."""

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr)


@contextmanager
def reserved_stdout() -> Iterator[TextIO]:
    """The real standard output. Whatever else would go there, even from C, goes to stderr."""
    real: TextIO = sys.stdout
    captured = real is not sys.__stdout__
    real.flush()
    with redirect_stdout(sys.stderr):
        if captured:
            yield real
            return
        with open(os.dup(1), "w", encoding=real.encoding, errors="backslashreplace") as reserved:
            os.dup2(2, 1)
            try:
                yield reserved
            finally:
                real.flush()
                os.dup2(reserved.fileno(), 1)
