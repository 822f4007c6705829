"""The strategies and budgets that an evaluation asks for, checked before any model loads."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ptts.aggregators.majority import Majority
from ptts.core.errors import UsageError, unknown
from ptts.core.needs import n_of
from ptts.core.options import options_of
from ptts.solver.plan import Plan, make_plan
from ptts.strategies import DEFAULT_STRATEGY, STRATEGIES
from ptts.strategies.vote import Vote

_FOR_ALL = ("aggregator", "verifier")


@dataclass(frozen=True)
class Cell:
    """One strategy at one budget."""

    plan: Plan
    n: int

    @property
    def is_plain_vote(self) -> bool:
        return type(self.plan.strategy) is Vote and type(self.plan.aggregator) is Majority

    @property
    def trial(self) -> str:
        """Cells with the same trial are run once, like those of a strategy that takes no n."""
        if self.is_plain_vote:
            return f"plain vote, n = {self.n}"
        takes_n = "n" in options_of(self.plan.strategy)
        return f"{self.plan.name}, n = {self.n}" if takes_n else self.plan.name


@dataclass(frozen=True, kw_only=True)
class Sweep:
    cells: Sequence[Cell]
    repeats: int = 1
    one_at_a_time: bool = False
    timelines: Sequence[str] = ()
    """The ids of the problems to draw; by default the first few."""


def plan_cells(
    strategies: Sequence[str],
    budgets: Sequence[int] = (),
    *,
    options: Mapping[str, Any] | None = None,
    aggregator: str | None = None,
    verifier: str | None = None,
    engine: str = "auto",
) -> list[Cell]:
    """Each strategy at each budget, or at its own default where none is given."""
    cells = []
    for name, own in _share_out(options or {}, strategies or [DEFAULT_STRATEGY]).items():
        for n in list(dict.fromkeys(budgets)) or [0]:
            plan = make_plan(
                name,
                n=n or None,
                options=own,
                aggregator=aggregator,
                verifier=verifier,
                engine=engine,
            )
            cells.append(Cell(plan, n or n_of(plan.strategy)))
    return cells


def plain_vote(n: int) -> Cell:
    return Cell(make_plan("vote", n=n), n)


def _share_out(options: Mapping[str, Any], names: Sequence[str]) -> dict[str, dict[str, Any]]:
    """`KEY` goes to each strategy that has it. `STRATEGY.KEY` goes to that one, and wins."""
    known = {name: _meanings(name) for name in names}
    general: dict[str, dict[str, Any]] = {name: {} for name in names}
    particular: dict[str, dict[str, Any]] = {name: {} for name in names}
    for key, value in options.items():
        head = key.partition(".")[0].replace("-", "_")
        if owner := next((name for name in names if key.startswith(f"{name}.")), None):
            particular[owner][key.removeprefix(f"{owner}.")] = value
        elif takers := [name for name in names if head in (*known[name], *_FOR_ALL)]:
            if len({known[name][head] for name in takers if head in known[name]}) > 1:
                raise UsageError(
                    f"{head} means different things to {' and '.join(takers)}: "
                    f"say whose it is, as in --set {takers[0]}.{key}={value}"
                )
            for name in takers:
                general[name][key] = value
        else:
            choices = sorted({option for own in known.values() for option in own})
            raise unknown(f"{' or '.join(known)} option", key, choices)
    return {name: general[name] | particular[name] for name in names}


def _meanings(spec: str) -> dict[str, str | None]:
    """Each option's line of help."""
    name = spec.partition(":")[0]
    options = options_of(STRATEGIES.load(name if name in STRATEGIES.paths() else spec))
    return {key: each.metadata.get("help") for key, each in options.items()}
