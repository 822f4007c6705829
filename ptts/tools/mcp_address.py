"""Where an MCP server is, and what of that may be shown: a program's name, or a URL's origin."""

import os
import re
import shlex
import shutil
import sys
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from tempfile import TemporaryFile
from typing import Any

import httpx2
from mcp import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from ptts.core.errors import UsageError
from ptts.engines.server.endpoint import Endpoint
from ptts.files.secrets import origins_only
from ptts.tools.settings import MCP, ToolSettings

# Linux then kills the server if we are killed, even one that ignores the end of its input.
_DIES_WITH_PARENT = """\
import ctypes, os, signal, sys
ctypes.CDLL(None).prctl(1, signal.SIGKILL)
signal.signal(signal.SIGPIPE, signal.SIG_DFL)
os.execv(sys.argv[1], sys.argv[1:])"""
_TAIL_BYTES = 4096


class Command:
    def __init__(self, text: str, settings: ToolSettings) -> None:
        if settings.api_key_env:
            raise UsageError("api_key_env is for a server's URL: a command takes env")
        try:
            program, *arguments = shlex.split(text)
        except ValueError:
            raise UsageError("mcp: needs a URL, or a command whose quotes are closed") from None
        if "=" in program:
            raise UsageError("no shell runs an MCP command: name its variables in the option env")
        self.shown = (
            os.path.basename(program) if re.fullmatch(r"[\w./~+-]+", program) else "command"
        )
        if not (path := shutil.which(program)):
            raise UsageError(f"cannot start the MCP server {self.shown}: there is no such program")
        if not all(name in os.environ for name in settings.env):  # unsaid, as it may be the value
            raise UsageError("a variable that the option env names is not set")
        self._env = {name: os.environ[name] for name in settings.env}
        launcher = [sys.executable, "-ISc", _DIES_WITH_PARENT] * (sys.platform == "linux")
        self._command = [*launcher, path, *arguments]
        values = [each for each in [*arguments, *self._env.values()] if not os.path.exists(each)]
        pieces = {piece for each in values for piece in re.split(r"[\s=:@/?&,\"']", each)}
        secrets = [each for each in {*values, *pieces} if len(each) > 3 and each[0] != "-"]
        self._secrets = "|".join(map(re.escape, sorted(secrets, key=len, reverse=True)))
        self._errors = TemporaryFile("w+")  # noqa: SIM115

    def transport(self) -> AbstractAsyncContextManager[Any]:
        program, *arguments = self._command
        parameters = StdioServerParameters(command=program, args=arguments, env=self._env)
        return stdio_client(parameters, errlog=self._errors)

    def hidden(self, text: str) -> str:
        """Less whatever it echoes of the arguments and variables, any of which may be a key."""
        return re.sub(self._secrets or "(?!)", "[hidden]", origins_only(text))

    def last_words(self) -> str:
        size = os.fstat(file := self._errors.fileno()).st_size
        tail = os.pread(file, _TAIL_BYTES, max(size - _TAIL_BYTES, 0)).decode(errors="replace")
        lines = tail.strip().splitlines()[size > _TAIL_BYTES :]  # a cut line may hold half a key
        return f"; it printed: {lines[-1]}" if lines else ""

    def close(self) -> None:
        self._errors.close()


class Url:
    def __init__(self, text: str, settings: ToolSettings) -> None:
        if settings.env:
            raise UsageError("env is for a server's command: a URL takes api_key_env")
        if settings.api_key_env and not os.environ.get(settings.api_key_env):
            raise UsageError("the variable that api_key_env names is not set")
        try:
            self._endpoint = Endpoint(text, settings.api_key_env or "")
        except UsageError as error:
            raise UsageError(
                re.sub("^the base URL.*", "the MCP URL is not valid", str(error))
            ) from None
        self._url, self.shown = text, self._endpoint.origin

    @asynccontextmanager
    async def transport(self) -> AsyncIterator[Any]:
        authorization = self._endpoint.authorization
        http = httpx2.AsyncClient(
            headers={"Authorization": authorization} if authorization else None,
            timeout=httpx2.Timeout(30, read=None, pool=None),  # each call has its own limit
            trust_env=self._endpoint.allows_proxy,
        )
        streams = streamable_http_client(
            self._url, http_client=http, keep_open_on_network_error=True
        )
        async with http, streams as opened:
            yield opened

    def hidden(self, text: str) -> str:
        return self._endpoint.hidden(origins_only(text))

    def last_words(self) -> str:
        return ""

    def close(self) -> None:
        pass


def address_of(settings: ToolSettings) -> Command | Url:
    text = settings.source.removeprefix(MCP).strip()
    return (Url if re.match("https?:", text, re.IGNORECASE) else Command)(text, settings)
