"""What a user says to the traces while they run."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from ptts.core.errors import UsageError
from ptts.core.options import Configurable, option, parse_options


@dataclass(frozen=True)
class Message(Configurable):
    """Its times are on the problem's clock."""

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

    def sent_at(self, time: int) -> "Message":
        return replace(self, at=time)


class Inbox:
    """For the option `inbox`: messages that come in real time. Every trace gets all of them."""

    def __init__(self) -> None:
        self.messages: list[Message] = []

    def put(self, text: str, *, priority: int = -1) -> None:
        """From any thread."""
        self.messages.append(Message(text, priority=priority))


def inbox_of(given: Any) -> Inbox | tuple[Message, ...]:
    if isinstance(given, Inbox):
        return given
    listed = isinstance(given, list | tuple)
    if not listed or not all(isinstance(each, Message | Mapping) for each in given):
        raise UsageError('inbox must be a list such as [{"at": 40, "text": "Make it Monday."}]')
    return tuple(
        replace(each)
        if isinstance(each, Message)
        else Message(**parse_options(Message, each, "message"))
        for each in given
    )
