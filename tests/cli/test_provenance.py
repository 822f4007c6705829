"""A run that is taken up again never returns, or joins, the results of other code or weights."""

import json
import sys
from pathlib import Path

import pytest

from ptts.engines import DEMO_MODEL, GPU_MODEL
from ptts.engines.fingerprint import weights_of
from ptts.engines.selection import load_engine
from ptts.strategies import STRATEGIES
from tests.scripted import ScriptedEngine, says
from tests.served import GOOD, mock_server

SOLVE = ("solve", "p.jsonl", "--strategy", "vote", "-n", 2, "-o", "out")
SCORED = (*SOLVE, "--aggregator", "best-score", "--verifier")
SCORE = "def score(problem, response):\n    return 1\n"
PACKAGE = {"mine/__init__.py": "", "mine/rule.py": "from . import sign\n" + SCORE}


@pytest.fixture(autouse=True)
def _fresh_imports(cli, monkeypatch):
    monkeypatch.setattr(
        "ptts.eval.folder.render_report", lambda _, settings, *__: json.dumps(settings)
    )
    monkeypatch.syspath_prepend(Path.cwd())
    yield
    for name in [n for n in sys.modules if n.split(".")[0] in ("good", "other", "mine", "sign")]:
        del sys.modules[name]


@pytest.fixture(params=["finished", "stopped"])
def refused(request, cli):
    """What a command says, as it refuses to touch `out`."""

    def run(*command):
        if request.param == "stopped":
            stop()
        before = stored()
        ended = cli(*command)
        assert (ended.exit_code, stored()) == (2, before)
        assert "--overwrite" in ended.stderr
        return ended.stderr

    return run


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def stop():
    path = Path("out/attempts.jsonl" if Path("out").is_dir() else "out")
    path.write_text(path.read_text().splitlines(keepends=True)[0])


def stored():
    return {p: p.read_text() for p in [*Path().glob("out*"), *Path().glob("out/*")] if p.is_file()}


def used():
    return json.loads(Path("out.run.json").read_text())["used"]


def load_named(monkeypatch, default=None, **attributes):
    def load(spec):
        engine = ScriptedEngine(lambda _: says(1))
        vars(engine.format).update(model=spec.model or default, **attributes)
        return engine

    monkeypatch.setattr("ptts.solver.models.load_engine", load)


def test_a_function_of_the_same_name_in_another_module(cli, refused):
    write({"good.py": SCORE, "other.py": SCORE})
    assert cli(*SCORED, "good:score").exit_code == 0
    said = refused(*SCORED, "other:score")
    assert 'verifier was "good:score" and is now "other:score"' in said


@pytest.mark.parametrize(
    ("spec", "files", "edited"),
    [
        ("good:score", {"good.py": SCORE}, "good.py"),
        ("good:score", {"good.py": "from other import score", "other.py": SCORE}, "other.py"),
        ("good:score", {"good.py": SCORE + "    import sign\n", "sign.py": ""}, "sign.py"),
        ("mine.rule:score", PACKAGE | {"mine/sign.py": ""}, "mine/sign.py"),
    ],
)
def test_a_source_that_was_edited(cli, refused, spec, files, edited):
    write(files)
    assert cli(*SCORED, spec).exit_code == 0
    write({"other_notes.py": "unrelated = 1"})
    assert cli(*SCORED, spec).exit_code == 0
    write({edited: files[edited] + "\nSIGN = -1\n"})
    assert "rules.verifier.source was" in refused(*SCORED, spec)


def test_a_nested_judge_is_a_rule_too(cli, refused):
    write({"good.py": SCORE})
    command = (*SOLVE, "--strategy", "deepprune", "--set", "judge=good:score")
    assert cli(*command).exit_code == 0
    write({"good.py": SCORE.replace("1", "0")})
    assert "rules.strategy.judge.source was" in refused(*command)


@pytest.mark.parametrize("refused", ["stopped"], indirect=True)
def test_after_a_rule_is_revised_only_a_finished_run_opens(cli, refused, monkeypatch):
    cli(*SOLVE)
    monkeypatch.setattr(STRATEGIES, "_revisions", {"vote": 2})
    before, ended = stored(), cli(*SOLVE)
    assert (ended.exit_code, stored()) == (0, before)
    assert "before the rule of vote changed" in ended.stderr
    assert "rules.strategy.revision was 1 and is now 2" in refused(*SOLVE)


@pytest.mark.parametrize(
    "flags",
    [
        ["--model", "weights"],
        ["--lora", "weights"],
        ["--strategy", "a2r", "--role", "synthesizer=weights"],
        ["--aggregator", "best-score", "--verifier", "orm:weights"],
    ],
)
def test_new_weights_in_the_same_folder(cli, refused, monkeypatch, flags):
    scores = [([1.0], 1)]
    monkeypatch.setattr(
        "ptts.verifiers.reward_model.RewardModel.load", lambda _: lambda all_: scores * len(all_)
    )
    write({"weights/model.safetensors": "a" * 9999, "weights/config.json": "{}"})
    assert cli(*SOLVE, *flags).exit_code == 0
    write({"weights/optimizer.pt": "state", "weights/model.safetensors": "a" * 9999})
    assert cli(*SOLVE, *flags).exit_code == 0
    write({"weights/model.safetensors": "a" * 5000 + "b" + "a" * 4998})
    assert "weights.weights was" in refused(*SOLVE, *flags)


