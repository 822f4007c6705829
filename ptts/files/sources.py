"""From a name to rows: finds the bytes, unpacks them, and tells the format from the content."""

import gzip
import io
import os
import re
import shutil
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any, cast

from ptts.core.errors import UsageError
from ptts.files.arrow_rows import data_set_rows, is_data_set, load_data_set, parquet_rows
from ptts.files.json_rows import json_rows, looks_like_json
from ptts.files.row import Fields, Located, Row
from ptts.files.table_rows import table_rows
from ptts.files.text import Text

Source = str | os.PathLike[str]

_HEAD = 4096
_JSON_NAME = re.compile(r"\.(jsonl?|ndjson)(\.gz)?$", re.IGNORECASE)
_NOT_READ = {
    b"PK\x03\x04": "a ZIP archive or a spreadsheet. Unpack it, or save it as CSV",
    b"\xd0\xcf\x11\xe0": "a spreadsheet. Save it as CSV",
    b"\x28\xb5\x2f\xfd": "packed with Zstandard. Unpack it, or pipe it in: zstdcat FILE | ptts ...",
    b"\xfd7zXZ\x00": "packed with xz. Unpack it, or pipe it in: xzcat FILE | ptts ...",
    b"BZh91AY": "packed with bzip2. Unpack it, or pipe it in: bzcat FILE | ptts ...",
}


@dataclass(frozen=True)
class Table:
    name: str
    fields: Fields
    read: Callable[[], Iterator[Located]]
    source: str
    """As it was given."""

    def rows(self) -> Iterator[Row]:
        """Each call starts from the top, and disturbs no other."""
        return (Row(values, where, self.fields) for where, values in self.read())


@contextmanager
def open_table(source: Source, fields: Fields | None) -> Iterator[Table]:
    given, fields = os.fspath(source), fields or {}
    name = "standard input" if given == "-" else given
    with ExitStack() as stack:
        try:
            if given != "-" and not Path(given).is_file() and is_data_set(given):
                read = partial(data_set_rows, load_data_set(given), name)
            else:
                read = partial(_read, _seekable(given, stack), name, fields, set())
        except OSError as error:
            raise UsageError(f"{name}: {error.strerror}") from error
        yield Table(name, fields, read, given)


def _seekable(given: str, stack: ExitStack) -> IO[bytes]:
    """The file itself, or a copy of what comes through a pipe."""
    file = sys.stdin.buffer if given == "-" else stack.enter_context(Path(given).open("rb"))  # noqa: SIM115
    if given != "-" and file.seekable():
        return file
    copy = stack.enter_context(TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(file, copy)
    copy.flush()
    return copy


def _read(held: IO[bytes], name: str, fields: Fields, warned: set[str]) -> Iterator[Located]:
    file: IO[bytes] = io.BufferedReader(_View(held))
    try:
        if _head(file).startswith(b"\x1f\x8b"):
            file = cast(IO[bytes], gzip.GzipFile(fileobj=file))
        head = _head(file)
        if head.startswith(b"PAR1"):
            yield from parquet_rows(file, name)
            return
        for magic, what in _NOT_READ.items():
            if head.startswith(magic):
                raise UsageError(f"{name}: this is {what}")
        text = Text(file, name, warned)
        is_json = looks_like_json(text.read(_HEAD)) or _JSON_NAME.search(name)
        text.rewind()
        yield from (json_rows if is_json else table_rows)(text, fields)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise UsageError(f"{name}: the gzip data is damaged or cut short") from error
    except OSError as error:
        raise UsageError(f"{name}: {error.strerror}") from error


def _head(file: IO[bytes]) -> bytes:
    head = file.read(8)
    file.seek(0)
    return head


class _View(io.RawIOBase):
    """An open file with a position of its own. Closing the view leaves the file open."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._position = file, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = os.pread(self._file.fileno(), len(buffer), self._position)
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if whence == os.SEEK_END:
            offset += os.fstat(self._file.fileno()).st_size
        self._position = offset + (self._position if whence == os.SEEK_CUR else 0)
        return self._position
