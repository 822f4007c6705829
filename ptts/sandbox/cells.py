"""Cells, their limits and what comes of them."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from hashlib import sha256

from ptts.core.options import option
from ptts.sandbox.memory import usable_bytes
from ptts.sandbox.process import Limits


@dataclass(frozen=True, kw_only=True)
class CellLimits(Limits):
    seconds: float = option(30, "CPU time for a cell", above=0)
    wall_seconds: float = option(120, "time on the clock for a cell", above=0)
    memory_bytes: int = option(2 << 30, "memory of a cell, with its state", at_least=1 << 29)
    output_characters: int = option(4000, "how much of a cell's output is shown", at_least=2)
    warm_bytes: int = option(
        min(usable_bytes() // 4, 16 << 30), "memory of all states between cells", at_least=0
    )
    warm_states: int = option(1024, "states that are kept as processes", at_least=0)


@dataclass(frozen=True)
class Cell:
    """A cell that has run, and so the state after it. Equal histories give equal cells."""

    name: str
    """A digest of the history, with the seeds of those cells that drew random numbers."""
    previous: "Cell | None" = field(compare=False, repr=False)
    code: str = field(compare=False)
    seed: int = field(compare=False, repr=False)
    output: str = field(compare=False, repr=False)
    seconds: float = field(compare=False, repr=False)
    key: int = field(compare=False, repr=False)
    """Of this one execution, so that two problems never share a process."""


@dataclass(frozen=True)
class Outcome:
    ending: str
    """ran or raised. Or else the cell was undone: exit, input, crash, or the limit that it met
    (timeout, stalled, memory, processes, output, files)."""
    output: str
    drew: bool
    state: Cell | None
    """After the cell."""
    differed: bool
    """The state before it had to be replayed, and a cell's output was not what it had been."""


def lineage(state: Cell | None) -> Iterator[Cell]:
    """The newest first."""
    while state:
        yield state
        state = state.previous


def name_after(state: Cell | None, code: str, seed: int | None) -> str:
    return sha256(json.dumps([state and state.name, code, seed]).encode()).hexdigest()[:32]
