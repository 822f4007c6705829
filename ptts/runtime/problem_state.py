"""The settings of one call, and what the runtime keeps for one problem of it."""

from collections import Counter
from collections.abc import Awaitable, Mapping
from dataclasses import dataclass, field
from typing import Any

from ptts.core.deadline import Deadline
from ptts.core.engine import LogprobsKind
from ptts.core.errors import UndecidedError
from ptts.core.grader import Grader
from ptts.core.needs import Needs
from ptts.core.problem import Question
from ptts.core.result import Usage
from ptts.runtime.tools.options import ToolUse
from ptts.runtime.tools.problem_tools import ProblemTools

LOST: tuple[int, ...] = ()
"""The place under which the tokens of a lost replica are billed."""
NOT_RUN_AGAIN = "a replica was lost, and the problem is not run again, as a tool may have written"


@dataclass(frozen=True, kw_only=True)
class RunSettings:
    n: int
    """The strategy's."""
    continues: bool
    """Whether the strategy resumes or forks its traces."""
    sampling: Mapping[str, Any]
    """What the user has set. The rest is as each model recommends."""
    needs: Needs
    length_scale: int | None
    """None leaves it to the source of the traces."""
    seed: int
    """Derived from the solver's seed and the call's number."""
    token_budget: int | None = None
    deadline: Deadline | None = None
    tools: ToolUse | None = None
    grade_traces: bool = False
    keep_traces: bool = False
    logprobs_kind: LogprobsKind | None = None
    """None leaves it to the engine."""


@dataclass(kw_only=True)
class ProblemState:
    """A problem while it is open. The reference is not here, so no strategy can reach it."""

    run: RunSettings
    question: Question
    position: int
    seed: int
    grader: Grader
    usage: Usage = field(default_factory=Usage)
    notes: list[str] = field(default_factory=list)
    tokens_by_place: Counter[tuple[int, ...]] | None = None
    """The generated tokens of each trace and each side request, if the run keeps traces."""
    earlier_samples: int = 0
    """Those that an earlier run has drawn, so that this one starts at the next place."""
    losses: list[BaseException] = field(default_factory=list)
    """Why each of its lost traces was lost."""

    def __post_init__(self) -> None:
        use = self.run.tools
        self.tools = ProblemTools(use, self.usage, self.note, self.seed) if use else None

    @property
    def may_have_written(self) -> bool:
        """If so, the problem must not be run again."""
        tools = self.run.tools.tools if self.run.tools else ()
        return bool(self.usage.tool_executions) and any(tool.spec.writes for tool in tools)

    def bill(self, place: tuple[int, ...], tokens: int) -> None:
        self.usage.generated_tokens += tokens
        if self.tokens_by_place is not None:
            self.tokens_by_place[place] += tokens

    def note(self, message: str) -> None:
        if message not in self.notes:
            self.notes.append(message)

    async def decided(self, verdict: Awaitable[bool]) -> bool:
        """A grader's verdict. Where it gives up, that is noted, and counts as no."""
        try:
            return await verdict
        except UndecidedError as error:
            self.note(str(error))
            return False
