"""A tiny DiffusionGemma of random weights, through transformers' own `generate`."""

import json
import shutil
import socket
from contextlib import contextmanager

import pytest
import torch

import ptts
from ptts.core.engine import Request
from ptts.core.errors import UsageError
from ptts.core.sampling import Sampling, derive_seed
from ptts.engines import gpu_shares
from ptts.engines.diffusion import is_diffusion
from ptts.engines.loading import ModelSpec
from ptts.engines.selection import load_engine
from ptts.engines.transformers.canvases import _RowSeeds
from ptts.solver.models import checked_models
from ptts.solver.plan import make_plan
from tests import tiny

CANVAS, STEPS = 16, 3
QUESTION = "What is the sum of twelve and thirty?"
# Any canvas is then confident enough, and stops as soon as it is nearly stable.
ADAPTIVE = {"max_denoising_steps": 6, "stability_threshold": 0, "confidence_threshold": 3.6}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tiny.save_diffusion(tmp_path_factory.mktemp("tiny"), CANVAS, max_denoising_steps=STEPS)


@pytest.fixture(scope="module")
def no_weights(folder, tmp_path_factory):
    shutil.copy(f"{folder}/config.json", bare := tmp_path_factory.mktemp("bare"))
    return str(bare)


def loaded(folder, **arguments):
    return load_engine(ModelSpec(model=folder, engine_args={"dtype": "float32", **arguments}))


@contextmanager
def counted(folder, *, endless=False, **arguments):
    """A solver, and the rows of each pass that its model makes."""
    engine, passes = loaded(folder, **arguments), []
    if endless:
        engine.format.end_ids = frozenset()
    for part in engine.model.model.encoder, engine.model.model.decoder:
        part.register_forward_hook(lambda _, __, out: passes.append(len(out.last_hidden_state)))
    with ptts.Solver(engine=engine, seed=0, keep_traces=True, extract=len) as solver:
        yield solver, passes


def decoded(engine, requests, leaving=()):
    """Each request's outputs. Those that are `leaving` are aborted after the first step."""
    outputs, running = {each.id: [] for each in requests}, {each.id for each in requests}
    for each in requests:
        engine.add(each)
    while running:
        for output in engine.step() or engine.step():  # the first may only wait for more
            outputs[output.id].append(output)
            running -= {output.id} if output.finish else set()
        engine.abort(leaving)
        running -= set(leaving)
    return outputs


def request(id_, prompt, canvases=3):
    return Request(id_, prompt, Sampling(), canvases * CANVAS, seed=id_, logprobs=0)


@pytest.mark.parametrize("strategy", ["vote", "best-of-n"])
def test_sequential_tokens_are_the_passes_that_the_model_made(folder, strategy):
    with counted(folder) as (solver, passes):
        [result] = solver.solve([QUESTION], strategy, n=4, max_tokens=40)
    assert result.error is None
    assert result.usage.sequential_tokens == len(passes) == 3 * (STEPS + 1)
    assert passes[0] == 4
    assert result.usage.generated_tokens == sum(passes) // (STEPS + 1) * CANVAS
    assert max(trace.length for trace in result.traces) == 40
    assert len({trace.text for trace in result.traces}) == 4


def test_a_canvas_that_settles_early_counts_fewer_passes(folder):
    with counted(folder, endless=True, **ADAPTIVE) as (solver, passes):
        [result] = solver.solve([QUESTION], "single", max_tokens=4 * CANVAS)
    assert 4 * 2 < result.usage.sequential_tokens == len(passes) < 4 * 7


def test_a_trace_does_not_depend_on_its_batch_or_touch_the_global_generator(folder):
    engine, state = loaded(folder, **ADAPTIVE), torch.get_rng_state()
    engine.format.end_ids = frozenset()
    requests = [request(at, list(range(3, 3 + size))) for at, size in enumerate([9, 40, 5, 30])]
    together = decoded(engine, requests, leaving=[1])
    assert len(together[1]) == 1
    assert len({output.blocks[0].passes for each in together.values() for output in each}) > 1
    for each in requests[0], requests[2], requests[3]:
        for ours, alone in zip(together[each.id], decoded(engine, [each])[each.id], strict=True):
            assert (ours.tokens, ours.blocks) == (alone.tokens, alone.blocks)
            assert ours.statistics.logprobs == pytest.approx(alone.statistics.logprobs, abs=0.02)
    assert torch.equal(torch.get_rng_state(), state)


def test_a_request_that_comes_just_after_the_first_shares_its_batch(folder):
    engine = loaded(folder)
    for id_ in range(2):
        engine.add(request(id_, [5, 6]))
        assert engine.step() == []
    assert [output.id for output in engine.step()] == [0, 1]


def test_a_canvas_at_a_time_gives_what_one_call_of_generate_does(folder):
    engine, prompt = loaded(folder), list(range(3, 33))
    engine.format.end_ids = frozenset()
    ours = [token for each in decoded(engine, [request(7, prompt)])[7] for token in each.tokens]
    canvases, seeds = iter(range(0, 3 * CANVAS, CANVAS)), _RowSeeds([])
    engine.model.model.encoder.register_forward_pre_hook(
        lambda *_: seeds.__init__([derive_seed(7, next(canvases))])
    )
    with seeds:
        whole = engine.model.generate(
            torch.tensor([prompt]), max_new_tokens=3 * CANVAS, eos_token_id=None
        )
    assert ours == whole.sequences[0, len(prompt) :].tolist()


