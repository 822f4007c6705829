"""Asking a language model a question with two answers, and reading the verdict from one token."""

import re
from collections.abc import Mapping, Sequence
from math import exp

from ptts.core.errors import UsageError
from ptts.core.plugins import Needs

AS_JUDGE = Needs(("text", "forks", "logprobs"))
"""What it takes to ask the generator itself. Without prefixes, its thinking cannot be skipped."""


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
    """The first label's share of the two, from the log-probabilities of the likeliest tokens.

    A label that is not among them is given the most that it could have: that of the least likely.
    """
    masses = [
        sum(exp(logprob) for text, logprob in top.items() if _begins(label, text))
        for label in labels
    ]
    first, second = (mass or exp(min(top.values())) for mass in masses)
    return first / (first + second)


def _begins(label: str, token: str) -> bool:
    label, token = label.strip().lower(), token.strip().lower()
    return token == label or (len(token) > 1 and label.startswith(token))
