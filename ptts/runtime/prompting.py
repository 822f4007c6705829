"""Asking a language model a question with set answers, and reading its verdict."""

import re
from collections.abc import Mapping, Sequence
from math import exp

from ptts.core.errors import UsageError
from ptts.core.needs import Needs
from ptts.core.problem import Question
from ptts.runtime.context import Context

AS_JUDGE = Needs(("text", "forks", "logprobs"))
"""What it takes to ask the generator itself. Without prefixes, its thinking cannot be skipped."""

Turns = tuple[tuple[str, str], ...]
"""The role and the content of each turn of a chat."""


def earlier_turns(question: Question) -> Turns:
    return tuple((turn["role"], turn["content"]) for turn in question.earlier)


def transcript(chat: Turns) -> str:
    """A chat as one text, for a prompt that has a single place for the problem."""
    if len(chat) == 1:
        return chat[0][1]
    return "\n\n".join(f"{role.capitalize()}: {content}" for role, content in chat)


def whole_problem(question: Question) -> str:
    """With the turns before it, without which a follow-up means nothing."""
    return transcript((*earlier_turns(question), ("user", question.text)))


async def ask_generator(
    ctx: Context, prompts: Sequence[str], labels: Sequence[str]
) -> list[float | None]:
    """For each prompt, the probability that the reply is the first label. It is 1 or 0 on an
    engine that gives only text, and None for a prompt that does not fit the context."""
    fitting = [
        text
        for text in dict.fromkeys(prompts)
        if ctx.room(Question(text), think=False, tools="none") > 0
    ]
    if ctx.features.issuperset(AS_JUDGE.features):
        chances = [label_probability(top, labels) for top in await ctx.next_token(fitting)]
    else:
        chances = [float(_names_first(said, labels)) for said in await ctx.short_replies(fitting)]
    return list(map(dict(zip(fitting, chances, strict=True)).get, prompts))


def check_template(template: str, slots: Sequence[str], labels: Sequence[str]) -> None:
    if missing := [slot for slot in slots if f"{{{slot}}}" not in template]:
        raise UsageError(f"the template has no {{{missing[0]}}}")
    initials = {label.strip().lower()[:1] for label in labels}
    if len(labels) != 2 or len(initials - {""}) != 2:
        raise UsageError(f"labels must be two words that begin differently, not {list(labels)}")


def fill(template: str, **slots: str) -> str:
    """In one pass, and with other braces left alone: both templates and traces hold LaTeX."""
    return re.sub(r"\{(\w+)\}", lambda match: slots.get(match[1], match[0]), template)


def label_probability(top: Mapping[str, float], labels: Sequence[str]) -> float:
    """The first label's share of them all, from the log-probabilities of the likeliest tokens.

    A label that is not among them is given the most that it could have: that of the least likely.
    """
    masses = [
        sum(exp(logprob) for text, logprob in top.items() if _begins(label, text))
        for label in labels
    ]
    masses = [mass or exp(min(top.values())) for mass in masses]
    return masses[0] / sum(masses)


def _names_first(reply: str, labels: Sequence[str]) -> bool:
    """Whether the first label that it names is the first of them."""
    # A letter that a word follows is the article, as in "A list of steps suits it".
    patterns = [
        f"(?i:{re.escape(label)})" if len(label) > 1 else f"{re.escape(label)}(?! [a-z])"
        for label in map(str.strip, labels)
    ]
    found = re.search(rf"(?<!\w)(?:({patterns[0]})|{'|'.join(patterns[1:])})(?!\w)", reply)
    return bool(found and found[1])


def _begins(label: str, token: str) -> bool:
    label, token = label.strip().lower(), token.strip().lower()
    return token == label or (len(token) > 1 and label.startswith(token))
