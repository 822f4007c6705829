"""Quoting traces in a prompt that must leave room for a reply."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence

from ptts.core.errors import PromptTooLongError
from ptts.core.problem import Question
from ptts.runtime.context import Context
from ptts.runtime.trace import Trace

_GAP = " [...] "
# In characters. Any shorter, and a quote would not even hold its answer.
_LEAST_QUOTE = 40


def replies(traces: Iterable[Trace]) -> list[str]:
    """The thinking is left out: a few long traces would fill a context."""
    return [trace.reply or "(It ran out of tokens.)" for trace in traces]


def numbered(label: str, quotes: Sequence[str]) -> str:
    return "\n\n".join(f"{label} {number}:\n{quote}" for number, quote in enumerate(quotes, 1))


def fitted(
    ctx: Context,
    write: Callable[[Sequence[str]], Question],
    quotes: Sequence[str],
    *,
    think: bool = True,
) -> Question | None:
    """`write(quotes)`, with the longest quotes shortened until a reply has room in `ctx`'s model.

    None if not even short ones fit. As a prompt, that is the problem itself.
    """

    def cut_to(size: int) -> Question:
        return write([_shortened(quote, size) for quote in quotes])

    # A reply gets the length scale, or half of a context that is too small for that.
    needed = max(min(ctx.length_scale, ctx.room(cut_to(0), think=think) // 2), 1)
    if ctx.room(whole := write(quotes), think=think) >= needed:
        return whole
    sizes = range(max(map(len, quotes), default=0), _LEAST_QUOTE - 1, -1)
    at = bisect_left(sizes, needed, key=lambda size: ctx.room(cut_to(size), think=think))
    if at == len(sizes):
        ctx.note("the context had no room to quote other traces")
        return None
    ctx.note("the longest quotes of other traces were shortened to fit the context")
    return cut_to(sizes[at])


def fitted_or_refused(
    ctx: Context,
    write: Callable[[Sequence[str]], Question],
    results: Sequence[str],
    *,
    think: bool = True,
) -> Question:
    """`fitted`, for tools' results, without which the prompt is of no use."""
    if (prompt := fitted(ctx, write, results, think=think)) is None:
        raise PromptTooLongError("the calls so far leave no room in the model's context")
    return prompt


def _shortened(text: str, size: int) -> str:
    """It loses its middle. Most of what stays is its end, where the answer is."""
    if len(text) <= size:
        return text
    head = size // 4
    return text[:head] + _GAP + text[len(text) - size + head :]
