"""Replies that the engine holds to a JSON schema."""

import json

from ptts.core.grader import Grader, Keys
from ptts.graders.general import objects


class SchemaGrader(Grader):
    """The answer is the whole value, whatever its spacing and the order of its keys."""

    name = "json"

    def __init__(self, schema: str) -> None:
        self._schema = schema

    def instruction(self, for_maths: str) -> str:
        """The grammar alone would not tell the model what the fields are for."""
        return f"Reply with JSON that follows this schema: {self._schema}"

    def extract(self, text: str, *, truncated: bool) -> str | None:
        try:
            value = objects.DECODER.decode(text)
        except (ValueError, RecursionError):
            return None
        return None if truncated else json.dumps(value, ensure_ascii=False, sort_keys=True)

    async def keys(self, answer: str) -> Keys:
        return [answer]

    async def same(self, first: str, second: str) -> bool:
        return first == second
