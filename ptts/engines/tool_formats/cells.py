"""Code cells: the model writes Python, and the output follows within the same turn."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from textwrap import dedent

from ptts.core.engine import PromptFormat
from ptts.core.problem import Question
from ptts.core.tokens import Watch
from ptts.core.tool_format import Answered, Insertion, Stretch
from ptts.core.tools import ToolCall, ToolSpec
from ptts.engines.tool_formats.parsing import PYTHON, cell_call, code_of
from ptts.engines.tool_formats.text import TextWatch, Untrusted, Writer, briefed, missing

_FLAGS = re.DOTALL | re.MULTILINE
_FENCE = "```"
_NOTICE = f"{_FENCE}system\n", f"\n{_FENCE}\n"


@dataclass(frozen=True, kw_only=True)
class CellSyntax:
    cell: tuple[str, str]
    """What stands before and after the code."""
    pattern: re.Pattern[str]
    """For a whole cell, with the group `code`."""
    output: tuple[str, str] = f"\n{_FENCE}output\n", f"\n{_FENCE}\n"
    tags: tuple[str, ...]
    """To be escaped in output. The first is the one that closes a cell."""
    final_if: str | None = None
    """A stretch that holds this is the final one, and its cell is not run."""


FENCES = CellSyntax(
    cell=(f"{_FENCE}python\n", f"\n{_FENCE}"),
    pattern=re.compile(
        r"(?P<indent> {0,8})```py(?:thon3?)?[ \r]*\n(?P<code>.*?)^(?P=indent)?```", _FLAGS
    ),
    tags=(_FENCE,),
)
QWEN_MATH = replace(FENCES, final_if="boxed")
RETOOL = CellSyntax(
    cell=(f"<code>\n{_FENCE}python\n", f"\n{_FENCE}\n</code>"),
    pattern=re.compile(r"<code>\s*```python[ \r]*\n(?P<code>.*?)```\s*</code>", _FLAGS),
    output=("\n<interpreter>\n", "</interpreter>\n\n"),
    tags=("</code>", "<code>", "<interpreter>", "</interpreter>", _FENCE),
)
OPENMATH = CellSyntax(
    cell=("<tool_call>\n", "\n</tool_call>"),
    pattern=re.compile(r"<tool_call>(?P<code>(?:(?!<tool_call>).)*?)</tool_call>", _FLAGS),
    tags=("</tool_call>", "<tool_call>", _FENCE),
)


class CellFormat:
    def __init__(
        self, syntax: CellSyntax, name: str, format: PromptFormat, tools: Sequence[ToolSpec]
    ) -> None:
        self.name, self.tools = name, tools
        self._syntax, self._format = syntax, format
        self._cell = syntax.pattern
        self._writer = Writer(format, syntax.tags)

    def prompt(self, question: Question, *, think: bool = True) -> tuple[list[int], str]:
        [python] = (tool for tool in self.tools if tool.name == PYTHON)
        example = "print(6 * 7)".join(self._syntax.cell) + "42".join(self._syntax.output)
        briefing = (
            f"You have a Python interpreter. {python.description}\n"
            f"Write a cell as below, and its output is put after it:\n\n{example.rstrip()}"
        )
        return self._format.prompt(briefed(question, briefing), think=think)

    def watch(self, before: str = "") -> Watch:
        return TextWatch(self._syntax.tags[:1], self._last_cell, before)

    def calls(self, stretch: Stretch) -> list[ToolCall]:
        cell = None if stretch.ended else self._last_cell(stretch.text)
        return [cell_call(dedent(cell["code"]).strip("\r\n"))] if cell else []

    def insertion(
        self,
        stretch: Stretch,
        answered: Answered = (),
        *,
        notice: str = "",
        question: Question | None = None,
        think: bool = True,
    ) -> Insertion:
        blocks = [(self._syntax.output, result.text) for _, result in answered]
        parts: list[str | Untrusted] = [] if blocks else [missing(stretch.text, "\n")]
        for (before, after), text in [*blocks, (_NOTICE, notice)] if notice else blocks:
            if not parts and (cell := self._last_cell(stretch.text)):
                before = missing(stretch.text[cell.end() :], before)
            parts += [before, Untrusted(self._writer.escaped(text)), after]
        return Insertion(self._writer.ids(parts), "\n", new_turn=False)

    def without_calls(self, reply: str) -> str:
        final_if = self._syntax.final_if
        return self._cell.sub(
            lambda cell: cell[0] if final_if and final_if in cell[0] else "", reply
        )

    def write(self, calls: Sequence[ToolCall]) -> str:
        return "\n".join(code_of(call).join(self._syntax.cell) for call in calls)

    def _last_cell(self, text: str) -> re.Match[str] | None:
        """One that ends the text, but for the rest of its last token or the output's opening."""
        if self._syntax.final_if and self._syntax.final_if in text:
            return None
        cell = max(self._cell.finditer(text), key=re.Match.end, default=None)
        rest = text[cell.end() :].strip() if cell else ""
        return (
            cell if self._syntax.output[0].strip() == rest or not re.search(r"\w", rest) else None
        )
