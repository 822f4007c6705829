"""What vLLM is started with, on a GPU that is only described, and what a load says."""

import json
import logging
import os
import sys
from types import SimpleNamespace

import pytest
import torch

import ptts
from ptts.engines import DEMO_MODEL
from ptts.engines.checkpoints import weight_bytes
from ptts.engines.vllm import setup as vllm_setup
from ptts.engines.vllm.cuda_streams import join_stream
from ptts.eval.settings import run_settings
from ptts.files.problems import open_problems
from ptts.solver.models import checked_models
from ptts.solver.plan import make_plan
from ptts.solver.runner import Runner
from tests.scripted import ScriptedEngine

GIB = 2**30
SHARE = "gpu_memory_utilization"
THINKING = "{% for m in messages %}{{ m.content }}{% endfor %}<think>\n"
LONGROPE = {"rope_type": "longrope", "short_factor": [1.0] * 16, "long_factor": [4.0] * 16}


@pytest.fixture
def gpu(monkeypatch, tmp_path):
    """A card of 24 GiB. `gpu.model` makes a folder of so many GiB, and `gpu.shares` are what
    each model was then loaded with."""
    from vllm import platforms

    def model(gib):
        (folder := tmp_path / f"{gib}").mkdir()
        with (folder / "model.safetensors").open("wb") as file:
            file.truncate(gib * GIB)  # sparse
        return str(folder)

    def load(spec):
        card.shares.append(spec.engine_args.get(SHARE))
        return ScriptedEngine(["1"])

    card = SimpleNamespace(model=model, shares=[])
    monkeypatch.setattr(vllm_setup, "device", lambda: "cuda")
    monkeypatch.setattr(platforms.current_platform, "get_device_total_memory", lambda: 24 * GIB)
    monkeypatch.setattr("ptts.solver.models.load_engine", load)
    return card


def command(plan, **flags):
    return checked_models({"engine": "auto", "engine_args": {}, **flags}, [plan])


def best_of_n(verifier, **options):
    return make_plan("best-of-n", verifier=verifier, options=options)


def test_a_command_leaves_room_for_its_reward_model(gpu):
    Runner(**command(best_of_n(f"orm:{gpu.model(8)}"), model=gpu.model(3))).close()
    assert 24 * gpu.shares[0] == pytest.approx(0.92 * 24 - 8 - 4, abs=0.1)


def test_a_command_with_nothing_else_on_the_gpu_leaves_it_to_vllm(gpu):
    model = gpu.model(3)
    for plan in make_plan("vote"), best_of_n("orm:other", **{"verifier.device": "cuda:1"}):
        Runner(**command(plan, model=model)).close()
    assert gpu.shares == [None, None]


def test_a_solver_leaves_room_for_a_small_verifier_that_comes_later(gpu):
    ptts.Solver(gpu.model(3)).close()
    assert gpu.shares == [0.92]


def test_two_engines_and_a_verifier_all_fit(gpu):
    roles = {"synthesizer": gpu.model(8)}
    plan = make_plan("a2r", aggregator="best-score", verifier=f"orm:{gpu.model(1)}")
    ptts.Solver(gpu.model(3), roles=roles).close()
    Runner(**command(plan, model=gpu.model(2), roles=roles)).close()
    small, large, smaller, beside = (24 * share for share in gpu.shares)
    assert [small + large, large - 8] == pytest.approx([0.92 * 24, small - 3], abs=0.1)
    assert smaller + beside < 0.92 * 24 - 1 - 3
    assert beside - 8 == pytest.approx(smaller - 2, abs=0.1)


def test_a_role_takes_what_the_users_own_share_leaves(gpu):
    roles = {"proposer": [role := gpu.model(8), role]}
    ptts.Solver(gpu.model(3), engine_args={SHARE: 0.3}, roles=roles).close()
    assert gpu.shares == pytest.approx([0.3, 0.62], abs=0.002)


def test_a_role_leaves_room_for_a_verifier_beside_the_users_own_share(gpu):
    plan = make_plan("a2r", aggregator="best-score", verifier=f"orm:{gpu.model(2)}")
    flags = {"model": gpu.model(3), "roles": {"synthesizer": gpu.model(1)}}
    Runner(**command(plan, **flags, engine_args={SHARE: 0.3})).close()
    assert gpu.shares == pytest.approx([0.3, 0.62 - (2 + 4) / 24], abs=0.002)


def test_models_that_cannot_fit_are_refused_before_any_is_loaded(gpu):
    with pytest.raises(ptts.PttsError, match=r"more than 31\.0 GiB, and their GPU has 24\.0"):
        ptts.Solver(gpu.model(15), roles={"synthesizer": gpu.model(16)}).close()
    assert gpu.shares == []


