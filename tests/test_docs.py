"""Runs the examples of the README and the manual as written, on a scripted engine."""

import re
import socket
import subprocess
import sys
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path
from textwrap import dedent
from threading import Thread

import pytest

import ptts
from ptts.cli import main
from ptts.engines.selection import load_engine
from tests.cli.conftest import cli  # noqa: F401
from tests.scripted import ScriptedEngine, says
from tests.served import GOOD, eventually, mock_server

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r".*<<'END'\n(?:.*\n)*?END|(?:.*\\\n)*.+")

# They install, train or measure.
NOT_RUN = ("make ", "pip install ", "sudo apt-get ", "python benchmarks/", "python examples/train_")
# They need a GPU or a download, so only their flags are checked.
FLAGS_ONLY = ("--model Qwen/", "--model google/", "orm:distilbert/")

# The shell works out the arguments and the input, and the command then runs in this process.
PTTS = r"""ptts() { printf '%s\0' "$@"; cat; }"""


def pages():
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]:
        text = path.read_text(encoding="utf-8")
        blocks = [
            (kind, dedent(code))
            for kind, code in BLOCK.findall(text)
            if kind in ("python", "sh", "console")
        ]
        # The engine of architecture.md is tested with the other engines.
        if path.name != "architecture.md" and any("ptts" in code for _, code in blocks):
            marks = [pytest.mark.model] if "to_tensors" in str(blocks) else []
            yield pytest.param(blocks, id=path.name, marks=marks)


class Reader:
    """Follows one page from the top, in one folder and one Python session."""

    def __init__(self, invoke, monkeypatch, stack):
        self.invoke, self.monkeypatch, self.stack = invoke, monkeypatch, stack
        self.names = {"__name__": "__main__"}
        self.port = None

    def python(self, code):
        if named := re.match(r"# (\w+)\.py\n", code):
            Path(f"{named[1]}.py").write_text(code)
            self.stack.callback(sys.modules.pop, named[1], None)
        exec(self.on_own_port(code), self.names)
        for value in self.names.values():
            for each in value if isinstance(value, list) else [value]:
                assert not isinstance(each, ptts.Result | ptts.rl.Group) or each.error is None

    def console(self, code):
        for example in re.split(r"^\$ ", code, flags=re.MULTILINE)[1:]:
            command, _, shown = example.partition("\n")
            assert self.run(command).output == shown

    def sh(self, code):
        for command in COMMAND.findall(code):
            if not command.startswith(("#", *NOT_RUN)):
                self.run(command)

    def run(self, command):
        assert command.startswith(("ptts ", "echo ", "cat ")), "add it to NOT_RUN, or allow it here"
        shell = ["bash", "-ec", f"{PTTS}\n{self.on_own_port(command)}"]
        *arguments, piped = subprocess.check_output(shell, input="", text=True).split("\0")
        if not arguments:
            return None
        if any(part in command for part in FLAGS_ONLY):
            arguments.append("--help")
        elif arguments[0] == "serve":
            return self.serve(arguments)
        elif arguments[1:2] == ["recording.jsonl.gz"] and not Path(arguments[1]).exists():
            self.run("ptts record examples/problems.jsonl --limit 3 -n 16 -o recording.jsonl.gz")
        result = self.invoke(*arguments, input=piped)
        assert result.exit_code == 0, f"{command}\n{result.output}"
        return result

    def on_own_port(self, code):
        """Port 8000 may be someone else's: a page gets a free one, or a mock server's."""
        if "--port 8000" in code:
            with socket.create_server(("127.0.0.1", 0)) as free:
                self.port = free.getsockname()[1]
        elif ":8000" in code and self.port is None:
            self.port = self.stack.enter_context(mock_server(lambda _: GOOD)).server_port
        return re.sub(r"(--port |:)8000\b", rf"\g<1>{self.port}", code)

    def serve(self, arguments):
        servers, module = [], import_module("ptts.serve.server")
        make = module.Server
        self.monkeypatch.setattr(module, "Server", lambda s: servers.append(make(s)) or servers[0])
        thread = Thread(target=main, args=[arguments], kwargs={"standalone_mode": False})
        thread.start()
        eventually(lambda: servers)
        self.stack.callback(thread.join)
        self.stack.callback(setattr, servers[0], "should_exit", True)


@pytest.mark.parametrize("blocks", list(pages()))
def test_the_examples_run(blocks, cli, monkeypatch):  # noqa: F811
    def load(spec):
        if spec.base_url:
            return load_engine(spec)
        return ScriptedEngine(
            lambda ask: says(12 + (ask.index == 3), 6), probe=lambda ask: 12 + (ask.index == 3)
        )

    import_module("ptts.rl")
    monkeypatch.setattr("ptts.solver.models.load_engine", load)
    monkeypatch.setattr("ptts.eval.tuning._REPLAYS", 10)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    Path("examples").symlink_to(ROOT / "examples")
    with ExitStack() as stack:
        reader = Reader(cli, monkeypatch, stack)
        for kind, code in blocks:
            getattr(reader, kind)(code)
