"""How much memory this process may use. A container or a cluster's job has less than its host."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path


def usable_bytes(root: Path = Path("/")) -> int:
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for file in _limit_files(root):
        with suppress(OSError, ValueError):  # not there, or "max"
            limits.append(int(file.read_text(encoding="ascii")))
    return min(limits)


def _limit_files(root: Path) -> Iterator[Path]:
    """Of our control group and all above it: a container may have its own mounted as the root."""
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_bytes().splitlines():
            _, controllers, path = os.fsdecode(line).split(":", 2)
            group = Path(path.lstrip("/"))
            for each in group, *group.parents:
                if not controllers:
                    yield root / "sys/fs/cgroup" / each / "memory.max"
                elif "memory" in controllers.split(","):  # version 1
                    yield root / "sys/fs/cgroup/memory" / each / "memory.limit_in_bytes"
