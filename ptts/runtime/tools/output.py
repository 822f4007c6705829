"""Cutting a tool's output to size."""

from dataclasses import replace

from ptts.core.tools import ToolResult


def cut(result: ToolResult, characters: int) -> ToolResult:
    """With so many characters of its text, from the head and the tail."""
    text, length = result.text, result.whole_length or len(result.text)
    gap = f"\n[{length - characters:,} characters left out]\n"
    if len(text) <= characters + len(gap):
        return result
    head, tail = text[: (characters + 1) // 2], text[len(text) - characters // 2 :]
    return replace(result, text=head + gap + tail, whole_length=length)
