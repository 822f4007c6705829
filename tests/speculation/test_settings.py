"""What `speculate` becomes, and what is refused. No model is loaded."""

import json
from importlib import import_module
from types import SimpleNamespace

import pytest
import torch
from safetensors.torch import save_file
from transformers import AutoConfig

import ptts
from ptts.core.engine import Output
from ptts.engines.vllm import setup, speculation
from ptts.engines.vllm.cpu_rejection import _for_each_draft
from ptts.engines.vllm.draft_counts import DraftCounts
from ptts.engines.vllm.drafters import Drafter
from tests.speculation.heads import speculators_head, torchspec_head

SCHEDULE = "num_speculative_tokens_per_batch_size"
RUNNER_SWITCH = "VLLM_USE_V2_MODEL_RUNNER"


def saved(folder, kind="llama", architecture="LlamaForCausalLM", names=("a",), **settings):
    sizes = {"hidden_size": 64, "num_attention_heads": 2, "vocab_size": 600, "num_hidden_layers": 2}
    config = AutoConfig.for_model(kind, architectures=[architecture], **sizes | settings)
    config.save_pretrained(folder)
    save_file({name: torch.zeros(1) for name in names}, folder / "model.safetensors")
    return SimpleNamespace(model=str(folder), config=config)


@pytest.fixture
def target(tmp_path):
    return saved(tmp_path / "target")


def resolved(option, target, device="cuda", **engine_args):
    setup.device()  # which imports vLLM with its logs silenced
    return speculation.speculative_config(option, target, engine_args, device)


@pytest.mark.parametrize(("device", "most"), [("cuda", 16), ("cpu", 1)])
def test_auto_drafts_as_many_as_asked_and_only_for_a_small_batch(target, device, most):
    from vllm.v1.spec_decode.dynamic.utils import build_dynamic_sd_schedule_lookup

    config = resolved("auto", target, device, speculative_config={"num_speculative_tokens": 5})
    by_batch = build_dynamic_sd_schedule_lookup(config[SCHEDULE], 256, 5)
    assert by_batch[1:] == [5] * most + [0] * (256 - most)
    assert config["method"].startswith("ngram")
    assert SCHEDULE not in resolved("ngram", target, device)


@pytest.mark.parametrize(
    ("last", "layers", "method"),
    [("model.layers.2.eh_proj", 1, "mtp"), ("model.layers.1.mlp", 1, "ngram"), ("mtp", 0, "ngram")],
)
def test_auto_takes_a_models_own_head_if_it_has_the_weights(tmp_path, last, layers, method):
    kind = "glm4_moe", "Glm4MoeForCausalLM"
    target = saved(tmp_path, *kind, names=["a", last], num_nextn_predict_layers=layers)
    assert resolved("auto", target, "cpu")["method"] == method
    (tmp_path / "model.safetensors").unlink()
    index = {"weight_map": {last: "model-1.safetensors"}}
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps(index))
    assert resolved("auto", target, "cpu")["method"] == method


def test_a_models_own_head_comes_from_its_revision(tmp_path):
    kind = "glm4_moe", "Glm4MoeForCausalLM"
    target = saved(tmp_path, *kind, names=["mtp"], num_nextn_predict_layers=1)
    assert resolved("auto", target, revision="v2")["revision"] == "v2"


def test_nothing_is_read_that_went_with_the_v1_runner(target, monkeypatch):
    """vLLM 0.35 has no switch between runners, and its scheduler counts no invalid drafts."""
    setup.device()
    monkeypatch.delitem(import_module("vllm.envs").environment_variables, RUNNER_SWITCH, False)
    assert resolved("auto", target)["method"].startswith("ngram")

    scheduler = SimpleNamespace(update_from_output=lambda scheduled: None)
    core = SimpleNamespace(engine_core=SimpleNamespace(scheduler=scheduler))
    counts, output = DraftCounts(SimpleNamespace(engine_core=core)), Output(0, [5, 6])
    counts.follow("ours", "theirs")
    scheduler.update_from_output(SimpleNamespace(scheduled_spec_decode_tokens={"theirs": [-1] * 3}))
    counts.bill("ours", output)
    assert (output.drafted, output.accepted) == (3, 1)


def test_auto_reads_a_drafters_method_from_its_folder(target, tmp_path):
    def read(folder):
        config = resolved(f"auto:{folder}", target)
        assert config["model"] == folder
        return config["method"], config["num_speculative_tokens"]

    assert read(speculators_head(tmp_path / "s", target.model, target.config, 5)) == ("eagle3", 5)
    assert read(torchspec_head(tmp_path / "t", target.config)) == ("eagle3", 3)
    assert read(saved(tmp_path / "d", hidden_size=32).model) == ("draft_model", 3)
    dspark = saved(tmp_path / "b", "qwen3", "Qwen3DSparkModel", block_size=7).model
    assert Drafter(dspark).declared() == {"method": "dspark", "num_speculative_tokens": 7}


@pytest.mark.parametrize(
    ("option", "arguments", "message"),
    [
        ("ngarm", {}, "ngram"),
        ("draft", {}, "draft:MODEL"),
        ("ngram:x", {}, "takes no model"),
        ("mtp", {}, "no multi-token head"),
        ("ngram", {"logits_processors": ["a.B"]}, "logits_processors"),
        ("ngram", {"speculative_config": "5"}, "JSON object"),
        ("auto", {"data_parallel_size": 2}, "use replicas"),
    ],
)
def test_what_cannot_be_done_is_refused(target, option, arguments, message):
    with pytest.raises(ptts.PttsError, match=message):
        resolved(option, target, **arguments)


def test_a_method_that_vllm_lacks_is_refused_before_the_load(tiny_model, monkeypatch):
    monkeypatch.setattr(speculation, "find_spec", lambda name: None)
    with pytest.raises(ptts.PttsError, match=r"with suffix\. It has auto, .*eagle3, mtp, ngram\."):
        ptts.Solver(tiny_model(weights=False), engine="vllm", speculate="suffix")


def test_a_drafter_that_does_not_fit_is_refused(target, tmp_path):
    wider = saved(tmp_path / "wider", hidden_size=128).config
    (tmp_path / "step" / "model").mkdir(parents=True)
    (tmp_path / "step" / "model" / ".metadata").touch()
    refusals = {
        f"eagle3:{torchspec_head(tmp_path / 'w', wider)}": "hidden_size of 128, not 64",
        f"draft:{saved(tmp_path / 'v', vocab_size=700).model}": "vocab_size of 700, not 600",
        f"draft:{torchspec_head(tmp_path / 't', target.config)}": "use eagle3:",
        f"auto:{tmp_path / 'step'}": "convert_to_hf",
        f"auto:{tmp_path}": "holds no model",
    }
    for option, message in refusals.items():
        with pytest.raises(ptts.PttsError, match=message):
            resolved(option, target)


def test_a_drafter_given_as_the_model_is_told_where_it_belongs(target, tmp_path):
    head = speculators_head(tmp_path / "head", "org/model", target.config)
    with pytest.raises(ptts.PttsError, match="--model org/model --speculate auto:"):
        ptts.Solver(head, engine="vllm")


def test_each_draft_is_checked_at_its_own_requests_temperature():
    temperatures, ends = torch.tensor([0.7, 2.0, 0.0]), torch.tensor([2, 2, 5], dtype=torch.int32)
    repeated = _for_each_draft(temperatures, ends, 5, replace_from=0, replace_to=1)
    assert repeated.tolist() == pytest.approx([0.7, 0.7, 1, 1, 1])
