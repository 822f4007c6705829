"""A JSON Lines file that a run adds to line by line, and that the same run can take up again."""

import gzip
import json
import os
import zlib
from array import array
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial
from io import FileIO
from itertools import count
from pathlib import Path
from time import monotonic
from typing import Any, BinaryIO, NamedTuple

from ptts.core.errors import PttsError, UsageError
from ptts.files.drafts import naming
from ptts.files.outputs import claimed, locked
from ptts.files.sidecar import Sidecar

Entry = dict[str, Any]

# A line survives a kill as soon as it is written. Syncing is for a power cut, and is slow.
_SYNC_EVERY_SECONDS = 1.0
_CHUNK = 4096


class _Stored(NamedTuple):
    start: int
    end: int
    entry: Entry


class Journal:
    """Changes nothing on the disk until it is first written to."""

    def __init__(self, path: Path, file: FileIO, sidecar: Sidecar, overwrite: bool) -> None:
        self.path = path
        self._real = path.resolve()
        self._file, self.sidecar = file, sidecar
        self._zipped = is_zipped(path)
        self._begun = self._described = False
        self._synced = monotonic()
        self._size = os.fstat(file.fileno()).st_size
        """Of the lines that are kept."""
        self.outdated: Sequence[Path] = ()
        """Files made from the old lines, which go when this one is first written to."""
        if overwrite:
            self._size = 0
        if self._size:
            if objection := sidecar.take_up():
                raise self.refusal(objection)
            self._size = max((stored.end for stored in self._scan()), default=0)
        if not self._size:
            sidecar.earlier, sidecar.used, sidecar.stated, sidecar.removed = None, {}, {}, set()

    def entries(self) -> Iterator[Entry]:
        """The whole lines so far, those of earlier runs included."""
        return (stored.entry for stored in self._scan())

    def append(self, entry: Mapping[str, Any]) -> None:
        data = encoded(entry, self.path)
        with self._writing():
            # Only now: old lines never stand beside new settings, even if they were sorted.
            if not self._described:
                self.sidecar.save()
                self._described = True
            written = 0
            while written < len(data):
                written += os.pwrite(self._file.fileno(), data[written:], self._size + written)
            self._size += written
            if monotonic() - self._synced > _SYNC_EVERY_SECONDS:
                os.fsync(self._file.fileno())
                self._synced = monotonic()

    def arrange(self, place: Callable[[Entry], int | None]) -> None:
        """Sort the lines by their places, which count from 0, all at once or not at all.

        A line without a place is dropped, and of two with one place the later is kept.
        """
        starts, ends = array("q"), array("q")
        in_order = True
        for start, end, entry in self._scan():
            at = place(entry)
            in_order &= at is not None and at >= len(starts)
            if at is not None:
                for column, offset in ((starts, start), (ends, end)):
                    column.frombytes(bytes(column.itemsize * max(at + 1 - len(column), 0)))
                    column[at] = offset
        if not in_order:
            with self._writing():
                self._replace(zip(starts, ends, strict=True))
        elif self._size and self._size < os.fstat(self._file.fileno()).st_size:
            with self._writing():
                self._file.truncate(self._size)

    def foreign(self) -> UsageError:
        return self.refusal("holds lines that this run did not write")

    def refusal(self, cause: str, choose: str = "Choose") -> UsageError:
        return UsageError(f"{self.path} {cause}. {choose} another name, or pass --overwrite.")

    def close(self) -> None:
        with naming(self.path), self._file:
            if self._begun:
                os.fsync(self._file.fileno())

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            if not self._begun:
                for path in self.outdated:
                    path.unlink(missing_ok=True)
                self._file.truncate(self._size)
                os.fsync(self._file.fileno())
                self._begun = True
            yield
        except OSError as error:
            with suppress(OSError):
                self._file.truncate(self._size)
            raise PttsError(
                f"{self.path}: {error.strerror}. What was written is kept, "
                "and the same command will go on from there."
            ) from error

    def _replace(self, spans: Iterator[tuple[int, int]]) -> None:
        draft = self._real.with_name(f".{self._real.name}.sorting")
        file = locked(draft)
        try:
            file.truncate(0)
            with open(file.fileno(), "wb", closefd=False) as out:
                for start, end in spans:
                    out.write(os.pread(self._file.fileno(), end - start, start))
            os.fchmod(file.fileno(), os.fstat(self._file.fileno()).st_mode)
            os.fsync(file.fileno())
            draft.replace(self._real)
            file, self._file, self._size = self._file, file, file.tell()
        finally:
            draft.unlink(missing_ok=True)
            file.close()

    def _scan(self) -> Iterator[_Stored]:
        size, start = self._size, 0
        with self._real.open("rb") as file:
            for number in count(1):
                if start >= size:
                    return
                line, whole = _read_member(file) if self._zipped else _read_line(file)
                end = file.tell()
                if whole and (entry := _entry(line)) is not None:
                    yield _Stored(start, end, entry)
                elif end >= size and _could_be_torn(line):
                    return
                elif not line.isspace():
                    raise self.refusal(f"has a line that ptts did not write: line {number}")
                start = end


@contextmanager
def open_journal(
    path: Path, settings: Mapping[str, Any], *, overwrite: bool, may_differ: Collection[str] = ()
) -> Iterator[Journal]:
    """Refuses a file that is in use, is not ours, or was written with other `settings`."""
    with claimed(path) as file:
        journal = Journal(path, file, Sidecar(path, settings, may_differ), overwrite)
        with closing(journal):
            yield journal


def encoded(entry: Mapping[str, Any], path: Path) -> bytes:
    """If zipped, each line is a gzip member of its own, so that a torn one spoils no other."""
    line = json.dumps(entry).encode() + b"\n"
    return gzip.compress(line, compresslevel=6, mtime=0) if is_zipped(path) else line


def is_zipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def _read_line(file: BinaryIO) -> tuple[bytes, bool]:
    line = file.readline()
    return line, line.endswith(b"\n")


def _read_member(file: BinaryIO) -> tuple[bytes, bool]:
    member, parts = zlib.decompressobj(wbits=zlib.MAX_WBITS | 16), []
    while not member.eof and (chunk := file.read(_CHUNK)):
        try:
            parts.append(member.decompress(chunk))
        except zlib.error:
            return b"" if _ends_in_zeros(file, chunk) else chunk, False
    file.seek(-len(member.unused_data), os.SEEK_CUR)
    return b"".join(parts), member.eof


def _ends_in_zeros(file: BinaryIO, chunk: bytes) -> bool:
    """As a power cut can leave a file, from this chunk on. It reads up to anything else."""
    rest = iter(partial(file.read, _CHUNK), b"")
    return chunk.endswith(b"\0") and not any(each.strip(b"\0") for each in rest)


def _entry(line: bytes) -> Entry | None:
    try:
        entry = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return entry if isinstance(entry, dict) else None


def _could_be_torn(line: bytes) -> bool:
    """The start of one line, or the zeros that a power cut can leave."""
    return line[:1] in (b"", b"{", b"\0") and b"\n" not in line[:-1]
