"""The rows that an evaluation asks for, checked before any model loads."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice, product
from typing import Any

from ptts.aggregators.majority import Majority
from ptts.core.errors import UsageError
from ptts.core.needs import n_of
from ptts.core.options import options_of
from ptts.eval.settings import described, stored
from ptts.eval.variants import combinations, flattened, for_aggregator, label, labels, share_out
from ptts.files.differences import Default
from ptts.solver.plan import Plan, make_plan
from ptts.strategies import DEFAULT_STRATEGY
from ptts.strategies.vote import Vote

PLAIN_VOTE = "plain vote"
_MOST_ROWS = 1000
_UNSET: Sequence[Any] = (None,)


@dataclass(frozen=True)
class Cell:
    """One strategy, with one value for each option, at one n and one token budget."""

    plan: Plan
    n: int
    label: str = ""
    """The strategy, and the options that tell it from the other cells."""
    variant: str = ""
    """What its folder calls it at any n. A label changes as the sweep grows, and this does not."""

    @property
    def token_budget(self) -> int | None:
        return self.plan.token_budget

    @property
    def is_plain_vote(self) -> bool:
        is_vote = type(self.plan.strategy) is Vote and type(self.plan.aggregator) is Majority
        others = {key for key, value in self.options.items() if value is not None}
        return is_vote and others == {"aggregator"} and self.token_budget is None

    @property
    def trial(self) -> str:
        """Cells with the same trial are run once, like those of a strategy that takes no n."""
        name = PLAIN_VOTE if self.is_plain_vote else self.variant or self.plan.name
        return f"{name}, n = {self.n}" if "n" in options_of(self.plan.strategy) else name

    @property
    def title(self) -> str:
        return title_of(self.label, self.n, self.token_budget)

    @cached_property
    def full_label(self) -> str:
        """With all that is not a default, and so the same in any sweep."""
        usual = getattr(self.plan.strategy, "default_aggregator", "majority")
        values = {key: self.options[key] for key in flattened(stored(_given(self.description)))}
        values |= {"token_budget": self.token_budget}
        shown = {
            k: v for k, v in values.items() if v is not None and (k, v) != ("aggregator", usual)
        }
        return label(self.plan.name, shown)

    @cached_property
    def description(self) -> dict[str, Any]:
        """As a sidecar compares it."""
        return dict(described(self.plan))

    @cached_property
    def options(self) -> dict[str, Any]:
        """All of them as resolved, under the keys of `--set`, and with no secret."""
        values = flattened(stored(described(self.plan)))
        names = {slot.removeprefix("strategy."): o.name for slot, o in self.plan.origins.items()}
        return values | {key: name for key, name in names.items() if key in values}


@dataclass(frozen=True, kw_only=True)
class Sweep:
    cells: Sequence[Cell]
    repeats: int = 1
    one_at_a_time: bool = False
    timelines: Sequence[str] = ()
    """The ids of the problems to draw; by default the first few."""
    by: str | None = None
    """The field whose values split each row."""
    keep_traces: bool = False


def plan_cells(
    strategies: Sequence[str],
    sizes: Sequence[int] = (),
    *,
    options: Mapping[str, Sequence[Any]] | None = None,
    aggregators: Sequence[str] = (),
    verifiers: Sequence[str] = (),
    token_budgets: Sequence[int] = (),
    **shared: Any,
) -> list[Cell]:
    """Every combination. Without `sizes`, each strategy runs at its own n. `shared` holds the
    other arguments of `make_plan`."""

    def every() -> Iterator[Cell]:
        for name, settings in share_out(options or {}, strategies or [DEFAULT_STRATEGY]).items():
            for aggregator, verifier in product(aggregators or _UNSET, verifiers or _UNSET):
                own = for_aggregator(settings, aggregator, aggregators)
                plugins = {"aggregator": aggregator, "verifier": verifier, **shared}
                for chosen in combinations(own, name, aggregator, verifier):
                    for n, budget in product(sizes or _UNSET, token_budgets or _UNSET):
                        plan = make_plan(name, n=n, options=chosen, token_budget=budget, **plugins)
                        yield Cell(plan, n or n_of(plan.strategy))

    cells: list[Cell] = list(islice(every(), _MOST_ROWS + 1))
    if len(cells) > _MOST_ROWS:
        raise UsageError(f"these flags make more than {_MOST_ROWS:,} rows: sweep fewer at once")
    named = labels([(cell.plan.name, cell.options) for cell in cells])
    labelled = (replace(cell, label=own) for cell, own in zip(cells, named, strict=True))
    return list({cell.title: cell for cell in labelled}.values())


def plain_vote(n: int) -> Cell:
    return Cell(make_plan("vote", n=n), n, label=PLAIN_VOTE)


def title_of(label: str, n: int, token_budget: int | None) -> str:
    return f"{label}, n = {n}" + (f", {token_budget:,} tokens" if token_budget else "")


def _given(value: Any) -> Any:
    if not isinstance(value, Mapping):
        return value
    return {key: _given(each) for key, each in value.items() if not isinstance(each, Default)}
