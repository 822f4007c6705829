"""Taking tool use out of a response that was sampled elsewhere, so that a printed box is no answer.
Only the markup can tell: ptts's own traces know each inserted token."""

import re

from ptts.engines.tool_formats.cells import FENCES, OPENMATH, RETOOL

_FLAGS = re.DOTALL | re.MULTILINE
# What opens a turn of results, and what ends it and opens the model's next one.
_TURNS = [
    (
        r"</tool_call>[^\n]*\s*(?:\S*user\s*)?<tool_response>",
        r"</tool_response>(?:\S*\s*\S*assistant\S*)?",
    ),
    (r"\[TOOL_RESULTS\]", r"\[/TOOL_RESULTS\]"),
    (r"<\|start_header_id\|>ipython", r"assistant<\|end_header_id\|>"),
    (r" to=assistant<\|channel\|>", r"<\|end\|><\|start\|>assistant"),
]
# A response may be cut off within the output.
_OUTPUT = r"(?P<output>\s*(?:```output\n.*?(?:^```|\Z)|<interpreter>.*?(?:</interpreter>|\Z)))?"
_CELLS = [
    re.compile(f"(?P<cell>{s.pattern.pattern}){_OUTPUT}", _FLAGS)
    for s in (RETOOL, OPENMATH, FENCES)
]


def last_turn(response: str) -> str:
    """Empty if the response ends within a result."""
    for opening, closing in _TURNS:
        if opened := [*re.finditer(opening, response)]:
            closed = [*re.finditer(closing, rest := response[opened[-1].end() :])]
            response = rest[closed[-1].end() :] if closed else ""
    return response


def without_output(response: str, *, keep_cells: bool) -> str:
    """Less each cell's output, and the cell too unless the answer is a program."""

    def kept(found: re.Match[str]) -> str:
        return found[0] if not found["output"] else found["cell"] * keep_cells + "\n"

    response = last_turn(response)
    if "```output" in response or "<interpreter>" in response:  # far quicker than the patterns
        for cell in _CELLS:
            response = cell.sub(kept, response)
    return response
