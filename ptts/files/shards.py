"""A run in parts: which problems each takes, and joining their files again."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from heapq import merge
from pathlib import Path
from typing import Any, NamedTuple, Self

from ptts.core.errors import UsageError
from ptts.files.differences import differences
from ptts.files.drafts import write_whole
from ptts.files.journal import Entry, encoded
from ptts.files.outputs import new_output
from ptts.files.sidecar import SIDECAR_FORMAT, sidecar_path, stored_run
from ptts.files.sources import open_table

_AGAIN = "Run its command again to finish it."


@dataclass(frozen=True)
class Shard:
    """Every `count`th problem, so that a file sorted by difficulty is still split evenly, and
    one that grows moves no problem to another shard."""

    number: int = 1
    count: int = 1

    @classmethod
    def parse(cls, text: str) -> Self:
        found = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", text)
        if not (found and 1 <= int(found[1]) <= int(found[2])):
            raise UsageError(f"a shard is I/N with I from 1 to N, such as 1/4, not {text!r}")
        return cls(int(found[1]), int(found[2]))

    def __str__(self) -> str:
        return f"{self.number}/{self.count}"

    def __contains__(self, position: int) -> bool:
        return position % self.count == self.number - 1

    def positions(self, problems: int) -> range:
        if self.number > problems:
            raise UsageError(f"shard {self} would be empty: there are {problems:,} problems")
        return range(self.number - 1, problems, self.count)

    @property
    def setting(self) -> str | None:
        """As a run stores it. The only shard of one is the whole run."""
        return str(self) if self.count > 1 else None


WHOLE = Shard()


class Merged(NamedTuple):
    lines: int
    failed: int


class _Part(NamedTuple):
    path: Path
    shard: Shard
    run: dict[str, Any]
    """Its sidecar, less the shard."""


def merge_shards(paths: Sequence[Path], output: Path, *, overwrite: bool) -> Merged:
    """The file and the sidecar that the unsplit run would have written."""
    parts = list(map(_part, paths))
    run = _one_run(parts)
    total, failed = run["settings"]["input"]["problems"], 0
    _check_shards(parts, total)
    with new_output(output, [*paths, *map(sidecar_path, paths)], overwrite=overwrite) as file:
        for line in merge(*(_lines(part, total) for part in parts), key=lambda e: e["position"]):
            file.write(encoded(line, output))
            failed += line.get("error") is not None
    if output.is_file():
        write_whole(sidecar_path(output), json.dumps(run, indent=2) + "\n")
    return Merged(total, failed)


def _part(path: Path) -> _Part:
    match run := stored_run(path) or {}:
        case {"settings": {"command": "solve" | "record", "input": {"problems": int()}}}:
            shard = run["settings"].pop("shard", None)
            if not isinstance(shard, str):
                raise UsageError(f"{path} is no shard: it was made without --shard")
            return _Part(path, Shard.parse(shard), run)
        case _ if not run:
            raise UsageError(
                f"{path} has no {sidecar_path(path).name} that this version of ptts can read, "
                "to say how it was made. Copy the two together."
            )
    raise UsageError(f"{path} was written by neither solve nor record. ptts report joins evals.")


def _one_run(parts: Sequence[_Part]) -> dict[str, Any]:
    first, versions = parts[0], []
    for part in parts:
        found = [
            *differences(_comparable(first), _comparable(part)),
            *differences(first.run["used"], part.run["used"]),
        ]
        if found:
            raise UsageError(
                f"{part.path} belongs to another run than {first.path}: {'; '.join(found)}"
            )
        versions += [each for each in part.run["versions"] if each not in versions]
    return first.run | {"format": SIDECAR_FORMAT, "versions": versions}


def _comparable(part: _Part) -> dict[str, Any]:
    """A model that has a name is the same at any address."""
    settings = part.run["settings"]
    return dict(settings, base_url=None) if settings.get("model") else settings


def _check_shards(parts: Sequence[_Part], total: int) -> None:
    first, seen = parts[0], dict[int, Path]()
    for path, shard, _ in parts:
        if shard.count != first.shard.count:
            raise UsageError(f"{path} is shard {shard}, and {first.path} is shard {first.shard}")
        if shard.number in seen:
            raise UsageError(f"shard {shard} is there twice: {seen[shard.number]} and {path}")
        seen[shard.number] = path
    count = first.shard.count
    if missing := [number for number in range(1, min(count, total) + 1) if number not in seen]:
        named = ", ".join(f"{number}/{count}" for number in missing[:10])
        raise UsageError(f"missing shards: {named}{', ...' * (len(missing) > 10)}")


def _lines(part: _Part, total: int) -> Iterator[Entry]:
    """A finished shard has each of its problems once, whole and in order."""
    due, settings = iter(part.shard.positions(total)), part.run["settings"]
    width = settings.get("strategy", {}).get("n", 0)
    with open_table(part.path, {"problem": "position"}) as table:
        for where, line in table.read():
            position = line.get("position") if isinstance(line, dict) else None
            if type(position) is not int or position not in part.shard or position >= total:
                raise UsageError(f"{where}: this line is not one of shard {part.shard}")
            if position < (wanted := next(due, total)):
                raise UsageError(f"{where}: position {position} is there twice. {_AGAIN}")
            if position > wanted:
                raise UsageError(f"{where}: position {wanted} should come first. {_AGAIN}")
            if isinstance(samples := line.get("samples"), list) and len(samples) < width:
                raise UsageError(f"{where}: this has {len(samples)} of {width} samples. {_AGAIN}")
            yield line
    if lacking := len(list(due)):
        raise UsageError(f"{part.path} lacks {lacking:,} of its problems. {_AGAIN}")
