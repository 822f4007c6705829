"""What the methods share in which traces read other traces."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from ptts.aggregators.majority import agreeing
from ptts.core.context import Context
from ptts.core.plugins import Choice
from ptts.core.problem import Question
from ptts.core.trace import Trace

Key = TypeVar("Key", bound=Hashable)


def quoted(traces: Sequence[Trace], label: str) -> str:
    """Their replies, numbered. The thinking is left out: a few long traces would fill a context."""
    replies = (trace.reply or "(It ran out of tokens.)" for trace in traces)
    return "\n\n".join(f"{label} {number}:\n{reply}" for number, reply in enumerate(replies, 1))


def asking(ctx: Context, *paragraphs: str) -> Question:
    """The problem, then these paragraphs, then this model's answer instruction."""
    parts = filter(None, [ctx.question.text, *paragraphs, ctx.instruction])
    return replace(ctx.question, text="\n\n".join(parts))


async def concluded(ctx: Context, final: Trace, sources: Sequence[Trace]) -> Choice:
    """The final trace, with the share of them all that give its answer."""
    return Choice.of(final, (await agreeing(ctx, final, sources) + 1) / (len(sources) + 1))


async def grow(
    ctx: Context,
    parents: Mapping[Key, Sequence[Key]],
    prompt: Callable[[list[Trace]], Question],
) -> dict[Key, Trace]:
    """A finished trace for each key, each started as soon as its own parents have ended.

    One without parents takes the problem as it is, and any other the `prompt` made of them.
    """
    children: dict[Key, list[Key]] = {key: [] for key in parents}
    for child, own in parents.items():
        for parent in own:
            children[parent].append(child)
    running = {ctx.start()[0]: key for key, own in parents.items() if not own}
    ended: dict[Key, Trace] = {}
    while trace := await ctx.first(running):
        ended[key := running.pop(trace)] = trace
        for child in children[key]:
            if all(parent in ended for parent in parents[child]):
                [started] = ctx.start(prompt=prompt([ended[parent] for parent in parents[child]]))
                running[started] = child
    return ended
