"""The options of tool use, which go with every strategy."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from ptts.core.errors import UsageError
from ptts.core.options import Configurable, option
from ptts.core.tools import Tool
from ptts.runtime.tools.inbox import Inbox, inbox_of
from ptts.runtime.tools.width import Width

_MOST_CALLS = 100


@dataclass(frozen=True)
class ToolOptions(Configurable):
    max_calls: int | None = option(
        None, "the most calls of a trace; 100, or any number under `width`", at_least=0
    )
    max_output: int = option(8000, "characters of a result, from its head and tail", at_least=1)
    width: int | Literal["descending", "ascending", "automatic"] | None = option(
        None, "ask for so many calls in each turn (W&D)"
    )
    turns: int = option(100, "under `width`, the turns that a trace has", at_least=1)
    results: Literal["block", "interrupt", "notify"] = option(
        "block", "whether a trace waits for its results, or gets them as it goes on"
    )
    latency: Literal["declared", "measured"] = option(
        "declared", "measured inserts a result when it has really come, and takes no tokens"
    )
    fuse: bool = option(False, "merge the tools that a problem needs together into one function")
    inbox: Any = option((), "messages from the user, each with its `text` and its time `at`")

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "inbox", inbox_of(self.inbox))
        if isinstance(self.width, int) and self.width < 1:
            raise UsageError(f"width must be at least 1, not {self.width}")
        if self.width and self.results != "block":
            raise UsageError(f"width counts turns that wait for their results: not {self.results}")
        if self.inbox and self.results == "interrupt":
            raise UsageError("results=interrupt has no turn for a message: use results=notify")

    @property
    def most_calls(self) -> int | None:
        return _MOST_CALLS if self.max_calls is None and not self.width else self.max_calls

    @property
    def is_measured(self) -> bool:
        return self.latency == "measured" or isinstance(self.inbox, Inbox)

    @property
    def schedule(self) -> Width | None:
        return Width(self.width, self.turns) if self.width else None


class ToolUse(NamedTuple):
    """The tools of one run."""

    tools: Sequence[Tool]
    format: str | None
    """None for that of each model's family."""
    options: ToolOptions
