"""Cutting a tool's output to size."""

from dataclasses import replace

from ptts.core.tools import ToolResult


def cut(result: ToolResult, characters: int) -> ToolResult:
    """With so many characters of its text, from the head and the tail."""
    text = result.text
    gap = f"\n[{len(text) - characters:,} characters left out]\n"
    if len(text) <= characters + len(gap):
        return result
    return replace(
        result, text=text[: (characters + 1) // 2] + gap + text[len(text) - characters // 2 :]
    )
