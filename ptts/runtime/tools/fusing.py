"""LLM-Tool Compiler (arXiv 2405.17438): tools that a problem needs together become one function."""

import asyncio
import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from ptts.core.tools import ToolCall, ToolResult, ToolSpec
from ptts.runtime.tools.call import Call, Outcome
from ptts.runtime.tools.table import CallTable


@dataclass(frozen=True)
class Fused:
    """A function with an optional object of arguments for each of its members."""

    members: tuple[ToolSpec, ...]

    @cached_property
    def spec(self) -> ToolSpec:
        properties = {
            member.name: {**member.parameters, "description": member.description}
            for member in self.members
        }
        return ToolSpec(
            "__".join(properties),
            "Runs several operations in one call. Give the arguments of each that you need.",
            {"type": "object", "properties": properties},
            read_only=all(member.read_only for member in self.members),
            latency=self._latency,
            priority=min(member.priority for member in self.members),
        )

    def split(self, call: ToolCall) -> list[ToolCall]:
        """The members' calls, in the order written; none if any is malformed."""
        names = self.spec.parameters["properties"]
        given = {name: each for name, each in call.arguments.items() if each is not None}
        is_sound = all(name in names and isinstance(given[name], Mapping) for name in given)
        return [ToolCall(name, arguments) for name, arguments in given.items() if is_sound]

    @property
    def usage(self) -> str:
        names = ", ".join(member.name for member in self.members)
        return f"{self.spec.name} takes an object of arguments for one or more of {names}."

    def _latency(self, call: ToolCall) -> int:
        specs = {member.name: member for member in self.members}
        return max((specs[each.name].latency_of(each) for each in self.split(call)), default=0)


class FusedCall(Call):
    """Its members' calls as one, with one result."""

    def __init__(
        self, call: ToolCall, spec: ToolSpec, time: int, members: Sequence[Call], table: CallTable
    ) -> None:
        at = max(member.at for member in members)
        super().__init__(call, spec, time, at, lambda: table.spawn(self._merged()))
        self._members = members

    @property
    def parts(self) -> Sequence[Call]:
        return self._members

    def hold(self, holder: Hashable) -> asyncio.Task[Outcome]:
        for member in self._members:
            member.hold(holder)
        return super().hold(holder)

    def drop(self, holder: Hashable) -> None:
        super().drop(holder)
        for member in self._members:
            member.drop(holder)

    async def _merged(self) -> Outcome:
        results = {each.call.name: (await each.outcome()).result for each in self._members}
        merged = ToolResult(
            "\n".join(f"{name}: {result.text}" for name, result in results.items()),
            all(result.ok for result in results.values()),
            seconds=sum(result.seconds for result in results.values()),
            executed=any(result.executed for result in results.values()),
        )
        return Outcome(merged)


def groups_in(reply: str, tools: Mapping[str, ToolSpec]) -> list[Fused]:
    """One for each line of the fuser's that names two or more tools which are still free."""
    free, groups = dict(tools), []
    for line in reply.splitlines():
        words = (word.strip(".:") for word in re.findall(r"[\w.:/-]+", line))
        names = [name for name in dict.fromkeys(words) if name in free]
        if len(names) > 1 and "__".join(names) not in tools:
            groups.append(Fused(tuple(map(free.pop, names))))
    return groups
