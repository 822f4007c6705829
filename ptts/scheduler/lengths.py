"""How long a model's traces have been of late, and so how much cache to keep for the next."""

from ptts.core.engine import Capacity

_FORGETTING = 0.05
_FIRST_SHARE = 0.8


class Lengths:
    def __init__(self, length_scale: int, capacity: Capacity) -> None:
        self._length_scale, self._capacity = length_scale, capacity
        self._mean: float | None = None

    def typical(self, max_tokens: int, n: int) -> float:
        if self._mean:
            return self._mean
        guess = min(self._length_scale, max_tokens) / 2
        if not self._capacity.preempts:
            return guess
        # On a guess alone, a small cache would decode a problem's short traces one by one.
        return min(guess, max(_FIRST_SHARE * self._capacity.kv_tokens / n, guess / 8))

    def observe(self, length: int, max_tokens: int, n: int) -> None:
        """The first to end are the shortest, so even they move the estimate only a little."""
        mean = self.typical(max_tokens, n)
        self._mean = mean + _FORGETTING * (length - mean)
