"""Replicas: the pool on scripted engines, and real Ray in a network namespace of its own."""

import json
import os
import subprocess
import sys
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

import ptts
from ptts.core.engine import Request
from ptts.core.errors import EngineLostError
from ptts.core.sampling import Sampling
from ptts.engines.loading import ModelSpec
from ptts.engines.ray.replicas import _Actor, _share
from ptts.engines.ray.start import private_ray
from tests.scripted import ScriptedEngine, says
from tests.scripted_tools import ScriptedTool, boxed, call, playing, turn


class Mortal(ScriptedEngine):
    def __init__(self, steps):
        super().__init__(lambda ask: says(ask.question, 9), max_requests=4, pause=0.001)
        self._steps = steps

    def step(self):
        if len(self.batches) >= self._steps:
            raise EngineLostError("gone")
        return super().step()


def pooled(monkeypatch, *engines, **arguments):
    @contextmanager
    def started(spec, replicas):
        yield [lambda engine=engine: engine for engine in engines]

    monkeypatch.setattr("ptts.engines.ray.replicas.started", started)
    monkeypatch.setattr("ptts.engines.gpu_shares.gpu_memory", lambda: None)  # asking imports vLLM
    return ptts.Solver(replicas=len(engines), **arguments)


def test_a_problem_stays_on_one_replica_and_both_are_kept_busy(monkeypatch):
    engines = Mortal(10**9), Mortal(10**9)
    with pooled(monkeypatch, *engines) as solver:
        solver.solve(list(map(str, range(20))), "vote", n=2)
        solver.update_weights({})
    first, second = ({ask.position for ask in engine.asks} for engine in engines)
    assert (first & second, len(first | second)) == (set(), 20)
    assert min(len(first), len(second)) >= 4
    assert [len(engine.changes) for engine in engines] == [1, 1]


def test_a_lost_replicas_problems_are_run_again_and_billed_in_full(monkeypatch):
    engines = Mortal(13), Mortal(10**9)
    with pooled(monkeypatch, *engines) as solver:
        results = solver.solve(list(map(str, range(20))), "vote", n=2)
    assert [result.answer for result in results] == list(map(str, range(20)))
    assert any("run again" in note for result in results for note in result.notes)
    assert sum(r.usage.generated_tokens for r in results) == sum(e.generated for e in engines) > 360


@pytest.mark.parametrize("vouched", [{"read_only": True}, {}])
@pytest.mark.parametrize("streamed", [False, True])
def test_a_lost_replicas_problem_calls_tools_again_unless_they_write(
    monkeypatch, vouched, streamed
):
    def script(ask):
        seat = ask.question[-1]
        if ask.so_far and not lost and any(each is ask for each in engines[0].asks):
            lost.append(seat)
            engines[0].step = Mortal(0).step
        return [*turn(call("book", seat=seat)), *boxed(seat)]

    lost, tool = [], ScriptedTool("book", **vouched)
    engines = [playing(script, max_requests=1) for _ in range(2)]
    with pooled(monkeypatch, *engines, tools=[tool]) as solver:
        if streamed:
            rows = [{"problem": seat, "answer": seat} for seat in "1234"]
            with solver.rollout_stream(rows, n=1, keep="all") as stream:
                errors = [group.error for group in stream.take(4)]
            assert any("not run again" in str(error) for error in errors) != bool(vouched)
            return
        results = solver.solve(list("1234"), "single")
    booked, result = tool.started.count({"seat": lost[0]}), results[int(lost[0]) - 1]
    if vouched:
        assert (booked, [each.answer for each in results]) == (2, list("1234"))
    else:
        assert (booked, "not run again" in result.error) == (1, True)


def test_losing_all_ends_the_run(monkeypatch):
    with (
        pooled(monkeypatch, Mortal(3), Mortal(5)) as solver,
        pytest.raises(ptts.PttsError, match="all 2"),
    ):
        solver.solve(["1", "2", "3"], "vote", n=2)


def test_a_replica_that_died_while_idle_does_not_stop_an_update(monkeypatch):
    engines = Mortal(0), Mortal(10**9)
    engines[0].load_weights = lambda _: engines[0].step()
    with pooled(monkeypatch, *engines) as solver:
        solver.update_weights({})
        assert solver.solve(["1"], "single")[0].notes == ()


def test_an_actor_whose_engine_keeps_failing_says_that_it_is_lost(monkeypatch):
    engine = Mortal(0)
    engine.step = lambda: 1 / 0
    engine.add = lambda _: None
    monkeypatch.setattr("ptts.engines.ray.replicas.load_engine", lambda _: engine)
    monkeypatch.setenv("VLLM_CPU_OMP_THREADS_BIND", "nobind")
    (actor := _Actor(ModelSpec())).load()
    for id_ in range(3):
        outputs = actor.exchange([Request(id_, [1], Sampling(), 1, 0)], [])
        while not outputs:
            outputs = actor._decoded.get(timeout=5)
        assert outputs[0].error
    with pytest.raises(EngineLostError):
        actor.exchange([], [])