def test_the_room_for_a_verifier_is_no_setting_of_a_run(tmp_path):
    (tmp_path / "p.jsonl").write_text(json.dumps({"problem": "Q"}))
    plan, flags = best_of_n("orm:other"), {"engine": "auto", "engine_args": {}}
    with open_problems(str(tmp_path / "p.jsonl")) as problems:
        stored = run_settings("solve", problems, checked_models(flags, [plan]), plan)
        assert stored == run_settings("solve", problems, flags, plan)


def test_vllm_finds_ninja_and_compiles_no_sampler(monkeypatch, tiny_model):
    seen = {}

    def llm(model, **arguments):
        seen.update(os.environ)
        raise RuntimeError("far enough")

    monkeypatch.setenv("PATH", "/nowhere")
    monkeypatch.setattr(vllm_setup, "with_device_defaults", dict)
    monkeypatch.setattr(vllm_setup, "OWNED", vllm_setup._Owned())
    monkeypatch.setattr("vllm.distributed.cleanup_dist_env_and_memory", lambda: None)
    monkeypatch.setattr("vllm.LLM", llm)
    with pytest.raises(ptts.PttsError, match="far enough"):
        ptts.Solver(tiny_model(weights=False), engine="vllm")
    assert seen.get("VLLM_USE_FLASHINFER_SAMPLER") == "0"
    assert seen["PATH"].split(os.pathsep) == ["/nowhere", os.path.dirname(sys.executable)]


def test_a_load_is_announced_before_and_after(tiny_model, caplog):
    with caplog.at_level("INFO", "ptts"):
        ptts.Solver(folder := tiny_model(), engine="transformers").close()
    before, after = (line for line in caplog.messages if line.startswith("Load"))
    assert before.startswith(f"Loading {folder} on transformers.")
    assert after.startswith(f"Loaded {folder} on transformers in ")


def test_a_program_without_logging_is_not_told_of_loads(tiny_model, monkeypatch, capsys):
    for logger in logging.getLogger("ptts"), logging.root:
        monkeypatch.setattr(logger, "handlers", [])
    monkeypatch.setattr(logging.getLogger("ptts"), "level", logging.NOTSET)
    monkeypatch.setattr("ptts.engines.selection.vllm_obstacle", lambda: "it is not wanted")
    ptts.Solver(folder := tiny_model()).close()
    said = capsys.readouterr().err
    assert "Engine: transformers" in said
    assert folder not in said


def longrope(tiny_model, kind, short, **settings):
    lengths = {"original_max_position_embeddings": short, "max_position_embeddings": 131_072}
    return tiny_model(kind, **lengths, rope_parameters=dict(LONGROPE), pad_token_id=0, **settings)


@pytest.mark.model
def test_a_longrope_model_that_thinks_gets_all_the_context_that_fits(tiny_model, caplog):
    folder = longrope(tiny_model, "llama", 4096, template=THINKING)
    arguments = {"dtype": "float32", "kv_cache_memory_bytes": 2**23}  # 16,384 tokens
    with ptts.Solver(folder, engine="vllm", engine_args=arguments) as solver:
        assert 13_000 < (limit := solver._runner.model.sampling.max_tokens) < 16_384
    assert f"by default a trace ends at {limit:,}" in caplog.text


def test_a_longrope_trace_keeps_its_frequencies_as_it_grows(tiny_model):
    """Decoding across the short context gives what one pass over the whole text gives."""
    from transformers import AutoModelForCausalLM

    folder = longrope(tiny_model, "phi3", 16, template=THINKING, initializer_range=0.2)
    with ptts.Solver(folder, engine="transformers", engine_args={"dtype": "float32"}) as solver:
        [rollout] = solver.rollouts(["Q"], n=1, max_tokens=24, seed=0)[0].rollouts
    ids = torch.tensor([rollout.prompt_ids + rollout.completion_ids])
    logits = AutoModelForCausalLM.from_pretrained(folder)(ids).logits[0, -25:-1]
    expected = logits.log_softmax(-1)[range(24), rollout.completion_ids].tolist()
    assert rollout.logprobs == pytest.approx(expected, abs=0.01)


def test_a_longrope_model_of_short_replies_keeps_its_short_context(tiny_model):
    with ptts.Solver(longrope(tiny_model, "phi3", 4096), engine="transformers") as solver:
        engine = solver._runner.model.engine
        assert engine.capacity.context_length == 4096
        assert engine._network.model.config.rope_parameters["short_factor"] == [1.0] * 16


def test_the_size_of_a_hub_model_is_known_without_its_download():
    assert weight_bytes(DEMO_MODEL) == pytest.approx(2 * 135e6, rel=0.01)


def test_our_thread_takes_the_stream_that_vllm_waits_for(monkeypatch):
    pytest.importorskip("vllm.utils.torch_utils")  # now, as it wraps set_stream
    calls, device = [], torch.device("cuda:1")
    for name in ("set_device", "synchronize", "set_stream"):
        monkeypatch.setattr(torch.cuda, name, calls.append)
    join_stream(SimpleNamespace(device=device, model_runner=SimpleNamespace(main_stream="first")))
    assert calls == [device, device, "first"]
