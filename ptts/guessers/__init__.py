"""What starts a trace's next tool call before the trace has made it: the option `guess`."""

from ptts.runtime.plugins import Guesser
from ptts.runtime.registry import Registry

GUESSERS: Registry[Guesser] = Registry(
    "guesser",
    group="ptts.guessers",
    method="guess",
    builtin={
        "draft": "ptts.guessers.draft:Draft",
        "patterns": "ptts.guessers.patterns:Patterns",
    },
)
