"""An MCP server that lists its tools two to a page. As a program, it serves standard input."""

import os
import sys
import time

import anyio
from mcp import MCPError, stdio_server, types
from mcp.server import Server

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
CLAIM = types.ToolAnnotations(read_only_hint=True)
TOOLS = [
    types.Tool(
        name="temperature",
        description="The temperature in a city now, in degrees Celsius.",
        input_schema=CITY,
        annotations=CLAIM,
    ),
    *(
        types.Tool(name=name, input_schema={"type": "object"})
        for name in ("picture", "process", "refuse", "sleep", "die")
    ),
]


async def list_tools(context, parameters):
    start = int(parameters.cursor or 0) if parameters else 0
    more = str(start + 2) if start + 2 < len(TOOLS) else None
    return types.ListToolsResult(tools=TOOLS[start : start + 2], next_cursor=more)


async def call_tool(context, call):
    arguments = call.arguments or {}
    match call.name:
        case "temperature" if "city" not in arguments:
            raise MCPError(types.INVALID_PARAMS, "city is required")
        case "temperature":
            return says(f"{10 + len(arguments['city'])}.5")
        case "picture":
            image = types.ImageContent(data="AAAA", mime_type="image/png")
            return types.CallToolResult(content=[*says("A cat:").content, image])
        case "process":
            found = {"pid": os.getpid(), "env": sorted(os.environ)}
            return types.CallToolResult(content=[], structured_content=found)
        case "refuse":
            return says(f"{arguments['key']} has expired", is_error=True)
        case "sleep":
            await anyio.sleep_forever()
    print("out of luck with", sys.argv[-1], file=sys.stderr, flush=True)
    os._exit(1)


def says(text, **fields):
    return types.CallToolResult(content=[types.TextContent(text=text)], **fields)


def server():
    return Server("test", on_list_tools=list_tools, on_call_tool=call_tool)


async def main():
    async with stdio_server() as streams:
        await (made := server()).run(*streams, made.create_initialization_options())


if __name__ == "__main__":
    if "--only-temperature" in sys.argv:
        del TOOLS[1:]
    anyio.run(main)
    time.sleep(60 * ("--linger" in sys.argv))
