"""The tools of an MCP server, through the official SDK. A server's annotations are ignored: they
are its own claims, and only the user can vouch that a tool is read-only."""

import asyncio
import atexit
import json
import logging
from collections.abc import Mapping
from concurrent.futures import Future
from typing import Any

import anyio
from mcp import Client, MCPError, types
from pydantic_core import to_json

from ptts.concurrency.loop import LoopThread
from ptts.core.errors import PttsError, UsageError, describe
from ptts.core.tools import State, Tool, ToolResult, ToolSpec
from ptts.tools.mcp_address import address_of
from ptts.tools.settings import ToolSettings

_START_SECONDS = 120.0  # `npx` and `uvx` may download the server first
_LOGGERS = "httpx2", "client", "mcp.client.stdio", "mcp.client.streamable_http"


def tools_of_server(settings: ToolSettings, timeout: float) -> list[Tool]:
    server = _Server(settings, timeout)
    try:
        return [_ServerTool(server, listed) for listed in server.listed()]
    except BaseException:
        server.close()
        raise


class _ServerTool(Tool):
    def __init__(self, server: "_Server", listed: types.Tool) -> None:
        self._server = server
        schema = {"properties": {}, **listed.input_schema}
        self.spec = ToolSpec(listed.name, listed.description or "", schema)

    async def run(
        self, arguments: Mapping[str, Any], state: State, seed: int
    ) -> tuple[ToolResult, State]:
        return await self._server.call(self.spec.name, arguments), state

    def close(self) -> None:
        self._server.close()


class _Server:
    """One connection, on a thread of its own. A single task opens and closes it, as anyio needs."""

    def __init__(self, settings: ToolSettings, timeout: float) -> None:
        self._address, self._timeout = address_of(settings), timeout
        self._client: Client | None = None
        self._listed: Future[list[types.Tool]] = Future()
        for name in _LOGGERS:
            logging.getLogger(name).addFilter(self)
        self._thread = LoopThread("ptts-mcp")
        self._scope = self._thread.call(_new_scope())
        self._held = asyncio.run_coroutine_threadsafe(self._hold(), self._thread.loop)
        atexit.register(self.close)

    def listed(self) -> list[types.Tool]:
        name = f"the MCP server {self._address.shown}"
        try:
            listed = self._listed.result(_START_SECONDS)
        except TimeoutError:
            raise UsageError(f"{name} did not answer within {_START_SECONDS:g} s") from None
        except Exception as error:
            raise UsageError(f"cannot connect to {name}: {self._reason(error)}") from None
        if not listed:
            raise UsageError(f"{name} has no tools")
        return listed

    async def call(self, name: str, arguments: Mapping[str, Any]) -> ToolResult:
        try:
            to_json(dict(arguments))  # half a surrogate pair would end the connection for all
        except ValueError:
            return ToolResult("Error: the arguments are not valid Unicode, or too deep.", ok=False)
        try:
            result = await self._thread.acall(self._call(name, dict(arguments)))
        except TimeoutError:
            return ToolResult(f"Error: timed out after {self._timeout:g} s", ok=False)
        except Exception as error:
            if isinstance(error, MCPError) and error.code == types.INVALID_PARAMS:
                return ToolResult(f"Error: {self._address.hidden(error.message)}", ok=False)
            reason = self._reason(error)
            raise PttsError(f"the MCP server {self._address.shown} failed: {reason}") from None
        text = _text_of(result)
        return ToolResult(
            self._address.hidden(text) if result.is_error else text, not result.is_error
        )

    def close(self) -> None:
        """Ends the server's process, and those that it started."""
        if self._thread.loop.is_closed():
            return
        atexit.unregister(self.close)
        self._thread.loop.call_soon_threadsafe(self._scope.cancel)
        self._held.result()
        self._thread.cancel_all()
        self._thread.close()
        self._address.close()
        for name in _LOGGERS:
            logging.getLogger(name).removeFilter(self)

    def filter(self, record: logging.LogRecord) -> bool:
        """For the SDK's loggers, which give whole URLs and whatever the server has printed."""
        if record.threadName == "ptts-mcp":
            record.msg, record.args = self._address.hidden(record.getMessage()), None
            record.exc_info = None
        return True

    async def _hold(self) -> None:
        try:
            with self._scope:  # unlike a task's cancellation, this lets the SDK end the process
                async with Client(self._address.transport(), validate_tool_results=False) as client:
                    self._client = client
                    self._listed.set_result(await _all_tools(client))
                    await anyio.sleep_forever()
        except Exception as error:
            if not self._listed.done():
                self._listed.set_exception(error)
        finally:
            self._client = None

    async def _call(self, name: str, arguments: dict[str, Any]) -> types.CallToolResult:
        if self._client is None:
            raise PttsError("the connection is closed")
        with anyio.fail_after(self._timeout):
            return await self._client.call_tool(name, arguments)

    def _reason(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        said = error.message if isinstance(error, MCPError) else describe(error)
        return self._address.hidden(said + self._address.last_words())


async def _new_scope() -> anyio.CancelScope:
    return anyio.CancelScope()


async def _all_tools(client: Client) -> list[types.Tool]:
    tools: list[types.Tool] = []
    cursors: list[str | None] = [None]
    while True:
        page = await client.list_tools(cursor=cursors[-1])
        tools += page.tools
        if page.next_cursor is None:
            return tools
        if page.next_cursor in cursors:
            raise PttsError("its list of tools never ends")
        cursors.append(page.next_cursor)


def _text_of(result: types.CallToolResult) -> str:
    """The model reads only text, and is told what was left out."""
    texts = []
    for block in result.content:
        content = getattr(block, "resource", block)
        if isinstance(text := getattr(content, "text", None), str):
            texts.append(text)
        elif block.type == "resource_link":
            texts.append(f"[link: {block.uri}]")
        else:
            texts.append(f"[{getattr(content, 'mime_type', None) or block.type} left out]")
    if not texts and result.structured_content is not None:
        return json.dumps(result.structured_content, ensure_ascii=False)
    return "\n".join(texts)
