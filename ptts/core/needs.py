"""What a plug-in asks of a run: engine features, token statistics and second models."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Protocol, TypeVar

Item_contra = TypeVar("Item_contra", bound=Hashable, contravariant=True)
Value_co = TypeVar("Value_co", covariant=True)


class Helper(Protocol[Item_contra, Value_co]):
    """A model beside the generator. Equal helpers are loaded once, so it must be hashable."""

    def load(self) -> Callable[[Sequence[Item_contra]], Sequence[tuple[Value_co, int]]]:
        """A function from a batch to each item's value and the tokens that it cost.

        If the function has a `close` method, that is called when the solver closes.
        """


@dataclass(frozen=True)
class Needs:
    """What a plug-in asks of a run. It is checked and loaded before any work starts."""

    features: tuple[str, ...] = ()
    """Of the engine, such as "text", "forks" or "probes". docs/extending.md lists them."""
    _: KW_ONLY
    logprobs: int | None = None
    """0 for those of the sampled tokens, k for confidences over the k likeliest as well."""
    alternatives: bool = False
    """Whether it reads those k tokens themselves."""
    helpers: tuple[Helper[Any, Any], ...] = ()
    scores: bool = False
    """Whether it calls `ctx.score` or `ctx.weigh`, so that the run must have a verifier."""
    roles: tuple[str, ...] = ()
    """The names that it passes to `ctx.role`."""
    tools: bool = False
    """Whether it calls tools itself, so that the run must have some."""
    every_trace: bool = False
    """Whether a trace that a server loses fails the problem, where the others would vote."""

    def __post_init__(self) -> None:
        for name in ("features", "roles"):
            if isinstance(alone := getattr(self, name), str):
                object.__setattr__(self, name, (alone,))

    @property
    def has_side_requests(self) -> bool:
        return "probes" in self.features or "trials" in self.features

    def __or__(self, other: "Needs") -> "Needs":
        widths = [k for k in (self.logprobs, other.logprobs) if k is not None]
        return Needs(
            (*self.features, *other.features),
            logprobs=max(widths, default=None),
            alternatives=self.alternatives or other.alternatives,
            helpers=(*self.helpers, *other.helpers),
            scores=self.scores or other.scores,
            roles=(*self.roles, *other.roles),
            tools=self.tools or other.tools,
            every_trace=self.every_trace or other.every_trace,
        )


def needs_of(plugin: object) -> Needs:
    return getattr(plugin, "needs", Needs())


def n_of(strategy: object) -> int:
    """A strategy without that option starts one trace."""
    return getattr(strategy, "n", 1)
