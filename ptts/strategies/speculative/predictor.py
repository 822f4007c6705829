"""DSP's value model: how many steps are worth starting from a state.

It is linear in hashed features, and is fitted to λ-returns under an expectile loss.
"""

import json
import re
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from ptts.core.errors import UsageError

PRIOR = 2.0
"""The value of any state before training: the depth of the paper's fixed baseline."""
BUFFER = 2_500
LAMBDA = 0.95

_FEATURES = 4_096
_TASK_WORDS = 64
_PASSES = 40


class Episode(NamedTuple):
    """Drafted steps, up to and including one that was wrong or ended the task. Each earns 1."""

    task: str
    steps: Sequence[str]
    """The tools that each step of the task called, up to the episode's end."""
    start: int
    """How many of them came before it."""


def lambda_returns(values: Sequence[float], decay: float = LAMBDA) -> list[float]:
    """The target for each state of an episode, from the values that are predicted for them."""
    returns, next_value, next_return = [], 0.0, 0.0
    for value in reversed(values):
        next_value, next_return = value, 1 + (1 - decay) * next_value + decay * next_return
        returns.append(next_return)
    return returns[::-1]


@dataclass(frozen=True, eq=False)
class Predictor:
    tau: float
    """The weight of a value that is too low. One that is too high has the rest."""
    weights: NDArray[np.float64] = field(default_factory=lambda: np.zeros(_FEATURES))
    evidence: NDArray[np.float64] = field(default_factory=lambda: np.full(_FEATURES, 0.5))
    """How firmly each weight is held against further episodes."""

    def value(self, task: str, steps: Sequence[str]) -> float:
        return PRIOR + sum(float(self.weights[at]) * x for at, x in _features(task, steps))

    def trained(self, episodes: Sequence[Episode]) -> "Predictor":
        """A copy that has seen these too."""
        states = [
            _features(task, steps[:at])
            for task, steps, start in episodes
            for at in range(start, len(steps))
        ]
        if not states:
            return self
        rows = np.repeat(np.arange(len(states)), list(map(len, states)))
        columns, x = map(np.array, zip(*(pair for state in states for pair in state), strict=True))
        norms = np.bincount(rows, x)
        ends = np.cumsum([len(each.steps) - each.start for each in episodes])[:-1]

        def by_feature(by_state: NDArray[np.float64]) -> NDArray[np.float64]:
            return np.bincount(columns, x * by_state[rows], _FEATURES).astype(float)

        weights = self.weights.copy()
        for _ in range(_PASSES):
            values = PRIOR + np.bincount(rows, x * weights[columns]).astype(float)
            returns = [g for part in np.split(values, ends) for g in lambda_returns(part.tolist())]
            errors = np.array(returns) - values
            loss = np.where(errors > 0, self.tau, 1 - self.tau)
            # A step that bounds the curvature of each weight, and so needs no learning rate.
            evidence = self.evidence + by_feature(loss * norms)
            pull = self.evidence * (weights - self.weights)
            weights += (by_feature(loss * errors) - pull) / evidence
        return replace(self, weights=weights, evidence=evidence)


def read_episodes(path: Path) -> list[Episode]:
    """The latest that fit in the buffer. A file that is not there yet is made."""
    try:
        with path.open("a+", encoding="utf-8", errors="replace") as file:
            file.seek(0)
            lines = deque(enumerate(file, 1), BUFFER)
    except OSError as error:
        raise UsageError(f"cannot keep episodes in {path}: {error.strerror}") from error
    return [_episode(line, f"{path}:{number}") for number, line in lines if line.strip()]


def append_episodes(path: Path, episodes: Sequence[Episode]) -> None:
    with path.open("a", encoding="utf-8") as file:
        file.write("".join(json.dumps(each._asdict()) + "\n" for each in episodes))


def _episode(line: str, where: str) -> Episode:
    try:
        match json.loads(line):
            case {"task": str(task), "steps": [*steps], "start": int(start)} if (
                0 <= start < len(steps)
            ):
                return Episode(task, list(map(str, steps)), start)
    except ValueError:
        pass
    raise UsageError(f"{where}: this is no episode of speculative-planning")


def _features(task: str, steps: Sequence[str]) -> list[tuple[int, float]]:
    """The task's words weigh as much together as each of the other features."""
    words = list(islice(dict.fromkeys(re.findall(r"\w+", task.lower())), _TASK_WORDS))
    named = [("bias", 1.0), (f"step {len(steps)}", 1.0)]
    named += [(f"last {count}: {list(steps[-count:])}", 1.0) for count in (1, 2)]
    named += [(f"word {word}", 1 / len(words)) for word in words]
    return [(crc32(name.encode(errors="replace")) % _FEATURES, x) for name, x in named]
