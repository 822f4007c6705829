"""Changes to the environment, or to a library, that last for one block."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager


@contextmanager
def environment_defaults(wanted: Mapping[str, str]) -> Iterator[None]:
    """Set those of the variables that the user has not."""
    added = {key: value for key, value in wanted.items() if key not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for key in added:
            os.environ.pop(key, None)


@contextmanager
def replaced(owner: object, name: str, value: object) -> Iterator[None]:
    """If the library no longer has that attribute, this raises and the block never runs."""
    original = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)
