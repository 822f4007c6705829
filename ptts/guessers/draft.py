"""Speculative tool calls (arXiv 2512.15834)."""

from dataclasses import dataclass

from ptts.core.errors import PromptTooLongError
from ptts.core.needs import Needs
from ptts.core.options import option
from ptts.core.tool_format import Answered
from ptts.runtime.context import Context
from ptts.runtime.plugins import Guesser
from ptts.runtime.tools.prompts import PastCall, extended, history


@dataclass(frozen=True)
class Draft(Guesser):
    """A small model takes each turn beside the main one, and the calls that it makes start."""

    samples: int = option(1, "of the draft model, at each turn", at_least=1)
    tokens: int = option(256, "the most in a sample", at_least=1)

    needs = Needs(("text", "prompts"), roles=("draft",), tools=True)

    async def guess(self, ctx: Context, done: Answered) -> None:
        draft = ctx.role("draft")
        so_far = history(PastCall.of(call, result.text) for call, result in done)
        prompt = extended(ctx.question, *map(draft.plain, so_far))
        try:
            samples = draft.start(
                self.samples, prompt=prompt, tools="offer", think=False, limit=self.tokens
            )
        except PromptTooLongError:
            ctx.note("a trace outgrew the draft model's context, and went on without guesses")
            return
        async for sample in draft.as_finished(samples):
            for call in sample.calls:
                ctx.guess(call)
