import io
import json
import subprocess
import sys
from pathlib import Path

import pytest

from ptts.cli.output import printed_results
from ptts.core.result import Result


def lines(text):
    return [json.loads(line) for line in text.splitlines()]


def test_results_go_to_stdout_and_the_summary_to_stderr(cli):
    run = cli("solve", "p.jsonl", "--strategy", "vote", "-n", 2)
    assert run.exit_code == 0
    verdicts = [(line["id"], line["answer"], line["correct"]) for line in lines(run.stdout)]
    assert verdicts == [("0", "1", True), ("1", "2", False), ("2", "4", None)]
    assert "50.0% (1 of 2), 95% interval 9.5% to 90.5%" in run.stderr
    assert "30 generated" in run.stderr
    assert "6 started, 0 cancelled" in run.stderr


def test_an_output_file_is_never_replaced_unasked(cli):
    Path("out.jsonl").write_text("precious\n")
    assert cli("solve", "p.jsonl", "-o", "out.jsonl").exit_code == 2
    assert (Path("out.jsonl").read_text(), cli.loads) == ("precious\n", [])
    run = cli("solve", "p.jsonl", "-o", "out.jsonl", "--overwrite", "--limit", 2)
    assert (run.stdout, len(lines(Path("out.jsonl").read_text()))) == ("", 2)


def test_model_flags_reach_the_engine(cli):
    flags = ["--engine-arg", "tensor-parallel-size=2", "--template-arg", "enable_thinking=false"]
    cli("solve", "p.jsonl", "--model", "m", "--system-prompt", "S", "--instruction", "", *flags)
    [spec] = cli.loads
    assert (spec.model, spec.system_prompt, spec.instruction) == ("m", "S", "")
    assert spec.engine_args == {"tensor_parallel_size": 2}
    assert spec.template_args == {"enable_thinking": False}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["p.jsonl", "--strategy", "deeprune"], "Did you mean 'deepprune'?"),
        (["p.jsonl", "--strategy", "deepprune", "--set", "dept=3"], "Did you mean 'depth'?"),
        (["p.jsonl", "--engine", "vlm"], "Did you mean 'vllm'?"),
        (["p.jsonl", "--stratgy", "vote"], "--strategy"),
        (["p.jsonl", "--set", "n"], "expected KEY=VALUE"),
        (["p.jsonl", "--top-p", "2"], "top_p must be at most 1"),
        (["p.jsonl", "-o", "nowhere/out.jsonl"], "does not exist"),
        (["absent.jsonl"], "absent.jsonl: No such file"),
    ],
)
def test_bad_usage_is_refused_before_a_model_loads(cli, arguments, message):
    run = cli("solve", *arguments)
    assert (run.exit_code, cli.loads, run.stdout) == (2, [], "")
    assert message in run.stderr


def test_a_failed_problem_gets_one_line_and_exit_1_and_the_rest_go_on(cli):
    with open("p.jsonl", "a") as file:
        print(json.dumps({"id": "long", "problem": "word " * 500}), file=file)
    run = cli("solve", "p.jsonl")
    assert (run.exit_code, len(lines(run.stdout))) == (1, 4)
    assert "Problem long: the prompt has" in run.stderr


def test_the_table_shows_markup_and_escape_codes_as_text():
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    with printed_results(terminal := Terminal()) as write:
        write(0, Result(id="[/b]", answer="\x1b[2J", stop_reason="finished"))
    assert "[/b]" in terminal.getvalue()
    assert "\\x1b[2J" in terminal.getvalue()
    assert "\x1b[2J" not in terminal.getvalue()


def test_list_follows_its_contract(cli):
    listing = json.loads(cli("list", "--json").stdout)
    names = {kind: {entry["name"] for entry in entries} for kind, entries in listing.items()}
    assert names["strategies"] >= {"single", "vote", "deepprune"}
    assert names["verifiers"] >= {"probe", "embedding"}
    assert "majority" in names["aggregators"]
    assert names["tools"] == {"tools", "draft", "patterns"}
    assert "max_calls" in [option["name"] for option in listing["tools"][0]["options"]]
    assert "traces to start [default: 16]" in cli("list").stdout


@pytest.mark.parametrize("command", [["--help"], ["solve", "--help"], ["list"]])
@pytest.mark.slow
def test_help_and_list_import_no_model_library(command):
    python = [sys.executable, "-X", "importtime", "-m", "ptts"]
    log = subprocess.run([*python, *command], capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "click" in imported
    assert not imported & {"torch", "transformers", "vllm", "sympy", "scipy"}
