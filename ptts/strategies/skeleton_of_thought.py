"""Skeleton-of-Thought (arXiv 2307.15337). It cuts the latency of one answer, not its errors."""

import re
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from ptts.core.needs import Needs
from ptts.core.options import option
from ptts.runtime.choice import Choice
from ptts.runtime.context import Context
from ptts.runtime.plugins import Strategy
from ptts.runtime.prompting import ask_generator, whole_problem
from ptts.runtime.trace import Trace

_ROUTE = (
    "Request: {question}\n\nWhich form suits the best reply?\n"
    "A. {}\nB. {}\nC. {}\n\nReply with one letter."
)
_FORMS = (
    "A list of points that can each be written without seeing the others",
    "A list of steps, where later ones rest on earlier ones",
    "No list",
)
_OUTLINE = (
    "Give only the outline of a reply: {least} to {n} numbered points of 3 to 5 words each.\n\n"
    "Request: How do I keep a bicycle in good shape?\n"
    "1. Pump the tyres\n2. Oil the chain\n3. Check the brakes\n4. Store it indoors\n\n"
    "Request: {question}"
)
# The number comes last, so that all the points share the rest in the prefix cache.
_EXPAND = (
    "Request: {question}\n\nThe reply has this outline:\n{outline}\n\n"
    "Write one or two sentences on one point, and nothing on the others. The point is {number}."
)
_POINT = re.compile(r"^[ \t]*(\d{1,3})\.(?!\d)[ \t]*(\S.*)$", re.MULTILINE)
# What a point's prompt must leave of the context, for its one or two sentences.
_POINT_TOKENS = 64


@dataclass(frozen=True)
class SkeletonOfThought(Strategy):
    """Write an outline, then expand all its points at once. It is for open-ended prompts."""

    n: int = option(10, "the most points", at_least=1)
    router: Literal["model", "off"] = option(
        "model", "model asks the generator whether a list suits the request; off always outlines"
    )

    samples_differ = False  # each trace has a point of its own
    traces_answer = False  # each is an outline, or one point of it
    needs = Needs(("forks", "text"))

    async def solve(self, ctx: Context) -> Choice:
        if self.router == "model" and not await _suits(ctx):
            return await _ordinary(ctx, "routed")
        points, outline_cut = await self._outline(ctx)
        if len(points) < 2 or not (expansions := await _expand(ctx, points)):
            return await _ordinary(ctx, "no-outline")
        cut = outline_cut or any(trace.truncated for trace in expansions)
        reason = "length" if cut else "expanded"
        replies = [trace.reply for trace in expansions]
        text = "\n".join(replies)
        if ctx.question.open_ended:
            return Choice(text, text, float(not cut), reason)
        unnumbered = "\n".join(reply.partition(". ")[2] for reply in replies)
        found = (await ctx.grader()).extract(unnumbered, truncated=expansions[-1].truncated)
        return Choice(found, text, float(found is not None), reason)

    async def _outline(self, ctx: Context) -> tuple[dict[int, str], bool]:
        """The points by their numbers, and whether the outline was cut."""
        text = _OUTLINE.format(question=ctx.question.text, least=min(3, self.n), n=self.n)
        prompt, stop = replace(ctx.question, text=text), [f"\n{self.n + 1}.", "\nRequest:"]
        if ctx.room(prompt, prefix="1.", think=False) < _POINT_TOKENS:
            return {}, False
        [skeleton] = await ctx.wait(ctx.start(prompt=prompt, prefix="1.", think=False, stop=stop))
        points: dict[int, str] = {}
        for number, point in _POINT.findall(skeleton.reply):
            points.setdefault(int(number), point.strip())
        return dict(list(points.items())[: self.n]), skeleton.truncated


async def _suits(ctx: Context) -> bool:
    """A wrong outline costs more than a missed one, and a weak model has a favourite letter.
    So it must choose the independent points twice: where they come first, and where last."""
    if ctx.question.code or ctx.question.choices:
        return False
    for forms, letters in (_FORMS, "ABC"), (_FORMS[::-1], "CBA"):
        prompt = _ROUTE.format(*forms, question=whole_problem(ctx.question))
        [chance] = await ask_generator(ctx, [prompt], letters)
        if (chance or 0) <= 0.5:
            return False
    return True


async def _expand(ctx: Context, points: dict[int, str]) -> list[Trace]:
    """A trace for each point, or none if the outline has run on and left them no room."""
    lines = {number: f"{number}. {point}" for number, point in points.items()}
    write = partial(_EXPAND.format, question=ctx.question.text, outline="\n".join(lines.values()))
    prompts = {line: replace(ctx.question, text=write(number=n)) for n, line in lines.items()}
    if any(ctx.room(p, prefix=line, think=False) < _POINT_TOKENS for line, p in prompts.items()):
        return []
    next_point = [f"\n{number}." for number in range(1, max(points) + 2)]
    return await ctx.wait(
        ctx.start(prompt=prompt, prefix=line, think=False, stop=next_point)[0]
        for line, prompt in prompts.items()
    )


async def _ordinary(ctx: Context, stop_reason: str) -> Choice:
    [trace] = await ctx.wait(ctx.start())
    return Choice.of(trace, stop_reason=stop_reason)
