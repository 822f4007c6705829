"""Results files: one JSON object a line, and nothing else."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ptts.core.errors import UsageError
from ptts.core.result import Result


def result_line(result: Result) -> str:
    return json.dumps(result.to_dict())


def check_target(path: Path, *, overwrite: bool) -> None:
    if not path.parent.is_dir():
        raise UsageError(f"{path}: the folder {path.parent} does not exist")
    if path.is_file() and path.stat().st_size and not overwrite:
        raise UsageError(f"{path} exists. Choose another name, or pass --overwrite.")


@contextmanager
def results_file(path: Path) -> Iterator[Callable[[int, Result], None]]:
    """Each result is on its way to the disk as soon as it is written."""
    with path.open("w", encoding="utf-8") as file:
        yield lambda _, result: print(result_line(result), file=file, flush=True)
