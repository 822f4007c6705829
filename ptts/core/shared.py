"""What all branches of one problem have in common."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from ptts.core.account import Account
from ptts.core.branch import Branch
from ptts.core.helpers import Helpers
from ptts.core.plugins import Helper
from ptts.core.source import Source
from ptts.core.trace import Trace


@dataclass
class Shared:
    account: Account
    source: Source
    helpers: Helpers
    traces: list[Trace] = field(default_factory=list)
    branches: list[Branch[Any]] = field(default_factory=list)
    probes: dict[tuple[Trace, int], Trace] = field(default_factory=dict)
    scores: dict[tuple[Trace, int], float] = field(default_factory=dict)
    grader_lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    grader_prepared: bool = False
    computed: dict[Helper[Any, Any], dict[Any, Any]] = field(default_factory=dict)

    def cancel(self, traces: Iterable[Trace]) -> None:
        for trace in traces:
            status = trace.status
            if status in ("running", "halted"):
                # A halted trace that was forked lives on in its children.
                self.account.usage.traces_cancelled += status == "running" or not trace._forks
                trace._cancel()

    async def close(self) -> None:
        tasks = [branch._task for branch in self.branches]
        for task in tasks:
            task.cancel()
        self.cancel(self.traces)
        try:
            await asyncio.gather(*tasks, return_exceptions=True)
        finally:
            await self.source.close()
