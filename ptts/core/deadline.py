"""When a problem must have its answer."""

from time import monotonic
from typing import NamedTuple


class Deadline(NamedTuple):
    seconds: float
    since: float | None
    """When the call was made, by `monotonic`. None counts from each problem's own start."""

    @property
    def lead(self) -> float:
        """The last seconds, which are for closing probes. No problem begins in them."""
        return min(self.seconds / 5, 2.0)

    def time(self) -> float:
        """For a problem that starts now."""
        return (monotonic() if self.since is None else self.since) + self.seconds

    def seconds_to_begin(self) -> float | None:
        """How long a problem may still wait for room."""
        return None if self.since is None else self.time() - self.lead - monotonic()
