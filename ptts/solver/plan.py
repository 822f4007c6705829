"""What a call asks for, resolved and checked without loading any model."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, cast

from ptts.aggregators import AGGREGATORS
from ptts.core.errors import UsageError
from ptts.core.limits import MOST_BUDGET_TOKENS, MOST_DEADLINE_SECONDS, check_limit
from ptts.core.needs import Needs, needs_of
from ptts.core.options import options_of, parse_options, whole_number
from ptts.engines import entry_of
from ptts.graders import BUILT_IN, GRADERS
from ptts.guessers import GUESSERS
from ptts.judges import JUDGES
from ptts.runtime.plugins import Aggregator, Guesser, Strategy, Verifier
from ptts.runtime.registry import Origin, Registry, label_of, listing, under
from ptts.runtime.tools.options import ToolOptions
from ptts.solver.guessing import make_guesser
from ptts.strategies import DEFAULT_STRATEGY, STRATEGIES
from ptts.verifiers import DEFAULT_VERIFIER, VERIFIERS

log = logging.getLogger("ptts")

_NOT_THE_STRATEGYS = ("aggregator.", "verifier.", "tools.")


@dataclass(frozen=True)
class Plan:
    name: str
    strategy: Strategy
    aggregator: Aggregator
    verifier: Verifier | None = None
    verifier_name: str | None = None
    extra: Needs = Needs()
    """What the caller needs of the traces, beyond what the plug-ins do."""
    origins: Mapping[str, Origin] = field(default_factory=dict, compare=False)
    """By place, such as `strategy` or `strategy.judge`."""
    tool_options: ToolOptions | None = None
    """None unless one was set."""
    guesser: Guesser | None = None
    token_budget: int | None = None
    deadline: float | None = None
    """In seconds."""

    def __post_init__(self) -> None:
        check_limits(self.token_budget, self.deadline)

    @property
    def needs(self) -> Needs:
        plugins = needs_of(self.strategy) | needs_of(self.aggregator) | needs_of(self.verifier)
        return plugins | needs_of(self.guesser) | self.extra


def make_plan(
    strategy: Any = None,
    *,
    n: int | None = None,
    options: Mapping[str, Any] | None = None,
    aggregator: Any = None,
    verifier: Any = None,
    token_budget: int | None = None,
    deadline: float | None = None,
    engine: str = "auto",
) -> Plan:
    """Options go to the strategy, except those that start with `aggregator.`, `verifier.` or
    `tools.`. The last prefix can be left out where the strategy has no option of that name."""
    options = dict(options or {})
    spec = DEFAULT_STRATEGY if strategy is None else strategy
    options = {_routed(key, spec): value for key, value in options.items()}
    own = {k: v for k, v in options.items() if not k.startswith(_NOT_THE_STRATEGYS)}
    # n is a ceiling, which a strategy of one trace meets without being told.
    ceiling = {} if n is None else {"n": whole_number("n", n, 1)}
    origins: dict[str, Origin] = {}
    built = STRATEGIES.build(spec, own, if_it_has=ceiling, origins=origins, slot="strategy")
    chooser = aggregator or getattr(built, "default_aggregator", "majority")
    chooser = AGGREGATORS.build(
        chooser, under("aggregator", options), origins=origins, slot="aggregator"
    )
    guesser = make_guesser(options.get("tools.guess"), under("tools.guess", options), origins)
    plan = Plan(
        label_of(spec),
        built,
        chooser,
        origins=dict(origins),
        guesser=guesser,
        token_budget=token_budget,
        deadline=deadline,
    )
    for_tools = {k: v for k, v in under("tools", options).items() if k.split(".")[0] != "guess"}
    if for_tools:
        plan = replace(
            plan, tool_options=ToolOptions(**parse_options(ToolOptions, for_tools, "tools"))
        )
    if verifier is None and (plan.needs.scores or under("verifier", options)):
        # Recorded rewards are of whole traces: they serve an aggregator, and not a search.
        whole_traces = not needs_of(built).scores
        verifier = "recorded" if entry_of(engine).recorded and whole_traces else DEFAULT_VERIFIER
    if verifier is None:
        return plan
    scorer = VERIFIERS.build(verifier, under("verifier", options), origins=origins, slot="verifier")
    if plan.needs.scores:
        _check_widths(built, scorer)
        return replace(plan, verifier=scorer, verifier_name=label_of(verifier), origins=origins)
    log.warning(
        "%s does not use the verifier, unless it has an aggregator such as best-score.", plan.name
    )
    return plan


def check_limits(token_budget: object, deadline: object) -> None:
    if token_budget is not None:
        tokens = whole_number("token_budget", token_budget, 1)
        check_limit(MOST_BUDGET_TOKENS, "token_budget", tokens)
    is_number = isinstance(deadline, Real) and not isinstance(deadline, bool)
    if deadline is not None and not (
        is_number and 0 < cast(float, deadline) <= MOST_DEADLINE_SECONDS
    ):
        raise UsageError(
            f"deadline must be above 0 and at most {MOST_DEADLINE_SECONDS:,} seconds, "
            f"not {deadline!r}"
        )


def is_tool_option(key: str) -> bool:
    return key.partition(".")[0].replace("-", "_") in ("tools", "guess", *options_of(ToolOptions))


def _routed(key: str, strategy: Any) -> str:
    if not is_tool_option(key) or key.startswith("tools."):
        return key
    if isinstance(strategy, str):
        name = strategy.partition(":")[0]
        strategy = STRATEGIES.load(name if name in STRATEGIES.builtin else strategy)
    return (
        key if key.partition(".")[0].replace("-", "_") in options_of(strategy) else f"tools.{key}"
    )


def _check_widths(strategy: Strategy, verifier: Verifier) -> None:
    """A run computes one confidence for each token, so they must mean the same by it."""
    first, second = needs_of(strategy).logprobs, needs_of(verifier).logprobs
    if first and second and first != second:
        raise UsageError(
            f"the strategy reads the {first} likeliest tokens and the verifier {second}: "
            "give both the same k"
        )


def catalogue(own: Sequence[str] = ()) -> dict[str, list[dict[str, Any]]]:
    """All that can be plugged in, as `ptts list` shows it, with the user's import paths."""
    registries: list[Registry[Any]] = [STRATEGIES, AGGREGATORS, JUDGES, GUESSERS, VERIFIERS]
    extra: dict[Registry[Any], list[str]] = {registry: [] for registry in registries}
    for path in own:
        plugin = STRATEGIES.load(path)
        extra[next((r for r in registries if r.accepts(plugin)), VERIFIERS)].append(path)
    strategies, aggregators, judges, guessers, verifiers = (
        r.describe(extra[r]) for r in registries
    )
    graders = [listing(name, "grader", summary) for name, summary in BUILT_IN.items()]
    loop = "Options that go with every strategy under --tool. guess=NAME takes a guesser."
    return {
        "strategies": strategies,
        "verifiers": verifiers + judges,
        "aggregators": aggregators,
        "graders": graders + GRADERS.describe(),
        "tools": [listing("tools", "options", loop, ToolOptions), *guessers],
    }
