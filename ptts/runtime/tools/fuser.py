"""The request with which a problem begins under `fuse`."""

from ptts.runtime.context import Context
from ptts.runtime.session import FUSER
from ptts.runtime.tools.fusing import groups_in
from ptts.runtime.tools.problem_tools import ProblemTools
from ptts.runtime.tools.prompts import extended, listed

_PROMPT = (
    "Do not answer yet. These tools will be at hand:\n{tools}\n\n"
    "Which of them will be needed together, for operations of a similar kind that do not use each "
    "other's results? Write a line for each such group, with nothing but the tools' names and "
    'commas between them. If there is no such group, write "none".'
)
_MOST_TOKENS = 256


async def fuse(ctx: Context, tools: ProblemTools) -> None:
    """Cells have a form of their own, and stay as they are."""
    functions = {spec.name: spec for spec in tools.specs if not spec.stateful}
    if len(functions) > 1:
        prompt = extended(ctx.question, _PROMPT.format(tools=listed(functions.values())))
        started = ctx.aside(FUSER).start(prompt=prompt, think=False, max_tokens=_MOST_TOKENS)
        [fuser] = await ctx.wait(started)
        for group in groups_in(fuser.reply, functions):
            tools.fuse(group)
