"""The thinking block of a reasoning model."""

import re

_TAG = re.compile(r"</?think>")


def outside_thinking(text: str) -> str:
    """What follows the last thinking block; nothing, if that block was never closed."""
    return text.rpartition("</think>")[2].partition("<think>")[0]


def without_tags(text: str) -> str:
    return _TAG.sub("\n", text).strip()
