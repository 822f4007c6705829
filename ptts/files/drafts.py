"""Writing a whole file or none of it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from ptts.core.errors import PttsError


@contextmanager
def naming(name: Path | str) -> Iterator[None]:
    """The system's own error names no file, or else a draft that the user has never heard of."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise PttsError(f"cannot write {name}: {error.strerror or error}") from error


@contextmanager
def drafted(path: Path) -> Iterator[BinaryIO]:
    """A full disk or a kill leaves the old file, and never half of the new one."""
    draft = path.with_name(f".{path.name}.draft")
    try:
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_whole(path: Path, content: str | bytes) -> None:
    with naming(path), drafted(path) as file:
        file.write(
            content.encode(errors="backslashreplace") if isinstance(content, str) else content
        )
