"""Skeleton-of-Thought (arXiv 2307.15337). It cuts the latency of one answer, not its errors."""

import re
from dataclasses import dataclass, replace
from typing import Literal

from ptts.core.context import Context
from ptts.core.options import option
from ptts.core.plugins import Choice, Needs, Strategy

_ROUTE = (
    "Request: {question}\n\nWhich form suits the best reply?\n"
    "A. A list of points that can each be written without seeing the others\n"
    "B. A list of steps, where later ones rest on earlier ones\n"
    "C. No list\n\nReply with one letter."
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
_STEP_BY_STEP = re.compile(
    r"```|\\[a-z]+|\$.+\$|\d\s*[-+*/^=\u00d7]\s*\d|\bhow (many|much|old|long|far|tall)\b"
    r"|\b(solve|prove|calculate|compute|evaluate|simplify|estimate|implement|debug|translate)\b"
    r"|\b(find|what is) the (value|sum|product|number|area|probability|remainder)\b"
    r"|\bwrite\b.{0,40}\b(function|program|script|code|query|poem|story|essay|letter|email)\b",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class SkeletonOfThought(Strategy):
    """Write an outline, then expand all its points at once. It is for open-ended prompts."""

    n: int = option(10, "the most points", at_least=1)
    router: Literal["rules", "model", "off"] = option(
        "rules", "what sends maths and code to ordinary decoding: rules, model or off"
    )

    @property
    def needs(self) -> Needs:
        return Needs(("forks", "text", "logprobs") if self.router == "model" else ("forks", "text"))

    async def solve(self, ctx: Context) -> Choice:
        if not await self._suits(ctx):
            return await _ordinary(ctx, "routed")
        points = await self._outline(ctx)
        if len(points) < 2:
            return await _ordinary(ctx, "no-outline")
        outline = "\n".join(f"{number}. {point}" for number, point in points.items())
        next_point = [f"\n{number}." for number in range(1, max(points) + 2)]
        expansions = []
        for number, point in points.items():
            text = _EXPAND.format(question=ctx.question.text, outline=outline, number=number)
            prompt, prefix = replace(ctx.question, text=text), f"{number}. {point}"
            expansions += ctx.start(prompt=prompt, prefix=prefix, think=False, stop=next_point)
        replies = [trace.reply for trace in await ctx.wait(expansions)]
        text = "\n".join(replies)
        if ctx.question.open_ended:
            return Choice(text, text, 1.0, "expanded")
        unnumbered = "\n".join(reply.partition(". ")[2] for reply in replies)
        found = (await ctx.grader()).extract(unnumbered, truncated=expansions[-1].truncated)
        return Choice(found, text, float(found is not None), "expanded")

    async def _suits(self, ctx: Context) -> bool:
        question = ctx.question
        if self.router == "off":
            return True
        if question.code or question.choices:
            return False
        if self.router == "rules":
            return not _STEP_BY_STEP.search(question.text)
        [top] = await ctx.next_token([_ROUTE.format(question=question.text)])
        letters = [text for text in top if text.strip() in ("A", "B", "C")]
        return max(letters, key=lambda text: top[text], default="C").strip() == "A"

    async def _outline(self, ctx: Context) -> dict[int, str]:
        text = _OUTLINE.format(question=ctx.question.text, least=min(3, self.n), n=self.n)
        prompt, stop = replace(ctx.question, text=text), [f"\n{self.n + 1}.", "\nRequest:"]
        [skeleton] = await ctx.wait(ctx.start(prompt=prompt, prefix="1.", think=False, stop=stop))
        points: dict[int, str] = {}
        for number, point in _POINT.findall(skeleton.reply):
            points.setdefault(int(number), point.strip())
        return dict(list(points.items())[: self.n])


async def _ordinary(ctx: Context, stop_reason: str) -> Choice:
    [trace] = await ctx.wait(ctx.start())
    return Choice.of(trace, stop_reason=stop_reason)
