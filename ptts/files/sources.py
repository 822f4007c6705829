"""Where rows come from."""

import gzip
import io
import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ptts.core.errors import UsageError
from ptts.files.row import Fields, Row

Source = str | os.PathLike[str]


@dataclass(frozen=True)
class Table:
    name: str
    rows: Callable[[], Iterator[Row]]
    """Each call starts from the top."""


@contextmanager
def open_table(source: Source, fields: Fields | None) -> Iterator[Table]:
    name = os.fspath(source)
    try:
        content = sys.stdin.buffer.read() if name == "-" else Path(name).read_bytes()
    except OSError as error:
        raise UsageError(f"{name}: {error.strerror}") from error

    def rows() -> Iterator[Row]:
        file = io.BytesIO(gzip.decompress(content) if content[:2] == b"\x1f\x8b" else content)
        for number, line in enumerate(file, 1):
            if line.strip():
                try:
                    values = json.loads(line)
                except ValueError as error:
                    raise UsageError(f"{name}, line {number}: not valid JSON") from error
                yield Row(values, f"{name}, line {number}", fields)

    yield Table(name, rows)
