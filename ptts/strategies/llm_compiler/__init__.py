"""LLMCompiler (arXiv 2312.04511): plan all the calls, and run each once its inputs are there."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ptts.core.needs import Needs
from ptts.core.options import option
from ptts.core.problem import Question
from ptts.runtime.branch import Branch
from ptts.runtime.choice import Choice
from ptts.runtime.context import Context
from ptts.runtime.plugins import Strategy
from ptts.runtime.tools.prompts import extended, listed
from ptts.runtime.trace import Trace
from ptts.strategies.llm_compiler.order import Order, Ran
from ptts.strategies.llm_compiler.plans import JOIN, Task, parse_action, parse_task
from ptts.strategies.quoting import fitted_or_refused

_PLAN = (
    "Do not answer yet. Plan the tool calls that this needs, from these tools:\n{tools}\n\n"
    "Write one call a line, with rising numbers from 1, and with Python literals as arguments. "
    'Within an argument, "$2" stands for the result of call 2 of this plan. Calls run at the same '
    "time unless one uses another's result, so let as many as you can stand alone. A line that "
    'begins with "Thought:" may precede a call. The last call is join().\n\n{examples}'
)
_EXAMPLES = (
    "With other tools, a plan to compare two rivers could be:\n"
    '1. look_up("length of the Nile in km")\n2. look_up("length of the Rhine in km")\n'
    'Thought: The difference needs both.\n3. calculate("$1 - $2")\n4. join()'
)
_JOIN = (
    'Write a line that begins with "Thought:", on what the results show. End with\n'
    "Action: Finish(answer)\nwith nothing but the final answer between the brackets."
)
_OR_REPLAN = (
    "If more calls are needed first, end instead with\nAction: Replan(what is still missing)"
)


class Record(NamedTuple):
    """What later prompts quote: a task and its result, or what the joiner made of a plan."""

    heading: str
    quote: str


@dataclass(frozen=True)
class LlmCompiler(Strategy):
    """Plan a graph of tool calls, run each as soon as its inputs are there, and answer from the
    results or plan again."""

    rounds: int = option(3, "the most plans; the last must lead to an answer", at_least=1)
    streaming: bool = option(True, "start a call while the rest of the plan is being written")
    examples: str = option("", "plans for your own tools, in place of the built-in example")

    traces_answer = False  # a plan is no answer, and the joiner may ask for another
    needs = Needs(("text", "prompts"), tools=True)
    calls_tools_itself = True

    async def solve(self, ctx: Context) -> Choice:
        plan = _PLAN.format(tools=listed(ctx.tools.values()), examples=self.examples or _EXAMPLES)
        records: list[Record] = []
        order = Order()
        for left in reversed(range(self.rounds)):
            records += await self._execute(ctx, _ask(ctx, records, plan), order)
            [joiner] = await ctx.wait([_ask(ctx, records, _JOIN, _OR_REPLAN if left else "")])
            match parse_action(joiner.reply):
                case "Finish", said:
                    answer = (await ctx.grader()).canonical(said) if said else None
                    return Choice(answer, joiner.text, float(answer is not None), trace=joiner)
                case None:
                    return Choice.of(joiner, stop_reason="no-action")
            records.append(Record("Your verdict on those results", joiner.reply))
        return Choice(None, joiner.text, stop_reason="rounds", trace=joiner)

    async def _execute(self, ctx: Context, planner: Trace, order: Order) -> list[Record]:
        started: dict[int, Branch[Ran]] = {}
        lines = []
        async for task in self._tasks(ctx, planner):
            inputs = {number: started[number] for number in task.mentions(started)}
            started[task.number] = order.start(ctx, task, inputs)
            lines.append(task.line)
        ctx.cancel([planner])
        ran = await ctx.join(list(started.values()))
        order.end_plan()
        return [
            Record(f"{line}\nResult", each.result.text)
            for line, each in zip(lines, ran, strict=True)
        ]

    async def _tasks(self, ctx: Context, planner: Trace) -> AsyncIterator[Task]:
        """Up to join(), or to a number that does not rise, where another plan has begun."""
        last = -1
        async for line in _lines(ctx, planner, "\n" if self.streaming else None):
            if task := parse_task(line, ctx.tools):
                if task.call.name == JOIN or task.number <= last:
                    return
                last = task.number
                yield task


def _ask(ctx: Context, records: Sequence[Record], *instructions: str) -> Trace:
    def write(quotes: Sequence[str]) -> Question:
        pairs = zip(records, quotes, strict=True)
        so_far = [ctx.plain(f"{record.heading}: {quote}") for record, quote in pairs]
        return extended(ctx.question, "Calls so far:" if so_far else "", *so_far, *instructions)

    prompt = fitted_or_refused(ctx, write, [record.quote for record in records])
    return ctx.start(prompt=prompt, tools="none")[0]


async def _lines(ctx: Context, trace: Trace, until: str | None) -> AsyncIterator[str]:
    """Each line of its reply, once that is whole."""
    taken = 0
    while trace.status == "running":
        await ctx.wait([trace], until=until)
        lines = trace.reply.split("\n") if trace.reply else []
        if (trace.truncated or not trace.finished) and trace.text.rpartition("\n")[2].strip():
            lines = lines[:-1]
        for line in lines[taken:]:
            yield line
        taken = len(lines)
