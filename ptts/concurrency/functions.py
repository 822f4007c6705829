"""Calling a user's function, be it plain or async."""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from inspect import isawaitable, iscoroutinefunction
from typing import Any


async def call_all(function: Callable[..., Any], calls: Iterable[Sequence[Any]]) -> list[Any]:
    """Its value for each set of arguments. A plain one runs off the event loop.

    NumPy's and torch's scalars and vectors come back as Python's.
    """
    if iscoroutinefunction(function):
        values = [function(*arguments) for arguments in calls]
    else:
        values = await asyncio.to_thread(lambda: [function(*arguments) for arguments in calls])
    if values and all(map(isawaitable, values)):  # as from an object whose `__call__` is async
        values = await asyncio.gather(*values)
    return [value.tolist() if hasattr(value, "tolist") else value for value in values]
