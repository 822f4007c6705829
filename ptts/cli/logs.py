"""The log of a command. It is apart, as importing `logging` would slow `ptts --help`."""

import logging
import os
import sys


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
