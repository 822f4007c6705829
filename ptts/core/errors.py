"""Errors whose message is meant for the user, and so is shown without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class PttsError(Exception):
    """Something went wrong that one line can explain."""


class UsageError(PttsError, ValueError):
    """An option, a name or an input is wrong."""


class PromptTooLongError(UsageError):
    """A prompt leaves no room in the model's context."""


class ModelError(PttsError):
    """A model or its engine could not be loaded, or failed while it ran."""


class RequestLostError(ModelError):
    """A server has not seen one request through. The problem's other traces can still vote."""

    def __init__(self, message: str, restarts: int = 0) -> None:
        super().__init__(message)
        self.restarts = restarts
        """How often a trace that ends so may be sampled afresh."""


class UnavailableError(RequestLostError):
    """A server cannot be reached, is too busy, or wants another key."""


class EngineLostError(ModelError):
    """An engine has gone for good. Its problems are run again if there is another."""


class UndecidedError(PttsError):
    """A grader gave up on a comparison, which is not the same as a verdict of "different"."""


def unknown(kind: str, name: str, known: Iterable[str]) -> UsageError:
    """The error for a mistyped name, with the nearest right one."""
    choices = list(known)
    message = f"unknown {kind} {name!r}."
    if nearest := get_close_matches(name.lower(), choices, n=1):
        message += f" Did you mean {nearest[0]!r}?"
    return UsageError(f"{message} Choices: {', '.join(choices) or 'none'}.")


def install_hint(extra: str) -> str:
    return f'in the ptts folder, run pip install ".[{extra}]"'


def describe(error: BaseException) -> str:
    """One line for any exception; those that are not ours keep their type's name."""
    message = " ".join(str(error).split())
    if isinstance(error, PttsError):
        return message
    return f"{type(error).__name__}: {message}" if message else type(error).__name__