def test_what_follows_an_end_or_a_stop_string_is_billed_and_dropped(folder):
    with counted(folder, endless=True) as (solver, _):
        [whole] = solver.solve([QUESTION], "single", max_tokens=CANVAS, seed=1)
        stop = next(char for char in whole.text[2:] if char.isascii())
        [cut] = solver.solve([QUESTION], "single", max_tokens=64, seed=1, stop=stop)
    assert cut.text == whole.text.partition(stop)[0]
    assert (cut.usage.generated_tokens, cut.usage.sequential_tokens) == (CANVAS, STEPS + 1)


def test_race_decides_alike_in_batches_of_any_size(folder):
    results = []
    for rows in 2, 8:
        with counted(folder, max_num_seqs=rows) as (solver, passes):
            results += solver.solve([QUESTION], "race", n=6, max_tokens=48)
        assert max(passes) <= rows
    assert results[0].error is None
    assert len({(each.answer, each.text, each.usage.sequential_tokens) for each in results}) == 1


def test_a_budget_and_a_deadline_stop_between_canvases(folder):
    with counted(folder, endless=True) as (solver, _):
        [spent] = solver.solve([QUESTION], "vote", n=2, max_tokens=4000, token_budget=5 * CANVAS)
        [late] = solver.solve([QUESTION], "vote", n=2, max_tokens=4000, deadline=0.1)
    assert (spent.stop_reason, late.stop_reason) == ("budget", "deadline")
    assert [trace.length for trace in spent.traces] == [2 * CANVAS] * 2
    assert spent.usage.sequential_tokens == 3 * (STEPS + 1) - 1
    assert max(spent.usage.generated_tokens, late.usage.generated_tokens) < 2000


def test_a_budget_counts_the_whole_canvas_of_a_short_trace(folder):
    with counted(folder, endless=True) as (solver, _):
        [result] = solver.solve([QUESTION], "vote", n=2, max_tokens=2, token_budget=CANVAS)
    assert result.stop_reason == "budget"


def test_a_call_is_refused_what_the_model_cannot_do(folder):
    with counted(folder) as (solver, passes):
        with pytest.raises(UsageError, match="a diffusion model lacks"):
            solver.rollouts([QUESTION], n=2, reward=lambda *_, **__: 0.0)
        with pytest.raises(UsageError, match="the likeliest tokens at each position"):
            solver.solve([QUESTION], "deepconf")
        [result] = solver.solve([QUESTION], "single", top_p=0.5)
    assert "cannot honour top_p=0.5" in result.error
    assert not passes


@pytest.mark.parametrize("strategy", ["deepprune", "deepconf", "beam-search", "latent", "deer"])
def test_a_command_refuses_a_strategy_before_loading(no_weights, strategy):
    with pytest.raises(UsageError, match="diffusion model"):
        checked_models({"model": no_weights, "engine": "auto"}, [make_plan(strategy)])


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"temperature": 0.6}, "cannot honour temperature=0.6"),
        ({"speculate": "ngram"}, "takes no drafter"),
        ({"tools": [json.dumps]}, "halted for a tool"),
        ({"lora": "adapter"}, "takes no adapter"),
        ({"engine_args": {"entropy_bound": 0}}, "entropy_bound must be a number above 0"),
        ({"engine_args": {"t_min": 0.9}}, "set both t_min and t_max"),
    ],
)
def test_settings_are_refused_before_loading(no_weights, settings, cause):
    with pytest.raises(UsageError, match=cause):
        ptts.Solver(no_weights, **settings)


def test_a_failed_pass_fails_its_problem_and_not_the_next(folder):
    engine = loaded(folder)
    with ptts.Solver(engine=engine, extract=len) as solver:
        with engine.model.model.decoder.register_forward_hook(lambda *_: 1 / 0):
            [failed] = solver.solve([QUESTION], "single", max_tokens=4)
        [sound] = solver.solve([QUESTION], "single", max_tokens=4)
    assert "division by zero" in failed.error
    assert (sound.error, sound.usage.sequential_tokens) == (None, STEPS + 1)


def test_only_vllm_is_given_a_share_of_the_gpu(no_weights, monkeypatch):
    monkeypatch.setattr(gpu_shares, "gpu_memory", lambda: 80 * 2**30)
    specs = [ModelSpec(model=no_weights, engine=name) for name in ("auto", "vllm")]
    shared = gpu_shares.with_shares(specs, None)
    assert [list(spec.engine_args) for spec in shared] == [[], ["gpu_memory_utilization"]]


def test_no_download_is_tried_from_a_hub_that_is_out_of_reach(monkeypatch):
    downloads = []
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        monkeypatch.setattr("huggingface_hub.hf_hub_url", lambda *_, **__: url)
        monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *a, **_: downloads.append(a))
        assert not is_diffusion(ModelSpec(model="org/absent"))
    assert not downloads


def test_a_masked_model_is_sent_to_a_server(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "llada2_moe"}')
    with pytest.raises(UsageError, match="SGLang serves LLaDA 2"):
        ptts.Solver(tmp_path)
