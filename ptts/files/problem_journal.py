"""A journal with exactly one line for each problem, however often its run is stopped."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ptts.core.errors import UsageError
from ptts.files.journal import Entry, Journal, open_journal
from ptts.files.problems import ProblemSet


class ProblemJournal:
    """Lines carry their problem's `position` in the input, as ids may be missing or repeated.

    A line with an `error` stands only until the next run, which tries its problem again.
    """

    def __init__(self, journal: Journal, total: int) -> None:
        self.path, self.foreign = journal.path, journal.foreign
        self.journal = journal
        self._done = bytearray(total)
        self._has_failures = False
        for entry in journal.entries():
            position = entry.get("position")
            if type(position) is not int or not 0 <= position < total:
                raise journal.foreign()
            if entry.get("error") is None:
                self._done[position] = True
            else:
                self._has_failures = True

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

    def write(self, position: int, line: Mapping[str, Any]) -> None:
        if self._has_failures:
            self.journal.arrange(lambda e: e["position"] if e.get("error") is None else None)
            self._has_failures = False
        self.journal.append({**line, "position": position})


@contextmanager
def open_problem_journal(
    path: Path, problems: ProblemSet, settings: Mapping[str, Any], *, overwrite: bool
) -> Iterator[ProblemJournal]:
    """If the block runs to its end, the file is put in input order."""
    with suppress(OSError):
        if path.samefile(problems.name):
            raise UsageError(f"{path} is the input. Choose another name for the output.")
    with open_journal(path, settings, overwrite=overwrite) as journal:
        yield ProblemJournal(journal, len(problems))
        journal.arrange(lambda entry: entry["position"])
