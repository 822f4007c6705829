"""A file that one command writes from start to end: locked, and never one of its inputs."""

import fcntl
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from io import FileIO
from pathlib import Path
from typing import BinaryIO

from ptts.core.errors import UsageError
from ptts.files.drafts import drafted, naming
from ptts.files.sidecar import sidecar_path
from ptts.files.sources import Source


def refuse_inputs(path: Path, inputs: Iterable[Source | None]) -> None:
    """Also under another name, and as standard input."""
    for source in (os.fspath(each) for each in inputs if each):
        for written in (path, sidecar_path(path)):
            if written.is_file() and _is_same(written, source):
                raise UsageError(f"{written} is the input. Choose another name for the output.")


@contextmanager
def claimed(path: Path) -> Iterator[FileIO]:
    """The file, locked and as it was. A new one that stays empty is taken away again."""
    if not path.parent.is_dir():
        raise UsageError(f"{path}: the folder {path.parent} does not exist")
    is_new = not path.exists()
    if not (is_new or path.is_file()):
        raise UsageError(f"{path} is not a regular file")
    try:
        file = locked(path)
    except BlockingIOError as error:
        raise UsageError(f"{path} is being written by another run of ptts") from error
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from error
    with file:
        try:
            yield file
        finally:
            if is_new and path.is_file() and not path.stat().st_size:
                path.resolve().unlink()


@contextmanager
def new_output(
    path: Path, inputs: Iterable[Source | None], *, overwrite: bool, whole: bool = True
) -> Iterator[BinaryIO]:
    """If it must be `whole`, it appears only once the block has run to its end."""
    refuse_inputs(path, inputs)
    if path.exists() and not path.is_file():  # a pipe or a device
        with naming(path), path.open("wb") as stream:
            yield stream
        return
    with claimed(path) as held:
        if os.fstat(held.fileno()).st_size and not overwrite:
            raise UsageError(f"{path} exists. Choose another name, or pass --overwrite.")
        with naming(path), drafted(path.resolve()) if whole else path.open("wb") as file:
            yield file
            sidecar_path(path).unlink(missing_ok=True)  # It spoke of the old lines.


def _is_same(path: Path, source: str) -> bool:
    with suppress(OSError, ValueError):
        given = os.fstat(sys.stdin.fileno()) if source == "-" else Path(source).stat()
        return os.path.samestat(given, path.stat())
    return False


def locked(path: Path) -> FileIO:
    """The lock ends with the process, so a kill leaves nothing to clear away."""
    while True:
        file = FileIO(os.open(path, os.O_RDWR | os.O_CREAT, 0o666), "r+")
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            file.close()
            raise
        except OSError:  # Some cluster file systems have no locks.
            return file
        # The last holder may have replaced the file between our opening and locking it.
        with suppress(FileNotFoundError):
            if os.path.samestat(os.fstat(file.fileno()), path.stat()):
                return file
        file.close()
