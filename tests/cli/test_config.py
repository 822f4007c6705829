import json
from pathlib import Path

import click
import pytest

from ptts.cli import main


def parsed(command, toml, *flags):
    Path("c.toml").write_text(toml)
    arguments = [*flags, "--config", "c.toml"]
    return main.commands[command].make_context(command, arguments).params


def test_a_file_gives_what_the_flags_give(cli):
    toml = """
        problems = "p.jsonl"
        n = 4
        top_p = 0.9
        open-ended = true
        keep-fields = true
        thinking-markers = ["<a>", "</a>"]
        answer-field = "gold"
        repeats = 3
        engine-arg = { enforce_eager = true, hf_overrides = { a = 1 } }
        role = { judge = ["a", "b"] }
        [solve]
        n = 8
        set.care = 2
        set.judge.threshold = 0.5
    """
    flags = """p.jsonl -n 8 --top-p 0.9 --open-ended --thinking-markers <a> </a> --answer-field gold
        --engine-arg enforce_eager=true --engine-arg hf_overrides={"a":1} --role judge=a
        --role judge=b --set care=2 --set judge.threshold=0.5 --keep-fields"""
    assert parsed("solve", toml) == parsed("solve", "", *flags.split())
    assert parsed("solve", toml, "-n", "2")["n"] == 2
    assert parsed("solve", "keep-fields = false", "p.jsonl")["fields"] == {}


def test_a_run_takes_its_flags_from_the_file(cli):
    Path("c.toml").write_text('\ufeffstrategy = "vote"\nn = 3\nlimit = 1\n', encoding="utf-8")
    ended = cli("solve", "p.jsonl", "--config", "c.toml")
    assert json.loads(ended.stdout)["usage"]["traces_started"] == 3


@pytest.mark.parametrize("command", main.commands)
def test_every_flag_of_every_command_has_a_key(cli, command):
    for param in main.commands[command].params:
        if param.name != "config":
            value = "true" if isinstance(param, click.Option) and param.is_flag else "1"
            Path("c.toml").write_text(f"[{command}]\n{param.opts[-1].lstrip('-')} = {value}")
            ctx = click.Context(main.commands[command])
            ctx.command.params[-1].callback(ctx, None, Path("c.toml"))
            assert ctx.default_map.keys() == {param.name}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"stratgy = 'vote'", "c.toml: unknown key 'stratgy'. Did you mean 'strategy'?"),
        (b"[slove]\nn = 1", "Did you mean 'solve'?"),
        (b"[solve]\nrepeats = 1", "c.toml: unknown key of [solve] 'repeats'"),
        (b"n = 1\nstrategy = vote", "c.toml: not valid TOML: Invalid value (at line 2"),
        ("n = 1".encode("utf-16"), "c.toml: TOML must be saved as UTF-8"),
        (b"n = 4.5", "'4.5' is not a valid integer"),
        (b"n = [4, 8]", "c.toml: n takes one value"),
        (b"model = {a = 1}", "c.toml: model takes one value"),
        (b"overwrite = 'no'", "c.toml: overwrite must be true or false"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(cli, content, cause):
    Path("c.toml").write_bytes(content)
    ended = cli("solve", "p.jsonl", "--config", "c.toml")
    assert (ended.exit_code, cli.loads) == (2, [])
    assert cause in ended.stderr
