"""Errors in OpenAI's form. Why the server failed is for its log, never for a client."""

import logging
import re
from typing import Any

from ptts.core.errors import PromptTooLongError, UsageError, describe

log = logging.getLogger("ptts")

_FAILED = "the model failed, and the server's log says why"
# How the errors of the engines begin.
_CAUSE = re.compile(r"(the server at |the \S+ engine failed).*", re.DOTALL)
_TYPES = {401: "authentication_error", 429: "rate_limit_error"}


class ApiError(Exception):
    def __init__(
        self, status: int, message: str, code: str | None = None, param: str | None = None
    ) -> None:
        super().__init__(message)
        self.status, self.code, self.param = status, code, param

    @classmethod
    def of(cls, error: BaseException) -> "ApiError":
        if isinstance(error, ApiError):
            return error
        if isinstance(error, PromptTooLongError):
            return cls(400, describe(error), "context_length_exceeded", "messages")
        if isinstance(error, UsageError):
            return cls(400, describe(error))
        log.warning("A request failed: %r", describe(error))
        return cls(500, "the request failed, and the server's log says why")

    def body(self) -> dict[str, Any]:
        usual = "invalid_request_error" if self.status < 500 else "server_error"
        kind = _TYPES.get(self.status, usual)
        return {
            "error": {"message": str(self), "type": kind, "param": self.param, "code": self.code}
        }


def without_cause(note: str) -> str:
    """A strategy that outlives an engine's error may quote it in a note."""
    if (public := _CAUSE.sub(_FAILED, note)) != note:
        log.warning("A request went on after a failure: %r", note)
    return public
