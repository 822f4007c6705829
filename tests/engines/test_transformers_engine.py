import pytest
import torch
from transformers import AutoModelForCausalLM

import ptts
from ptts.core.sampling import Sampling
from ptts.engines.transformers.sampler import sample
from tests.scripted import as_strategy

ARCHITECTURES = {
    "llama": {},
    "qwen3": {},
    "gpt2": {},
    "mistral": {"sliding_window": 8},
    "gemma3_text": {"sliding_window": 8, "layer_types": ["sliding_attention", "full_attention"]},
}


@pytest.mark.parametrize("kind", ARCHITECTURES)
def test_the_batch_equals_a_plain_forward_pass_across_resumes_and_forks(tiny_model, kind):
    async def body(ctx):
        traces = [ctx.start(2, prompt="word " * n, limit=n)[0] for n in (3, 9, 60)]
        await ctx.wait(traces)
        forks = ctx.fork(traces[1], 2, suffix=" and then", limit=5)
        checked.extend(await ctx.wait(ctx.resume(traces, limit=7) + forks))

    checked = []
    folder = tiny_model(kind, initializer_range=0.2, **ARCHITECTURES[kind])
    arguments = {"dtype": "float32", "max_num_seqs": 4}
    with ptts.Solver(folder, engine="transformers", engine_args=arguments) as solver:
        [result] = solver.solve(["Q"], as_strategy(body, ptts.Needs(logprobs=0)))
    assert (result.error, len(checked)) == (None, 5)
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    for trace in checked:
        logits = model(torch.tensor([trace.prompt_ids + trace.ids])).logits[
            0, -trace.length - 1 : -1
        ]
        expected = logits.log_softmax(-1)[range(trace.length), trace.ids] * torch.tensor(trace.mask)
        assert trace.logprobs == pytest.approx(expected.tolist(), abs=1e-3)


def test_an_architecture_that_it_would_get_wrong_is_refused(tiny_model):
    with pytest.raises(ptts.PttsError, match="Use the engine vllm"):
        ptts.Solver(tiny_model("gemma2"), engine="transformers")


def test_tokens_are_drawn_in_proportion_after_temperature_and_truncation():
    logits = torch.tensor([0.0, 0.6, 0.3, 0.1]).log().repeat(1000, 1)

    def shares(**values):
        draws = [i / 1000 for i in range(1000)]
        tokens = sample(logits, [Sampling(**values)] * 1000, [[]] * 1000, draws)
        return pytest.approx([tokens.count(token) / 1000 for token in range(4)], abs=0.002)

    assert shares() == [0, 0.6, 0.3, 0.1]
    assert shares(top_p=0.85) == [0, 2 / 3, 1 / 3, 0]
    assert shares(temperature=0.5) == [0, 36 / 46, 9 / 46, 1 / 46]
