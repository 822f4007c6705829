"""The journal of an evaluation, and what of it serves the command at hand."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain, count
from typing import Any

from ptts.eval.inputs import Input
from ptts.eval.sweep import PLAIN_VOTE, Cell, Sweep
from ptts.files.journal import Entry, Journal

ATTEMPT_FORMAT = 2
MAY_GROW = ("input", "sweep", "repeats", "timelines")
"""The settings in which a command may differ from those that wrote its folder."""


class AttemptLog:
    """Making one refuses a journal whose files are missing or have changed, and gives the sweep's
    cells the names that they have there."""

    def __init__(self, journal: Journal, sweep: Sweep, inputs: Sequence[Input]) -> None:
        self.journal, self._inputs = journal, inputs
        settings = journal.sidecar.settings if journal.sidecar.earlier else {}
        self.counts: Counter[tuple[Input, str]] = Counter()
        """The stored attempts of each file and trial, among the repeats that are asked for."""
        self._beyond, self._has_added = 0, False
        self.is_format_1 = bool(settings)
        """Whether all the attempts are."""
        with self.reading():
            first = settings.get("input")
            self._first_inputs = [each for each in inputs if first and each.begins_as(first)]
            self._survey(sweep.repeats)
            plans = dict(settings.get("sweep", {}))
            self.sweep = replace(sweep, cells=list(self._named(sweep.cells, plans)))
        if (journal.sidecar.earlier or {}).get("format") == 1:
            self._mark_unchecked(plans)
        journal.sidecar.amend(input=first, sweep=plans, repeats=None, timelines=None)

    def entries(self) -> Iterator[tuple[Input, Entry]]:
        return ((each, entry) for entry in self.journal.entries() for each in self._owners(entry))

    def append(self, file: Input, trial: str, source: str, entry: Mapping[str, Any]) -> None:
        head = {"format": ATTEMPT_FORMAT, "trial": trial, "file": file.name, "source": source}
        self.journal.append(head | file.marks[entry["position"]] | dict(entry))
        self._has_added = True

    def drop_superseded(self) -> None:
        """A replay that was made anew takes the place of the one before."""
        places: dict[tuple[Any, ...], int] = {}

        def place(entry: Entry) -> int:
            attempt = tuple(map(entry.get, ("trial", "file", "problem", "position", "repeat")))
            return places.setdefault(attempt, len(places))

        if self._has_added and self.journal.sidecar.earlier:
            self.journal.arrange(place)

    def unasked(self) -> list[str]:
        """What the journal holds, and this command does not ask for."""
        asked = {cell.trial for cell in self.sweep.cells}
        stored = dict.fromkeys(trial for _, trial in self.counts)
        found = [each for each in stored if each not in asked and not each.startswith(PLAIN_VOTE)]
        return found + [f"{self._beyond:,} attempts at more problems or repeats"] * bool(
            self._beyond
        )

    @contextmanager
    def reading(self) -> Iterator[None]:
        try:
            yield
        except (LookupError, TypeError, AttributeError) as error:
            raise self.journal.foreign() from error

    def _owners(self, entry: Entry) -> list[Input]:
        position = entry["position"]
        if "problem" not in entry:
            return [each for each in self._first_inputs if position in each.graded]
        mark = {key: entry[key] for key in ("problem", "samples") if key in entry}
        return [each for each in self._inputs if each.marks.get(position) == mark]

    def _survey(self, repeats: int) -> None:
        named = {each.name: each for each in self._inputs}
        files: dict[str, bool] = {}
        seen = set()
        for entry in self.journal.entries():
            if entry["format"] > ATTEMPT_FORMAT:
                raise self.journal.refusal("was written by a newer version of ptts")
            owners, trial, position = self._owners(entry), entry["trial"], entry["position"]
            for each in owners if entry["repeat"] < repeats else ():
                if (attempt := (each, trial, position, entry["repeat"])) not in seen:
                    self.counts[each, trial] += 1
                    seen.add(attempt)
            self._beyond += bool(owners) and entry["repeat"] >= repeats
            if "problem" not in entry:
                if not owners:
                    raise self.journal.refusal("belongs to another run: the input has changed")
                continue
            self.is_format_1, name = False, entry["file"]
            files[name] = files.get(name, name in named) or bool(owners)
            mark = named[name].marks.get(position) if name in named else None
            if mark and not owners and mark["problem"] != entry["problem"]:
                cause = f"the input has changed, at problem {position + 1:,} of {name}"
                raise self.journal.refusal(f"belongs to another run: {cause}")
            self._beyond += not (mark or owners)
        if missing := [name for name, is_given in files.items() if not is_given]:
            cause = f"holds the results of another input, {missing[0]}"
            raise self.journal.refusal(cause, "To extend the run, give that file too. Or choose")

    def _mark_unchecked(self, plans: Mapping[str, Any]) -> None:
        """A run of format 1 stored no rules. Those that this command does not check must not pass
        for today's once the sidecar is of today's format."""
        stored = {key.rpartition(", n = ")[0] for key in plans}
        unchecked = sorted(stored - {cell.variant for cell in self.sweep.cells})
        rules = {f"{name}.strategy": {"name": name, "revision": 0} for name in unchecked}
        self.journal.sidecar.add_used({"rules": rules})

    def _named(self, cells: Sequence[Cell], plans: dict[str, Any]) -> Iterator[Cell]:
        """A cell takes the name of a stored plan that it agrees with. It is added to `plans`."""
        sidecar = self.journal.sidecar
        origins = {slot: rule["name"] for slot, rule in sidecar.used.get("rules", {}).items()}
        stored = {key.rpartition(", n = ")[0]: _at_any_n(plan) for key, plan in plans.items()}
        names: dict[tuple[str, int | None], str] = {}

        def agrees(name: str, cell: Cell) -> bool:
            own = {f"{name}.{slot}": each.name for slot, each in cell.plan.origins.items()}
            is_same_code = all(origins.get(slot, each) == each for slot, each in own.items())
            return is_same_code and sidecar.agrees(stored[name], _at_any_n(cell.description))

        for cell in cells:
            if (identity := (cell.label, cell.token_budget)) not in names:
                known = (name for name in stored if agrees(name, cell))
                numbered = (f"{cell.full_label} #{number}" for number in count(2))
                new = (name for name in chain([cell.full_label], numbered) if name not in stored)
                names[identity] = next(n for n in chain(known, new) if n not in names.values())
            plans[f"{names[identity]}, n = {cell.n}"] = cell.description
            yield replace(cell, variant=names[identity])


def _at_any_n(plan: Mapping[str, Any]) -> dict[str, Any]:
    return {**plan, "strategy": {k: v for k, v in plan["strategy"].items() if k != "n"}}
