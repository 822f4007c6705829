import asyncio
import json
import logging
import os
import shlex
import socket
import subprocess
import sys
import threading
import time
import traceback
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest
import uvicorn

import ptts
from ptts.files.secrets import without_secrets
from ptts.tools import open_tools
from tests import mcp_server
from tests.cli.conftest import cli  # noqa: F401
from tests.scripted_tools import boxed, playing, turn
from tests.scripted_tools import call as written

pytestmark = pytest.mark.slow

KEY = "sk-4f9a1c77e2"
COMMAND = "mcp:" + shlex.join([sys.executable, mcp_server.__file__])


@contextmanager
def opened(value):
    tools = open_tools([value])
    try:
        yield {tool.spec.name: tool for tool in tools}
    finally:
        for tool in tools:
            tool.close()


def call(tool, **arguments):
    result, _ = asyncio.run(tool.run(arguments, None, 0))
    return result.text, result.ok


def shown(raised):
    return "".join(traceback.format_exception(raised.value))


@pytest.fixture(scope="module")
def url():
    """Of a server on a thread, which wants the key in its query or as a bearer token."""
    app = mcp_server.server().streamable_http_app()

    async def guarded(scope, receive, send):
        if scope["type"] != "http" or KEY in str([scope["query_string"], scope["headers"]]):
            return await app(scope, receive, send)
        await send({"type": "http.response.start", "status": 401})
        return await send({"type": "http.response.body"})

    with socket.create_server(("127.0.0.1", 0)) as listening:
        server = uvicorn.Server(uvicorn.Config(guarded, log_config=None, access_log=False))
        (thread := threading.Thread(target=server.run, args=[[listening]])).start()
        yield f"mcp:http://127.0.0.1:{listening.getsockname()[1]}/mcp"
        server.should_exit = True
        thread.join()


def test_tools_at_a_url(url, caplog):
    caplog.set_level(logging.INFO)
    with opened(f"{url}?key={KEY},read_only=picture+process,timeout=1") as tools:
        assert [*tools] == [tool.name for tool in mcp_server.TOOLS]
        assert [name for name in tools if tools[name].spec.read_only] == ["picture", "process"]
        assert tools["temperature"].spec.parameters == mcp_server.CITY
        assert call(tools["sleep"]) == ("Error: timed out after 1 s", False)
        for unsendable in "\ud83d", json.loads("[" * 300 + "]" * 300):
            assert "not valid Unicode" in call(tools["temperature"], city=unsendable)[0]
        assert call(tools["temperature"], city="Oslo") == ("14.5", True)
        assert call(tools["temperature"]) == ("Error: city is required", False)
        assert call(tools["picture"]) == ("A cat:\n[image/png left out]", True)
        assert call(tools["refuse"], key=KEY) == ("[hidden] has expired", False)
    logged = str([each.message for each in caplog.records if not each.name.startswith("uvicorn")])
    assert ("HTTP Request" in logged, KEY in logged) == (True, False)


def test_a_bearer_token_and_a_refusal(url, monkeypatch):
    monkeypatch.setenv("SERVER_KEY", KEY)
    with opened(ptts.tool(url, api_key_env="SERVER_KEY")) as tools:
        assert call(tools["temperature"], city="Oslo") == ("14.5", True)
    with pytest.raises(
        ptts.PttsError, match=r"connect to the MCP server http://127\S+\d: "
    ) as raised:
        open_tools([url + "?key=" + KEY[::-1]])
    assert KEY[::-1] not in shown(raised)
    with pytest.raises(ptts.PttsError, match="Did you mean 'picture'"):
        open_tools([f"{url}?key={KEY},read_only=pictures"])
    assert "ptts-mcp" not in [thread.name for thread in threading.enumerate()]


@pytest.mark.parametrize(
    "command",
    [
        "solve -o out.jsonl --keep-traces",
        "record -o out.jsonl --probe-every 0",
        "eval -o out --strategy vote",
    ],
)
def test_no_command_shows_or_stores_a_servers_key(url, cli, monkeypatch, command):  # noqa: F811
    script = [*turn(written("temperature", city="Oslo")), *boxed(1)]
    monkeypatch.setattr("ptts.solver.models.load_engine", lambda spec: playing(script))
    tool = f"{url}?key={KEY},read_only"
    done = cli(*command.split(), "p.jsonl", "-n", 2, "--tool", tool, "-v")
    stored = b"".join(path.read_bytes() for path in Path().rglob("*") if path.is_file())
    assert (done.exit_code, b"14.5" in stored) == (0, True)
    assert KEY not in done.output + stored.decode(errors="replace")


def test_a_command_gets_only_named_variables_and_its_death_is_an_error(monkeypatch):
    monkeypatch.setenv("GIVEN", "1")
    monkeypatch.setenv("WITHHELD", "1")
    with opened(f"{COMMAND} --key={KEY},env=GIVEN") as tools:
        seen = json.loads(call(tools["process"])[0])
        assert {"GIVEN", "WITHHELD"} & set(seen["env"]) == {"GIVEN"}
        for name in "die", "process":
            with pytest.raises(
                ptts.PttsError, match=r"failed.*luck with --key=\[hidden\]"
            ) as raised:
                call(tools[name])
            assert KEY not in shown(raised)


def test_closing_ends_the_server():
    with opened(COMMAND) as tools:
        pid = json.loads(call(tools["process"])[0])["pid"]
    assert not psutil.pid_exists(pid)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can promise it")
def test_a_server_does_not_outlive_a_killed_run():
    program = f"from ptts.tools import *; open_tools([{COMMAND + ' --linger'!r}]); input('up\\n')"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program], **pipes) as run:
        assert run.stdout.readline() == b"up\n"
        [server] = psutil.Process(run.pid).children()
        run.kill()
    command_line, deadline = Path(f"/proc/{server.pid}/cmdline"), time.monotonic() + 20
    while command_line.exists() and command_line.read_bytes():  # empty once it has died
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("mcp:", "needs a URL, or a command"),
        (f"mcp:server '{KEY}", "quotes"),
        (f"mcp:no-such-server --key {KEY}", "no-such-server: there is no such program"),
        (f"mcp:KEY={KEY} server", "option env"),
        (f"mcp:http:/{KEY}", "not valid"),
        (f"{COMMAND},env={KEY}", "not set"),
        (f"{COMMAND},readonly", "Did you mean 'read_only'"),
        (f"mcp:{shlex.quote(sys.executable)} -m {KEY}", r"No module named \[hidden\]"),
        (f"https://127.0.0.1/{KEY}", '"mcp:" and a command or URL'),
    ],
)
def test_a_bad_server_is_explained_without_its_key(value, message):
    children = psutil.Process(os.getpid()).children()
    with pytest.raises(ptts.PttsError, match=message) as raised:
        open_tools([value])
    assert KEY not in shown(raised)
    assert psutil.Process(os.getpid()).children() == children


@pytest.mark.parametrize(
    ("value", "kept"),
    [
        (f"mcp:/usr/bin/npx server --key {KEY}", "mcp:npx"),
        (f"mcp:https://me:{KEY}@127.0.0.1:9/{KEY}?k={KEY},read_only", "mcp:https://127.0.0.1:9"),
        (f"mcp:KEY={KEY} server", "mcp:"),
    ],
)
def test_stored_settings_name_a_server_and_no_more(value, kept):
    [stored] = without_secrets([value])
    assert stored.partition(" [hidden ")[0] == kept
    assert without_secrets(stored) == stored != without_secrets(value + "2")
