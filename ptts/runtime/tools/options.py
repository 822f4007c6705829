"""The options of tool use, which go with every strategy."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from ptts.core.errors import UsageError
from ptts.core.options import Configurable, option, parse_options
from ptts.core.tools import Tool
from ptts.runtime.tools.width import Width

_MOST_CALLS = 100


@dataclass(frozen=True)
class Message(Configurable):
    """From the user to every trace of a problem. Its times are on the problem's clock."""

    text: str = option("", "what the user says")
    at: int = option(0, "when it is complete", at_least=0)
    since: int | None = option(None, "when the user begins to speak; `at`", at_least=0)
    priority: int = option(-1, "the lower goes first; above 1, it waits for the end of a reply")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.text or self.begins > self.at:
            raise UsageError("a message needs a `text`, and its `since` cannot be after its `at`")

    @property
    def begins(self) -> int:
        return self.at if self.since is None else self.since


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
    inbox: Any = option((), "messages from the user, each with its `text` and its time `at`")

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "inbox", _messages(self.inbox))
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
    def schedule(self) -> Width | None:
        return Width(self.width, self.turns) if self.width else None


class ToolUse(NamedTuple):
    """The tools of one run."""

    tools: Sequence[Tool]
    format: str | None
    """None for that of each model's family."""
    options: ToolOptions


def _messages(inbox: Any) -> tuple[Message, ...]:
    listed = isinstance(inbox, list | tuple)
    if not listed or not all(isinstance(each, Message | Mapping) for each in inbox):
        raise UsageError('inbox must be a list such as [{"at": 40, "text": "Make it Monday."}]')
    return tuple(
        each if isinstance(each, Message) else Message(**parse_options(Message, each, "message"))
        for each in inbox
    )
