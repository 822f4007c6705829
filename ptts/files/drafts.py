"""Writing a whole file or none of it."""

import os
from pathlib import Path


def write_whole(path: Path, text: str) -> None:
    """A full disk or a kill leaves the old file, and never half of the new one."""
    draft = path.with_name(f".{path.name}.draft")
    try:
        with draft.open("w", encoding="utf-8", errors="backslashreplace") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
