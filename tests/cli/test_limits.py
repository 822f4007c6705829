"""What no command may do: take all memory, share an output, or write over an input."""

from pathlib import Path

import pytest

import ptts
from ptts.files.outputs import claimed, refuse_inputs
from tests.cli.test_shards import write
from tests.scripted import ScriptedEngine

HUGE = 10**9
WRITERS = {
    "solve": ["solve", "in", "--strategy", "single"],
    "record": ["record", "in", "-n", 1],
    "grade": ["grade", "in"],
    "import": ["import", "in"],
    "export": ["export", "in", "--format", "sft"],
    "merge": ["merge", "in", "other"],
}


@pytest.fixture(params=WRITERS)
def command(cli, request):
    samples = [{"tokens": 2, "text": "1"}]
    write("in", [{"problem": "1", "answer": 1, "response": "1", "tokens": 2, "samples": samples}])
    if request.param == "merge":
        for name, shard in {"in": "1/2", "other": "2/2"}.items():
            cli("solve", "p.jsonl", "-n", 1, "--shard", shard, "-o", name, "--overwrite")
    return WRITERS[request.param]


@pytest.mark.parametrize(
    "arguments",
    [
        ["solve", "p.jsonl", "-n", HUGE],
        ["solve", "p.jsonl", "--set", f"n={HUGE}"],
        ["solve", "p.jsonl", "--strategy", "parallel-r1", "--set", f"paths={HUGE}"],
        ["solve", "p.jsonl", "--replicas", HUGE],
        ["record", "p.jsonl", "-n", HUGE, "-o", "out"],
        ["eval", "p.jsonl", "-n", f"2,{HUGE}", "-o", "out"],
        ["eval", "p.jsonl", "--repeats", HUGE * HUGE, "-o", "out"],
        ["tune", "p.jsonl", "--repeats", HUGE * HUGE],
    ],
    ids=lambda arguments: " ".join(map(str, arguments)),
)
def test_a_huge_count_is_refused_before_a_model_loads(cli, arguments):
    ended = cli(*arguments)
    assert (ended.exit_code, cli.loads) == (2, [])
    assert "at most" in ended.stderr or "is not in the range" in ended.stderr


def test_a_solver_refuses_them_too():
    with ptts.Solver(engine=ScriptedEngine([])) as solver:
        for call, asked in [
            (solver.solve, {"n": HUGE}),
            (solver.rollouts, {"oversample": HUGE}),
            (solver.rollout_stream, {"n": HUGE}),
        ]:
            with pytest.raises(ValueError, match="at most 65,536"):
                call([{"problem": "Q", "answer": 1}], **asked)


def test_an_output_in_use_is_refused(cli, command):
    Path("out").write_text("another's")
    with claimed(Path("out")):
        ended = cli(*command, "-o", "out", "--overwrite")
    assert (ended.exit_code, Path("out").read_text()) == (2, "another's")
    assert "out is being written by another run" in ended.stderr


def test_an_input_is_never_the_output(cli, command):
    before = Path("in").read_text()
    Path("link").symlink_to("in")
    ended = cli(*command, "-o", "link", "--overwrite")
    assert (ended.exit_code, Path("in").read_text()) == (2, before)
    assert "link is the input" in ended.stderr


def test_standard_input_is_an_input_too(cli, monkeypatch):
    with Path("p.jsonl").open() as given:
        monkeypatch.setattr("sys.stdin", given)
        with pytest.raises(ValueError, match="is the input"):
            refuse_inputs(Path("p.jsonl"), ["-"])


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="no device that is always full")
def test_a_failed_write_names_its_file(cli, command):
    ended = cli(*command, "-o", "/dev/full")
    assert (ended.exit_code, "/dev/full" in ended.stderr) == (2, True)