def test_a_new_commit_on_the_hub_until_the_old_one_is_named(cli, refused, monkeypatch):
    def publish(commit):
        repo = "cache/models--some--model"
        write({f"{repo}/refs/main": commit, f"{repo}/snapshots/{commit}/config.json": "{}"})

    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", "cache")
    load_named(monkeypatch)
    command = (*SOLVE, "--model", "some/model")
    assert weights_of("some/model") is None
    publish("a" * 40)
    cli(*command)
    publish("b" * 40)
    assert f"add --engine-arg revision={'a' * 40}." in refused(*command)
    assert cli(*command, "--engine-arg", f"revision={'a' * 40}").exit_code == 0


@pytest.mark.model
def test_another_machines_default_model_until_the_old_one_is_named(cli, refused, monkeypatch):
    load_named(monkeypatch, GPU_MODEL)
    cli(*SOLVE)
    load_named(monkeypatch, DEMO_MODEL)
    monkeypatch.setattr("ptts.engines.devices.best_device", lambda: "cpu")
    assert f"add --model {GPU_MODEL}." in refused(*SOLVE)
    assert cli(*SOLVE, "--model", GPU_MODEL).exit_code == 0


def test_a_default_that_has_changed_until_the_old_value_is_named(cli, monkeypatch):
    load_named(monkeypatch)
    cli(*SOLVE)
    assert "null" not in Path("out.run.json").read_text()
    assert used()["models"]["main"].items() >= {"max_tokens": 1000, "temperature": 1}.items()
    stop()
    load_named(monkeypatch, sampling=ScriptedEngine([]).format.sampling.updated(temperature=0.6))
    assert (
        "temperature was 1.0 and is now 0.6. To go on, add --temperature 1.0." in cli(*SOLVE).stderr
    )
    assert cli(*SOLVE, "--temperature", 1).exit_code == 0
    assert len(Path("out").read_text().splitlines()) == 3


@pytest.mark.parametrize("role", [False, True])
def test_a_server_that_has_changed_its_model(cli, refused, monkeypatch, role):
    monkeypatch.setattr("ptts.solver.models.load_engine", load_engine)
    with mock_server(lambda _: GOOD) as first, mock_server(lambda _: GOOD) as second:
        flags = ["--strategy", "a2r", "--role", f"synthesizer=@{second.url}"] if role else []
        command = (*SOLVE, "--base-url", first.url, *flags)
        assert cli(*command).exit_code == 0
        (second if role else first).models = ["newer"]
        assert 'id was "mock" and is now "newer"' in refused(*command)


@pytest.mark.parametrize("command", ["solve", "eval", "record"])
def test_no_part_of_a_url_but_its_origin_is_stored(cli, monkeypatch, command):
    def respond(body):
        return (400, {}, {"error": f"no route {url}"}) if "Say 2" in str(body) else GOOD

    monkeypatch.setattr("ptts.solver.models.load_engine", load_engine)
    with mock_server(respond) as server:
        url = server.url.replace("//", "//me:SECRET1@").replace("/v1", "/SECRET2/v1?k=SECRET3")
        flags = ["--strategy", "a2r", "--role", f"synthesizer=@{url}"]
        flags = ["--probe-every", 0] if command == "record" else flags
        ended = cli(command, "p.jsonl", "-n", 2, "--base-url", url, *flags, "-o", "out")
    written = "".join(stored().values())
    assert ended.exit_code == 1
    assert server.url.removesuffix("/v1") in written
    assert "SECRET" not in written + ended.stderr


@pytest.mark.parametrize("command", ["solve", "eval"])
def test_nor_is_a_verifiers_key_or_the_url_that_it_fails_with(cli, command):
    remote = """
from dataclasses import dataclass

@dataclass
class Remote:
    url: str = ""
    api_key: str = ""
    sort_key: str = ""

    def __call__(self, problem, response):
        if "2" in problem:
            raise OSError(f"503 for {self.url}, and failed with url: /SECRET/score")
        return 1
"""
    write({"good.py": remote})
    options = ["url=https://rewards.invalid/SECRET/score", "api_key=SECRET", "sort_key=length"]
    flags = [part for option in options for part in ("--set", f"verifier.{option}")]
    assert cli(command, *SCORED[1:], "good:Remote", *flags).exit_code == 1
    written = "".join(stored().values())
    assert "503 for https://rewards.invalid" in written
    assert '"sort_key": "length"' in written
    assert "SECRET" not in written


@pytest.mark.parametrize("option", ["key={}", "url=https://rewards.invalid/{}"])
def test_an_option_that_is_not_stored_is_still_compared(cli, refused, option):
    fields = "@dataclass\nclass Rule:\n    key: str = ''\n    url: str = ''\n"
    call = "    def __call__(self, problem, response):\n        return 1\n"
    write({"good.py": f"from dataclasses import dataclass\n{fields}{call}"})
    command = (*SCORED, "good:Rule", "--set")
    assert cli(*command, f"verifier.{option.format('first')}").exit_code == 0
    assert "hidden" in refused(*command, f"verifier.{option.format('second')}")


def test_a_module_from_another_folder_of_the_path_is_part_of_the_source(cli, refused, monkeypatch):
    write({"good.py": "import sign\n" + SCORE, "elsewhere/sign.py": "SIGN = 1\n"})
    monkeypatch.syspath_prepend(Path("elsewhere").absolute())
    assert cli(*SCORED, "good:score").exit_code == 0
    write({"elsewhere/sign.py": "SIGN = -1\n"})
    assert "source" in refused(*SCORED, "good:score")
