"""Maths answers: an exact canonical form first, and symbolic work only where that cannot tell."""

import asyncio

from ptts.core.plugins import Grader
from ptts.verifiers.maths.canonical import canonical, is_settled
from ptts.verifiers.maths.extraction import find_answer
from ptts.verifiers.maths.symbolic import SymbolicChecker


class MathsGrader(Grader):
    def __init__(self) -> None:
        self._symbolic = SymbolicChecker()

    def extract(self, text: str, *, truncated: bool) -> str | None:
        found = find_answer(text, truncated=truncated)
        return None if found is None else canonical(found) or None

    def canonical(self, answer: str) -> str | None:
        return canonical(answer) or None

    async def same(self, first: str, second: str) -> bool:
        first, second = sorted([canonical(first), canonical(second)])
        if first == second or (is_settled(first) and is_settled(second)):
            return first == second
        return await asyncio.wrap_future(self._symbolic.submit(first, second))

    def close(self) -> None:
        self._symbolic.close()
