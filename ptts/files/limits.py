"""How large a row may be. Each limit is far above real files, and is there to fail quickly."""

from typing import Any

LONGEST_JSON_ROW = 2**28
"""In characters. It has room for 128 traces of 32,768 tokens with their log-probabilities."""
LONGEST_TABLE_ROW = 2**24
DEEPEST_NESTING = 100


def is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(DEEPEST_NESTING):
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if type(child) in (list, dict)
        ]
        if not level:
            return False
    return True
