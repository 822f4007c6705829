"""Splitting text outside its brackets."""

import re

_BRACKET = r"(?P<open>\\begin\b|[(\[{])|(?P<close>\\end\b|[)\]}])"
_WHOLE = re.compile(r"(\\\{|[(\[{])(.*?)(\\\}|[)\]}])")


def split(text: str, separator: str) -> list[str]:
    """Parts and separators in turn, as `re.split` gives them with a group."""
    pieces, depth, start = [], 0, 0
    for match in re.finditer(f"{_BRACKET}|{separator}", text):
        if match["open"] or match["close"]:
            depth += 1 if match["open"] else -1
        elif depth == 0:
            pieces += [text[start : match.start()].strip(), match[0].strip()]
            start = match.end()
    return [*pieces, text[start:].strip()]


def parts(text: str, separator: str) -> list[str]:
    return split(text, separator)[::2]


def enclosed(text: str) -> tuple[str, str]:
    """The pair of brackets around the whole text, if there is one, and what they hold."""
    if not (match := _WHOLE.fullmatch(text)):
        return "", text
    depth = 0
    for bracket in re.finditer(_BRACKET, match[2]):
        depth += 1 if bracket["open"] else -1
        if depth < 0:
            return "", text
    return (match[1] + match[3]).replace("\\", ""), match[2].strip()
