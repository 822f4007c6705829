"""W&D (arXiv 2602.07359): before each turn, the model is asked for a number of parallel calls."""

from typing import Literal, NamedTuple

# The paper's 100 turns change width after 25 and after 50.
_STAGES = (0.25, 0.5)


class Width(NamedTuple):
    calls: int | Literal["descending", "ascending", "automatic"]
    turns: int

    def at(self, turn: int) -> int | None:
        """Turns count from 1. None leaves the number to the model."""
        if isinstance(self.calls, int):
            return self.calls
        stage = sum(turn > share * self.turns for share in _STAGES)
        return {"descending": 3 - stage, "ascending": 1 + stage}.get(self.calls)

    def notice(self, turn: int) -> str:
        if turn >= self.turns:
            return "This is your last turn. Call no tool, and give your answer."
        if (width := self.at(turn)) == 1:
            wanted = "exactly one call"
        elif width is None:
            wanted = "1 to 4 calls, as you see fit,"
        else:
            wanted = f"{width} to {width + 1} calls"
        left = self.turns - turn + 1
        return f"You have {left} turns left. If you need a tool, make {wanted} in this turn."
