"""The mechanics, on GPT-2. No checkpoint that was trained for latent reasoning is used."""

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoModelForTokenClassification, AutoTokenizer

import ptts
from ptts.files.problems import as_problems
from ptts.scheduler.dispatcher import Job
from ptts.solver.plan import make_plan
from ptts.verifiers import latent
from tests.scripted import ScriptedEngine

pytestmark = pytest.mark.live

GPT2 = "openai-community/gpt2"
MARKERS = ["<|start-latent|>", "<|latent|>", "<|end-latent|>"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """GPT-2, with COCONUT's three tokens added."""
    folder = tmp_path_factory.mktemp("coconut")
    tokenizer, model = (
        AutoTokenizer.from_pretrained(GPT2),
        AutoModelForCausalLM.from_pretrained(GPT2),
    )
    tokenizer.add_tokens(MARKERS)
    model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    model.get_input_embeddings().weight.data[-3:] = model.get_input_embeddings().weight[:3] / 2
    tokenizer.save_pretrained(folder)
    model.save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def solver(folder):
    arguments = {"dtype": "float32", "device": "cpu"}
    with ptts.Solver(folder, engine="transformers", engine_args=arguments, max_tokens=11) as solver:
        yield solver


def run(solver, options, temperature=None, **choices):
    plan = make_plan("latent", n=3, options=options, **choices)
    jobs = [Job(0, next(as_problems(["Two and two make"])))]
    [outcome] = solver._runner.stream(plan, jobs, seed=0, sampling={"temperature": temperature})
    assert outcome.result.error is None
    return outcome


def states(trace):
    return torch.tensor([token.state for token in trace.tokens() if token.state is not None])


def test_without_noise_all_are_a_plain_loop_that_feeds_states_back(solver, folder):
    traces = run(solver, {"dropout": 0}, temperature=2).traces
    model = AutoModelForCausalLM.from_pretrained(folder)
    embed = lambda ids: model.get_input_embeddings()(torch.tensor(ids))  # noqa: E731
    with torch.inference_mode():
        inputs, answer = embed(traces[0].prompt_ids), [traces[0].ids[6]]
        for _ in range(6):
            inputs = torch.cat([inputs, model.base_model(inputs_embeds=inputs[None])[0][0, -1:]])
        for _ in range(4):
            logits = model(inputs_embeds=torch.cat([inputs, embed(answer)])[None]).logits
            answer.append(logits[0, -1].argmax().item())
    for trace in traces:
        assert trace.text.startswith("<|latent|>" * 6 + "<|end-latent|>")
        assert trace.ids[6:] == answer
        torch.testing.assert_close(states(trace), inputs[-6:], atol=0.02, rtol=1e-3)


@pytest.mark.parametrize(("options", "prefills"), [({"noise": 1.0}, 1), ({}, 3)])
def test_noise_and_dropout_make_states_differ_and_repeat_with_the_seed(solver, options, prefills):
    before = torch.get_rng_state()
    first, again = run(solver, options), run(solver, options, temperature=2)
    assert not torch.allclose(states(first.traces[0])[0], states(first.traces[1])[0], atol=0.01)
    assert [trace.ids for trace in first.traces] == [trace.ids for trace in again.traces]
    assert first.result.usage.prefill_tokens == prefills * len(first.traces[0].prompt_ids)
    assert torch.equal(before, torch.get_rng_state())


def test_the_reward_head_reads_the_latent_steps_alone(solver, folder, tmp_path):
    torch.manual_seed(0)
    head = AutoModelForTokenClassification.from_pretrained(folder, num_labels=1, n_layer=2).eval()
    head.save_pretrained(tmp_path)
    outcome = run(solver, {"noise": 3}, aggregator="best-score", verifier=f"latent-rm:{tmp_path}")
    prompt = outcome.traces[0].prompt_ids
    with torch.inference_mode():
        embedded = head.get_input_embeddings()(torch.tensor(prompt))
        inputs = torch.cat([embedded, states(outcome.traces[0])])
        expected = head(inputs_embeds=inputs[None]).logits[0, -6:, 0].tolist()
    trajectory = (tuple(prompt), latent._states(outcome.traces[0]))
    [(scores, _)] = latent.LatentReward(str(tmp_path)).needs.helpers[0].load()([trajectory])
    assert scores == pytest.approx(expected, abs=1e-3)
    assert outcome.result.usage.verifier_tokens >= len(inputs)


def test_step_scores_are_summed(solver, monkeypatch):
    steps = [([0.5] * 6, 1), ([3, 3, 3, 3, 3, -9], 1), ([0.0] * 6, 1)]
    monkeypatch.setattr(latent._Head, "load", lambda _: lambda batch: steps)
    monkeypatch.setattr(ptts.Trace, "answer", property(lambda trace: str(trace.place[0])))
    assert run(solver, {}, aggregator="best-score", verifier="latent-rm:x").result.answer == "1"


def test_a_model_without_the_tokens_is_warned_of(on_transformers):
    [result] = on_transformers.solve(["What is 7 + 5?"], "latent", n=2, max_tokens=9)
    assert result.error is None
    assert "no latent tokens" in result.notes[0]


def test_other_engines_are_refused():
    with (
        ptts.Solver(engine=ScriptedEngine([])) as solver,
        pytest.raises(ptts.PttsError, match="Use the engine transformers"),
    ):
        solver.solve(["Q"], "latent")
