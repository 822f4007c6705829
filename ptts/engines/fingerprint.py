"""Which weights a name stands for, found without loading them."""

import logging
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from hashlib import file_digest, sha256
from pathlib import Path

from ptts.engines.checkpoints import cached_folder

log = logging.getLogger("ptts")

# A trainer's folder also holds optimizer states, logs and earlier checkpoints.
_PARTS = (
    *("*.safetensors", "*model*.bin", "*.gguf", "consolidated*.pt*", "modeling*.py"),
    *("*config*.json", "params.json", "ptts_judge.json", "modules.json"),
    *("tokenizer*", "tekken.json", "vocab.*", "merges.txt", "*.jinja"),
)
_MODULES = "[0-9]_*/"  # of sentence-transformers
_COMMIT = re.compile("[0-9a-f]{40}")
_SLOW_BYTES = 2**32
_READERS = 8


def weights_of(name: str, revision: str | None = None) -> str | None:
    """A digest of a folder's files, or the commit of a snapshot in the Hub's cache. None if the
    model is not on this machine."""
    with suppress(OSError):
        if (path := Path(name)).exists():
            return _fingerprint(path)
    if revision is not None and _COMMIT.fullmatch(revision := str(revision)):
        return f"commit {revision}"
    return f"commit {folder.name}" if (folder := cached_folder(name, revision)) else None


def _fingerprint(path: Path) -> str:
    found = {each for part in _PARTS for at in ("", _MODULES) for each in path.glob(at + part)}
    states = {file: file.stat() for file in sorted(found or [path]) if file.is_file()}
    files = tuple((file, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for file, s in states.items())
    return _digest(path, path.resolve(), files)


@cache
def _digest(path: Path, real: Path, files: tuple[tuple[Path, int, int, int], ...]) -> str:
    """Of every byte: training may change few tensors, and no size. The rest keys the cache."""
    if (size := sum(size for _, size, _, _ in files)) > _SLOW_BYTES:
        log.info("Reading %.0f GB in %s, to record which weights these are.", size / 1e9, path)
    with ThreadPoolExecutor(_READERS) as pool:
        parts = pool.map(_of_file, [file for file, *_ in files])
    return f"sha256 {sha256(b''.join(parts)).hexdigest()[:32]}"


def _of_file(path: Path) -> bytes:
    with path.open("rb") as file:
        return file_digest(file, sha256).digest()
