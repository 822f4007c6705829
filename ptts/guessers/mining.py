"""PASTE's miner: which tool follows which, and with what arguments, in recorded runs."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

from ptts.core.tool_format import Answered
from ptts.core.tools import ToolCall, ToolResult
from ptts.guessers.mappings import Event, Signature, Source, sources_of, tried_values

Signatures = tuple[Signature, ...]
Explained = Mapping[str, Sequence[Source]]
"""For each argument of one call, all that would have given its value."""


class Run(NamedTuple):
    problem: str
    done: Answered

    def events(self) -> list[Event]:
        """The problem comes first, as the result of a tool with no name."""
        calls = (Event(call, result) for call, result in self.done if not call.malformed)
        return [Event(ToolCall(""), ToolResult(self.problem)), *calls]


@dataclass(frozen=True)
class Pattern:
    context: Signatures
    tool: str
    mapping: Mapping[str, Source] | None
    """None if it only names the tool."""
    p: float = 0.0
    """The share of the context's occurrences in which all that it says was right. Those in which
    the mapping finds nothing do not count, as it says nothing there."""

    def applies(self, events: Sequence[Event]) -> bool:
        return self.mapping is None or self.call(events) is not None

    def call(self, events: Sequence[Event]) -> ToolCall | None:
        if self.mapping is None:
            return None
        try:
            arguments = {
                name: source.value(events, tried_values(events, self.tool, name))
                for name, source in self.mapping.items()
            }
        except LookupError:
            return None
        return ToolCall(self.tool, arguments)


Mined = Mapping[Signatures, Sequence[Pattern]]
"""The patterns of each context."""


@dataclass(frozen=True)
class Miner:
    context: int = 3
    support: int = 5
    threshold: float = 0.3

    def mine(self, runs: Iterable[Run]) -> Mined:
        occurrences: defaultdict[Signatures, list[Sequence[Event]]] = defaultdict(list)
        followers: defaultdict[tuple[Signatures, str], list[Explained]] = defaultdict(list)
        for events in map(Run.events, runs):
            for at in range(1, len(events) + 1):
                before, contexts = events[:at], self.contexts(events[:at])
                for context in contexts:
                    occurrences[context].append(before)
                if at < len(events):
                    explained = _explained(call := events[at].call, before)
                    for context in contexts:
                        followers[context, call.name].append(explained)
        patterns: dict[Signatures, list[Pattern]] = {}
        for (context, tool), calls in followers.items():
            for mapping, right in _best_mapping(calls), (None, len(calls)):
                if right < self.support:
                    continue
                pattern = Pattern(context, tool, mapping)
                if (p := right / sum(map(pattern.applies, occurrences[context]))) >= self.threshold:
                    patterns.setdefault(context, []).append(replace(pattern, p=p))
        return patterns

    def contexts(self, events: Sequence[Event]) -> list[Signatures]:
        """The subsequences of the latest signatures that end with the last, the longest first."""
        *earlier, last = [event.signature for event in events[-self.context :]]
        sizes = reversed(range(len(earlier) + 1))
        return list(dict.fromkeys((*c, last) for n in sizes for c in combinations(earlier, n)))

    def matching(self, patterns: Mined, events: Sequence[Event]) -> list[Pattern]:
        """Those that say what follows these events, the likeliest first."""
        found = (each for context in self.contexts(events) for each in patterns.get(context, ()))
        return sorted((each for each in found if each.applies(events)), key=lambda each: -each.p)


def _explained(call: ToolCall, before: Sequence[Event]) -> Explained:
    return {
        name: sources_of(value, before, tried_values(before, call.name, name))
        for name, value in call.arguments.items()
    }


def _best_mapping(calls: Sequence[Explained]) -> tuple[Mapping[str, Source] | None, int]:
    """With the number of calls of which it gives every argument."""
    return max(_mappings(calls), key=lambda found: found[1])


def _mappings(calls: Sequence[Explained]) -> Iterator[tuple[Mapping[str, Source], int]]:
    """One for each set of names. Each takes the source that is right in most of what is left."""
    for names in dict.fromkeys(tuple(sorted(call)) for call in calls):
        right, mapping = [call for call in calls if call.keys() == set(names)], {}
        for name in names:
            [(mapping[name], _)] = Counter(s for call in right for s in call[name]).most_common(1)
            right = [call for call in right if mapping[name] in call[name]]
        yield mapping, len(right)
