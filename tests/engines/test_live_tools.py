"""The tool loop and the interpreter, on real engines. The small model's cells are forced."""

from contextlib import closing

import pytest
import torch
from transformers import AutoModelForCausalLM

import ptts
from ptts.engines import DEMO_MODEL
from ptts.solver.toolbox import Toolbox
from tests.scripted import as_strategy

NEEDS = ptts.Needs(("forks",), logprobs=0)


def cell(code):
    return f"\n```python\n{code}\n```"


@pytest.fixture(scope="module")
def toolbox():
    with closing(Toolbox(["python"], "fences", unsafe_code=False, timeout=60)) as opened:
        yield opened


@pytest.fixture(scope="module")
def model():
    return AutoModelForCausalLM.from_pretrained(DEMO_MODEL, dtype=torch.float32)


def test_forks_have_their_own_state_and_the_logprobs_of_a_forward_pass(
    live, toolbox, model, monkeypatch
):
    monkeypatch.setattr(live._runner, "toolbox", toolbox)  # rather than load the model again
    forks = []

    async def body(ctx):
        first = cell("seen = [6 * 7]\nprint(seen, '<|im_' + 'end|>')")
        [parent] = await ctx.wait(ctx.start(prefix=f"I will compute it.{first}", limit=3))
        for number in 1, 2:
            forks.extend(ctx.fork(parent, suffix=cell(f"seen.append({number})\nseen"), limit=3))
        await ctx.wait(forks)

    [result] = live.solve(["What is 6 * 7?"], as_strategy(body, NEEDS), temperature=0)
    assert result.error is None
    assert (result.usage.tool_calls, result.usage.tool_executions) == (3, 3)
    end_ids = live._runner.model.engine.format.end_ids
    for number, fork in enumerate(forks, 1):
        outputs = [each.answered[0][1].text.strip() for each in fork.exchanges]
        assert outputs == ["[42] <|im_end|>", f"[42, {number}]"]
        given = [at for at, sampled in enumerate(fork.mask) if not sampled]
        assert not any(fork.logprobs[at] or fork.ids[at] in end_ids for at in given)

    sampled = [at for at, sampled in enumerate(fork.mask) if sampled]
    assert sampled[0] < fork.exchanges[1].span.start < sampled[-1]
    before = torch.tensor(sampled) + len(fork.prompt_ids) - 1
    with torch.inference_mode():
        logits = model(torch.tensor([fork.prompt_ids + fork.ids]), logits_to_keep=before).logits[0]
    rows = zip(logits.log_softmax(-1), sampled, strict=True)
    expected = [row[fork.ids[at]].item() for row, at in rows]
    assert [fork.logprobs[at] for at in sampled] == pytest.approx(expected, abs=0.01)
