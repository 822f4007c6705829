"""The thinking block of a reasoning model."""


def outside_thinking(text: str) -> str:
    """What follows the last thinking block; nothing, if that block was never closed."""
    return text.rpartition("</think>")[2].partition("<think>")[0]
