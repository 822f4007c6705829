"""When each token of one trace comes, on the clock that counts tokens."""

from bisect import bisect_left, bisect_right
from operator import attrgetter
from typing import Literal, NamedTuple


class _Stretch(NamedTuple):
    """At `time` the length goes from `before` to `length`, and then grows by one each tick."""

    time: int
    before: int
    length: int
    sampled: int
    """The trace's own sampled tokens at `length`."""
    kind: Literal["start", "insertion", "pass"]

    @property
    def shown(self) -> int:
        return self.time + (self.kind == "insertion")


_SHOWN, _BEFORE = attrgetter("shown"), attrgetter("before")


class TokenTimes:
    """A sampled token takes one tick, unless a pass gives several. A tool's output takes none.

    Output is shown together with the token that follows it. So nothing that a strategy sees at the
    time when a result is due depends on whether the tool has really returned.
    """

    __slots__ = ("_offset", "_shown", "_stretches", "_top", "idle_until")

    def __init__(self) -> None:
        self._stretches: list[_Stretch] = []
        self.idle_until = 0
        """While the trace waits for a tool: the time up to which it shows nothing new."""
        # The last stretch, where nearly all questions fall.
        self._offset = self._shown = self._top = 0

    def __bool__(self) -> bool:
        return bool(self._stretches)

    def start(self, time: int, length: int) -> None:
        """The trace starts or resumes with this length."""
        self.idle_until = 0
        self._add(_Stretch(time, length, length, self._sampled(length), "start"))

    def insert(self, time: int, before: int, length: int) -> None:
        """The trace waits until this time, and is then given the tokens up to `length`."""
        self._add(_Stretch(time, before, length, self._sampled(before), "insertion"))

    def add_pass(self, time: int, before: int, length: int, dropped: int = 0) -> None:
        """The tokens up to `length` are all sampled at this time. There may be none. Any that are
        `dropped` were sampled with them, after the trace's end."""
        self._add(_Stretch(time, before, length, self._sampled(length) + dropped, "pass"))

    def cut(self, time: int) -> None:
        """Forget what was to begin at this time or later."""
        stretches, self.idle_until = self._stretches, 0
        while len(stretches) > 1 and stretches[-1].time - (stretches[-1].kind == "pass") >= time:
            stretches.pop()
        if stretches:
            self._add(stretches.pop())

    def time_of(self, length: int) -> int:
        """When the trace has this length, or will if it decodes on without a wait."""
        if length >= self._top:
            return self._offset + length
        stretch = self._stretches[max(bisect_left(self._stretches, length, key=_BEFORE) - 1, 0)]
        return stretch.time + max(length - stretch.length, 0)

    def length_at(self, time: int) -> int:
        """The length at a time, if it has decoded that far."""
        if time >= self._shown:
            return time - self._offset
        stretches = self._stretches
        if not (after := bisect_right(stretches, time, key=_SHOWN)):
            return stretches[0].length
        stretch = stretches[after - 1]
        return min(stretch.length + time - stretch.time, stretches[after].before)

    def frontier(self, length: int) -> int:
        """The time up to which all is known of a running trace that has decoded this far."""
        time = self._offset + length
        return time if time > self.idle_until else self.idle_until

    def sampled_by(self, time: int, length: int) -> int:
        """The tokens that a trace which has decoded this far had sampled itself by a time."""
        length = min(self.length_at(time), length)
        if not (after := bisect_left(self._stretches, length, key=_BEFORE)):
            return 0
        stretch = self._stretches[after - 1]
        ahead = length - stretch.length
        return stretch.sampled + (max(ahead, 0) if stretch.kind == "insertion" else ahead)

    @property
    def began(self) -> int:
        return self._stretches[0].time

    @property
    def resumed_with(self) -> int:
        """The length at the last start or resume."""
        return next((s.length for s in reversed(self._stretches) if s.kind == "start"), 0)

    def spans(self, time: int, length: int) -> list[tuple[int, int]]:
        """From when to when it decoded, for a trace that has this length at this time."""
        last = len(self._stretches)
        if time < self._shown:
            last = bisect_right(self._stretches, time, key=_SHOWN)
        shown = self._stretches[:last]
        spans: list[tuple[int, int]] = []
        for stretch, end in zip(shown, [*map(_BEFORE, shown[1:]), length], strict=False):
            began = spans.pop()[0] if stretch.kind == "pass" else stretch.time
            spans.append((began, stretch.time + max(end - stretch.length, 0)))
        return spans

    def _sampled(self, length: int) -> int:
        return self._stretches[-1].sampled + length - self._top if self._stretches else 0

    def _add(self, stretch: _Stretch) -> None:
        self._stretches.append(stretch)
        time, _, self._top, _, kind = stretch
        self._offset, self._shown = time - self._top, time + (kind == "insertion")
