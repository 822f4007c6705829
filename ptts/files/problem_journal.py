"""A journal with exactly one line for each problem, however often its run is stopped."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ptts.core.errors import PttsError
from ptts.files.differences import Default
from ptts.files.journal import Entry, Journal, open_journal
from ptts.files.outputs import refuse_inputs
from ptts.files.problems import ProblemSet
from ptts.files.sidecar import stored_run

IsWhole = Callable[[Entry], bool]


class ProblemJournal:
    """Lines carry their problem's `position` in the input, as ids may be missing or repeated.

    A line with an `error` stands only until the next run, which tries its problem again. One that
    is not whole stands until a longer one replaces it.
    """

    def __init__(self, journal: Journal, total: int, is_whole: IsWhole) -> None:
        self.path, self.foreign = journal.path, journal.foreign
        self.journal, self._is_whole = journal, is_whole
        self._done = bytearray(total)
        self._has_failures = self.has_partial = False
        for entry in journal.entries():
            position = entry.get("position")
            if type(position) is not int or not 0 <= position < total:
                raise journal.foreign()
            if entry.get("error") is not None:
                self._has_failures = True
            elif is_whole(entry):
                self._done[position] = True
            else:
                self.has_partial = True

    def __len__(self) -> int:
        return self._done.count(True)

    def __contains__(self, position: int) -> bool:
        """Whether an earlier run has dealt with this problem."""
        return bool(self._done[position])

    def kept(self) -> Iterator[Entry]:
        """The lines of earlier runs that stand."""
        unseen = self._done.copy()
        for entry in self.journal.entries():
            if unseen[entry["position"]] and entry.get("error") is None:
                unseen[entry["position"]] = False
                yield entry

    def partial(self) -> Iterator[Entry]:
        """The lines that are not whole, in input order. Lines may be added meanwhile."""
        if self.has_partial:
            self.sort()
            yield from (entry for entry in self.journal.entries() if not self._is_whole(entry))

    def write(self, position: int, line: Mapping[str, Any]) -> None:
        if self._has_failures:
            self.journal.arrange(lambda e: e["position"] if e.get("error") is None else None)
            self._has_failures = False
        self.journal.append({**line, "position": position})

    def sort(self) -> None:
        self.journal.arrange(lambda entry: entry["position"])


@contextmanager
def open_problem_journal(
    path: Path,
    problems: ProblemSet,
    settings: Mapping[str, Any],
    *,
    overwrite: bool,
    is_whole: IsWhole = lambda _: True,
) -> Iterator[ProblemJournal]:
    """If the block runs to its end, the file is put in input order."""
    refuse_inputs(path, [problems.source])
    outgrown = {} if overwrite else _outgrown(path, problems, settings)
    with open_journal(path, {**settings, **outgrown}, overwrite=overwrite) as journal:
        journal.sidecar.amend(**{key: settings[key] for key in outgrown})
        stored = ProblemJournal(journal, len(problems), is_whole)
        try:
            yield stored
        except BaseException:
            if stored.has_partial:  # Or a reader would find some problems twice.
                with suppress(PttsError):
                    stored.sort()
            raise
        stored.sort()
        if outgrown and settings.get("shard"):  # It may have gained no line, and must still merge.
            journal.sidecar.save()


def _outgrown(path: Path, problems: ProblemSet, settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that this run only extends, as they were: more problems, or more samples."""
    stored, outgrown = (stored_run(path) or {}).get("settings"), {}
    match stored:
        case {"input": {"problems": int(count), "sha256": digest} as before}:
            if 0 < count < len(problems) and problems.digest_of(count) == digest:
                outgrown["input"] = before
    match stored, settings:
        case (
            {"command": "record", "strategy": {"n": int(before)}},
            {"command": "record", "strategy": {"n": int(now) | Default(value=now)}},
        ) if before < now:
            outgrown["strategy"] = {**settings["strategy"], "n": before}
    return outgrown
