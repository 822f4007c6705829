"""A solver's tools, and whether a plan and the models can use them."""

import json
from asyncio import AbstractEventLoop
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from hashlib import sha256
from typing import Any

from ptts.core.errors import UsageError
from ptts.core.needs import Needs, n_of, needs_of
from ptts.engines import check_engine, check_features
from ptts.engines.tool_formats import check_tool_format
from ptts.runtime.tools.options import ToolOptions, ToolUse
from ptts.runtime.tools.problem_tools import check_writes
from ptts.scheduler.live import LiveModel
from ptts.solver.plan import Plan
from ptts.tools import open_tools

# The loop appends results to a trace's ids, as a fork does.
_LOOP, _OWNER = Needs(("forks",)), "a run with tools"
# These decode in a way that a second request could not take up.
_ONE_REQUEST = frozenset({"shared-attention", "hidden-states"})


class Toolbox:
    def __init__(
        self, values: Iterable[Any] | None, format: str | None, unsafe_code: bool, timeout: float
    ) -> None:
        self._tools = open_tools(values, unsafe_code=unsafe_code, timeout=timeout)
        self._format = format
        with ExitStack() as self._stack:
            for tool in self._tools:
                self._stack.callback(tool.close)
            check_tool_format(format, [tool.spec for tool in self._tools])
            self._stack = self._stack.pop_all()

    @property
    def digest(self) -> str | None:
        """Of all that the model is told about the tools."""
        told = [
            (each.spec.name, each.spec.description, each.spec.parameters) for each in self._tools
        ]
        text = json.dumps(told, sort_keys=True, default=str)
        return sha256(text.encode()).hexdigest()[:16] if told else None

    def use(
        self, plan: Plan, main: Any, models: Mapping[str, LiveModel], loop: AbstractEventLoop | None
    ) -> ToolUse | None:
        """What a run gets. `models` are as in `Models.by_role`."""
        _check_plan(plan, has_tools=bool(self._tools))
        if not self._tools:
            return None
        specs, options = [tool.spec for tool in self._tools], plan.tool_options or ToolOptions()
        if n_of(plan.strategy) > 1:
            check_writes(specs)
        default = "async-lm" if options.results == "interrupt" else None
        tools = [tool.on_loop(loop) if loop else tool for tool in self._tools]
        use = ToolUse(tools, self._format or default, options)
        check_features(main.name, main.features, _LOOP, _OWNER)
        for role, model in models.items():
            if role.partition(".")[0] in ("main", *plan.needs.roles):
                check_features(model.name, model.features, _LOOP, _OWNER)
                model.tool_formats.of(use.format, specs, options)
        if check := getattr(plan.strategy, "check_tools", None):
            check(specs, lambda text: len(models["main"].engine.format.encode(text)) == 1)
        return use

    def check_writes(self, callers: str) -> None:
        """Before one problem is solved several times."""
        check_writes([tool.spec for tool in self._tools], callers)

    def close(self) -> None:
        self._stack.close()


def check_tool_flags(flags: Mapping[str, Any], plans: Sequence[Plan]) -> None:
    """What can be told of a command's tools before anything is started or loaded."""
    for plan in plans:
        _check_plan(plan, has_tools=bool(flags.get("tools")))
    if flags.get("tools"):
        check_engine(flags["engine"], _LOOP, _OWNER)


def _check_plan(plan: Plan, *, has_tools: bool) -> None:
    if not has_tools and (plan.needs.tools or plan.tool_options):
        is_its_own = needs_of(plan.strategy).tools
        subject = f"{plan.name} needs" if is_its_own else "the options for tools need"
        raise UsageError(f"{subject} a tool: add --tool (tools= in Python)")
    if has_tools and not _ONE_REQUEST.isdisjoint(plan.needs.features):
        raise UsageError(f"{plan.name} cannot halt a trace for a tool: leave the tools out")
    if has_tools and not getattr(plan.strategy, "takes_tools", True):
        raise UsageError(f"{plan.name} does not go with tools: leave them out")
    options = plan.tool_options or ToolOptions()
    for_traces = plan.guesser or options.width or options.inbox or options.results != "block"
    if for_traces and getattr(plan.strategy, "calls_tools_itself", False):
        raise UsageError(
            f"{plan.name} makes its calls outside a trace, so guess, width, results and inbox "
            "do not go with it"
        )
