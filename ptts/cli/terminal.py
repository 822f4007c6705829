"""Who writes where, and keeping the text of models and users from acting on the terminal."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import TextIO

from ptts.files.drafts import naming

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: str) -> str:
    """One line, with control characters spelt out."""
    return _CONTROL.sub(_spelt, " ".join(text.split()))


def plain_lines(text: str) -> str:
    """`plain`, but with the lines and their indentation kept."""
    return _CONTROL.sub(lambda match: match[0] if match[0] in "\n\t" else _spelt(match), text)


def _spelt(match: re.Match[str]) -> str:
    return ascii(match[0])[1:-1]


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
                with naming("standard output"):
                    reserved.close()