def test_an_actor_must_fit_on_one_node():
    assert _share([{"CPU": 16}] * 4, ModelSpec(), 2) == {"num_cpus": 16}
    with pytest.raises(ptts.PttsError, match="GPUs for 2 replicas"):
        _share([{"GPU": 3}] * 2, ModelSpec(engine_args={"tensor_parallel_size": 2}), 3)


_TOKENS = """
import os, ray
from ray._private.authentication.authentication_token_setup import ensure_token_if_auth_enabled
from ray._raylet import AuthenticationTokenLoader
from ptts.engines.ray.start import private_ray

for local in (True, False):  # for replicas, and for vLLM
    with private_ray(local=local):
        assert not (local and ray._private.ray_constants.ENABLE_RAY_CLUSTER)
        ensure_token_if_auth_enabled()  # all that `ray.init` does about it
        print(AuthenticationTokenLoader.instance().get_raw_token(), os.getenv("RAY_AUTH_TOKEN"))
"""


@pytest.mark.slow
def test_ray_gets_a_token_that_is_in_no_file_unless_the_user_has_one(tmp_path):
    def tokens():
        inherited = {k: value for k, value in os.environ.items() if not k.startswith("RAY_")}
        env = inherited | {"HOME": str(tmp_path), "RAY_TMPDIR": str(tmp_path)}
        return subprocess.check_output([sys.executable, "-c", _TOKENS], env=env, text=True).split()

    drawn, file = tokens(), tmp_path / ".ray" / "auth_token"
    assert not file.exists()
    assert (len(set(drawn)), len(drawn[0])) == (1, 64)
    file.parent.mkdir(exist_ok=True)
    file.write_text("mine")
    assert (tokens(), file.read_text()) == (["mine", "None"] * 2, "mine")


@pytest.mark.slow
def test_a_ray_too_old_for_a_token_is_not_started(monkeypatch):
    monkeypatch.setattr("ray.__version__", "2.48.0")
    with pytest.raises(ptts.PttsError, match="open to anyone"), private_ray(local=True):
        pass


@pytest.mark.slow
def test_ray_is_never_started_with_its_dashboard_and_is_left_as_it_was(monkeypatch):
    from ray._private.node import Node

    monkeypatch.setenv("RAY_AUTH_MODE", "disabled")
    monkeypatch.delenv("RAY_USAGE_STATS_ENABLED", raising=False)
    original, variables, seen = Node.start_api_server, dict(os.environ), []
    with suppress(ZeroDivisionError), private_ray(local=True):
        seen += Node.start_api_server is original, os.environ["RAY_USAGE_STATS_ENABLED"]
        raise ZeroDivisionError
    assert (seen, Node.start_api_server, dict(os.environ)) == ([False, "0"], original, variables)
    monkeypatch.delattr(Node, "start_api_server")  # as if a later Ray had renamed it
    with pytest.raises(AttributeError, match="start_api_server"), private_ray(local=True):
        pass


_KILLER = """
import os, signal, subprocess, sys, time
import psutil
from pathlib import Path

run = psutil.Popen([sys.executable, "-m", "ptts", *sys.argv[1:]])
while run.poll() is None and not (Path("out.jsonl").exists() and Path("out.jsonl").read_text()):
    time.sleep(0.02)
family = {child: " ".join(child.cmdline()) for child in run.children(recursive=True)}
assert not any("dashboard.py" in title for title in family.values())
head = next(child for child, title in family.items() if "gcs_server" in title).environ()
assert (head["RAY_AUTH_MODE"], len(head["RAY_AUTH_TOKEN"])) == ("token", 64)
next(child for child, title in family.items() if title.startswith("ray::_Actor")).kill()
sys.exit(run.wait())
"""


@pytest.mark.model
def test_two_real_replicas_give_each_problem_once_when_one_is_killed(tiny_model, tmp_path):
    model = tiny_model()
    (tmp_path / "p.jsonl").write_text("".join(f'{{"problem": "Q{i}"}}\n' for i in range(40)))
    loopback_only = ["bwrap", "--dev-bind", "/", "/", "--unshare-net", "--die-with-parent"]
    loopback_only += ["--unshare-pid", "--proc", "/proc"]  # so that none of Ray outlives the test
    solve = ["solve", "p.jsonl", "--model", model, "--engine", "transformers", "--replicas", "2"]
    solve += ["--strategy", "deepprune", "-n", "2", "--max-tokens", "40", "-o", "out.jsonl"]
    solve += ["--engine-arg", "max_num_seqs=4"]
    home = {
        "HOME": str(tmp_path),
        "HF_HUB_OFFLINE": "1",
        "RAY_worker_niceness": "0",  # or its workers would starve beside other tests
        "PYTHONPATH": str(Path(ptts.__file__).parents[1]),
    }
    ended = subprocess.run(
        [*loopback_only, sys.executable, "-c", _KILLER, *solve],
        cwd=tmp_path,
        env=os.environ | home,
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert ended.returncode == 0, ended.stderr
    assert not (tmp_path / ".ray" / "auth_token").exists()
    results = list(map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines()))
    assert Counter(result["id"] for result in results) == Counter(map(str, range(40)))
    assert any("run again" in note for result in results for note in result["notes"])
