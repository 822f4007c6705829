"""A state's files. Between cells they are in its process's memory, and the folders are empty."""

import fcntl
import io
import os
import stat
import tarfile
from contextlib import suppress
from pathlib import Path

from .confinement import CONFINED, WRITABLE

_FOLDERS = [os.path.abspath(folder) for folder in (WRITABLE if CONFINED else ".")]


class Files:
    """What is in the folders now, and what this process has open besides its own `channel`."""

    def __init__(self, channel: int) -> None:
        self._folder = os.getcwd()
        self._archive = b""
        self._open: list[tuple[int, str, int, int]] = []
        self.forkable = True
        """False where two forks would share something, such as a pipe, a mapping or a thread."""
        if paths := _entries():
            with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
                for path in paths:
                    archive.add(path)
            self._archive = packed.getvalue()
        with suppress(FileNotFoundError):  # a system without /proc
            for descriptor in set(map(int, os.listdir("/proc/self/fd"))) - {0, 1, 2, channel}:
                self._note(descriptor)
            mapped = b" rw-s " in Path("/proc/self/maps").read_bytes()
            if mapped or len(os.listdir("/proc/self/task")) > 1:
                self.forkable = False

    def restore(self) -> None:
        if self._archive:
            with tarfile.open(fileobj=io.BytesIO(self._archive)) as archive:
                archive.extraction_filter = lambda member, _: member
                archive.extractall("/")
        os.chdir(self._folder)
        for descriptor, path, flags, position in self._open:
            with suppress(OSError):
                os.dup2(again := os.open(path, flags), descriptor)
                os.close(again)
                os.lseek(descriptor, position, os.SEEK_SET)

    def _note(self, descriptor: int) -> None:
        try:
            path, found = os.readlink(f"/proc/self/fd/{descriptor}"), os.fstat(descriptor)
        except OSError:  # the listing's own
            return
        if stat.S_ISREG(found.st_mode) and found.st_nlink:
            flags, position = fcntl.fcntl(descriptor, fcntl.F_GETFL), os.lseek(descriptor, 0, 1)
            self._open.append((descriptor, path, flags, position))
        else:
            self.forkable = False


def empty() -> None:
    for path in _entries():
        _remove(path)


def _remove(path: str) -> None:
    """Unlike `shutil.rmtree`, also where a cell has taken the permissions away."""
    if not stat.S_ISDIR(os.lstat(path).st_mode):
        return os.unlink(path)
    os.chmod(path, 0o700)
    for name in os.listdir(path):
        _remove(os.path.join(path, name))
    return os.rmdir(path)


def _entries() -> list[str]:
    """Not the mounts, by which a Python under /tmp is reached."""
    paths = (os.path.join(folder, name) for folder in _FOLDERS for name in os.listdir(folder))
    return [path for path in paths if not os.path.ismount(path)]
