"""Makes a cell's random numbers follow from its seed, and tells whether it drew any."""

import os
import random
from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np
import sympy.core.random


class Randomness:
    """The global generators start each cell from its seed, until a cell seeds them itself."""

    def __init__(self) -> None:
        self._entropy = random.Random(0)
        self._asked = False
        seed_global = random.seed
        self._generators = [
            _Global(random, random.getstate),
            _Global(np.random, _numpy_state),
            _Global(sympy.core.random, sympy.core.random.rng.getstate),
        ]
        self._left = random.getstate()
        # SystemRandom, secrets, uuid and NumPy's default_rng all come to one of these two.
        os.urandom = random._urandom = self._bytes  # type: ignore[attr-defined]  # noqa: SLF001
        seed = random.Random.seed

        def from_entropy(generator: random.Random, a: Any = None, version: int = 2) -> None:
            seed(generator, self._bytes(16) if a is None else a, version)

        random.Random.seed = from_entropy  # type: ignore[method-assign, assignment]
        # What a cell's own children draw cannot be seen from here, so a fork counts as a draw.
        os.register_at_fork(
            before=lambda: self._bytes(16), after_in_child=lambda: seed_global(self._bytes(16))
        )

    def start(self, seed: str) -> None:
        random.setstate(self._left)  # which the fork has seeded anew
        self._entropy.seed(seed)
        self._asked = False
        for generator in self._generators:
            generator.start(self._entropy.getrandbits(32))

    def drew(self) -> bool:
        """Whether another seed could have given this cell another result."""
        self._left = random.getstate()
        return self._asked or any(generator.drew() for generator in self._generators)

    def _bytes(self, size: int, /) -> bytes:
        self._asked = True
        return self._entropy.randbytes(size)


class _Global:
    """A module's own generator."""

    def __init__(self, module: Any, state: Callable[[], object]) -> None:
        self._seed, self._state = module.seed, state
        self._seeded_by_cell = self._drew_before_that = False
        self._first: object = None

        @wraps(self._seed)
        def seed(*arguments: Any, **keywords: Any) -> None:
            self._drew_before_that, self._seeded_by_cell = self.drew(), True
            if all(value is None for value in (*arguments, *keywords.values())):
                self._seeded_by_cell, arguments, keywords = (
                    False,
                    (int.from_bytes(os.urandom(4)),),
                    {},
                )
            self._seed(*arguments, **keywords)

        module.seed = seed

    def start(self, seed: int) -> None:
        self._drew_before_that = False
        if not self._seeded_by_cell:
            self._seed(seed)
            self._first = self._state()

    def drew(self) -> bool:
        return self._drew_before_that if self._seeded_by_cell else self._state() != self._first


def _numpy_state() -> object:
    state: Any = np.random.get_state()
    return state[1].tobytes(), state[2:]
