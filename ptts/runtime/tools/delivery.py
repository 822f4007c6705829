"""When a trace is given its results, and in what words: the option `results`."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from ptts.core.errors import UsageError
from ptts.core.tool_format import Answered, InterruptFormat, Stretch, ToolFormat
from ptts.core.tools import ToolResult
from ptts.runtime.tools.call import Call, History
from ptts.runtime.tools.inbox import Message
from ptts.runtime.tools.options import ToolOptions

Arrival = Call | Message
Read = Callable[[Call], ToolResult]

INTERRUPTED = "[Your reply was interrupted here.]"
# Of the real-time agent: while the model generates, only these priorities get through.
_URGENT = 1


class Moment(NamedTuple):
    """A trace where its decoding has stopped."""

    time: int
    stretch: Stretch
    waiting: Sequence[Arrival]
    """All that it has yet to be given."""
    new: Sequence[Call] = ()
    """Those of them that it has only just called."""


class Handover(NamedTuple):
    time: int
    arrivals: Sequence[Arrival]

    @property
    def calls(self) -> list[Call]:
        return _calls(self.arrivals)


class Delivery(Protocol):
    def handover(self, moment: Moment) -> Handover | None:
        """What the trace now waits for. None if it decodes on, or has ended."""

    def next_stop(self, moment: Moment) -> int | Callable[[str], bool] | None:
        """A time, or a test of the stretch's text, at which to ask again."""

    def words(
        self, moment: Moment, handover: Handover, history: History, read: Read
    ) -> tuple[Answered, str]:
        """The results and the notice to insert."""


class Blocking:
    """A trace waits for all the results of a turn. It hears the user once it has replied."""

    def handover(self, moment: Moment) -> Handover | None:
        if calls := _calls(moment.waiting):
            return Handover(max(call.at for call in calls), calls)
        return _next_due(moment) if moment.stretch.ended and moment.waiting else None

    def next_stop(self, moment: Moment) -> None:
        pass

    def words(
        self, moment: Moment, handover: Handover, history: History, read: Read
    ) -> tuple[Answered, str]:
        said = [each.text for each in handover.arrivals if isinstance(each, Message)]
        return _answered(handover, read), "\n\n".join(said)


class Interrupting:
    """AsyncLM (arXiv 2412.07017): a result goes in at the first token outside a block."""

    def __init__(self, format: InterruptFormat) -> None:
        self._format = format

    def handover(self, moment: Moment) -> Handover | None:
        text, replied = moment.stretch.text, _replied(moment)
        if moment.stretch.ended:  # too late for results, but what it has called is still done
            latest = max((call.at for call in moment.waiting), default=None)
            return None if latest is None else Handover(max(latest, moment.time), moment.waiting)
        if self._pauses(text):
            return _next_due(replied) if replied.waiting else Handover(moment.time, ())
        is_due = any(call.at <= moment.time for call in replied.waiting)
        return _next_due(replied) if is_due and not self._format.in_block(text) else None

    def next_stop(self, moment: Moment) -> int | Callable[[str], bool] | None:
        time = min((call.at for call in _replied(moment).waiting), default=None)
        if time is not None and time <= moment.time:
            return lambda text: not self._format.in_block(text)
        return time

    def words(
        self, moment: Moment, handover: Handover, history: History, read: Read
    ) -> tuple[Answered, str]:
        if moment.stretch.ended:
            return (), ""
        in_vain = not handover.arrivals and self._pauses(moment.stretch.text)
        return _answered(handover, read), "No call is pending." if in_vain else ""

    def _pauses(self, text: str) -> bool:
        """An interrupt that the model begins itself is cut off at its tag, and counts as a trap."""
        return self._format.traps(text) or self._format.forged_at(text) is not None


class Notifying:
    """The real-time agent (arXiv 2410.21620): a call is acknowledged at once. Its result and the
    user's messages come later, by priority, and the urgent ones cut a reply short."""

    def handover(self, moment: Moment) -> Handover | None:
        time = moment.time
        if not moment.new:
            wakes = min(map(_begins, self._heard(moment)), default=None)
            if wakes is None or (wakes > time and not moment.stretch.ended):
                return None
            time = max(time, wakes)
        while speaking := [each.at for each in moment.waiting if _begins(each) <= time < each.at]:
            time = max(speaking)
        return _due_by(time, moment)

    def next_stop(self, moment: Moment) -> int | None:
        return min(map(_begins, self._heard(moment)), default=None)

    def words(
        self, moment: Moment, handover: Handover, history: History, read: Read
    ) -> tuple[Answered, str]:
        def line(arrival: Arrival) -> str:
            if isinstance(arrival, Message):
                return arrival.text
            return f"[{name(arrival)} has returned.]\n{read(arrival).text}"

        def name(call: Call) -> str:
            return f"Call {history.index(call) + 1} ({call.call.name})"

        started = [
            (call.call, ToolResult(f"{name(call)} has started. You will be given its result."))
            for call in moment.new
        ]
        is_cut = moment.stretch.text and not (moment.new or moment.stretch.ended)
        lines = [INTERRUPTED] if is_cut else []
        return started, "\n\n".join([*lines, *map(line, handover.arrivals)])

    def _heard(self, moment: Moment) -> list[Arrival]:
        is_idle = moment.stretch.ended
        return [each for each in moment.waiting if is_idle or each.priority <= _URGENT]


def delivery_for(options: ToolOptions, format: ToolFormat) -> Delivery:
    if options.results == "interrupt":
        if not isinstance(format, InterruptFormat):
            raise UsageError(f"results=interrupt needs the tool format async-lm, not {format.name}")
        return Interrupting(format)
    has_turns = format.insertion(Stretch("", ended=True), notice="?").new_turn
    if (options.results == "notify" or options.inbox) and not has_turns:
        raise UsageError(
            f"results=notify and an inbox need a tool format with turns, such as hermes, "
            f"and {format.name} has none"
        )
    return Notifying() if options.results == "notify" else Blocking()


def _calls(arrivals: Sequence[Arrival]) -> list[Call]:
    return [each for each in arrivals if isinstance(each, Call)]


def _answered(handover: Handover, read: Read) -> Answered:
    return [(call.call, read(call)) for call in handover.calls]


def _replied(moment: Moment) -> Moment:
    """A call without an id gets no reply."""
    return moment._replace(waiting=[call for call in _calls(moment.waiting) if call.call.id])


def _begins(arrival: Arrival) -> int:
    return arrival.begins if isinstance(arrival, Message) else arrival.at


def _next_due(moment: Moment) -> Handover:
    return _due_by(max(moment.time, min(each.at for each in moment.waiting)), moment)


def _due_by(time: int, moment: Moment) -> Handover:
    due = (each for each in moment.waiting if each.at <= time)
    return Handover(time, sorted(due, key=lambda each: (each.priority, each.at)))
