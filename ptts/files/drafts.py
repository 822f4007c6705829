"""Writing a whole file or none of it."""

import os
from pathlib import Path


def write_whole(path: Path, content: str | bytes) -> None:
    """A full disk or a kill leaves the old file, and never half of the new one."""
    draft = path.with_name(f".{path.name}.draft")
    try:
        with draft.open("wb") as file:
            file.write(
                content.encode(errors="backslashreplace") if isinstance(content, str) else content
            )
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
