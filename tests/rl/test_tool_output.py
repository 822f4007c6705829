"""A box that a tool printed earns nothing, also where another trainer has run the tool."""

import pytest

from ptts import rl

BOX = "\\boxed{12}"
CELL = f'```python\nprint("{BOX}")\n```'
CALL = '<tool_call>\n{"name": "python", "arguments": {}}\n</tool_call>'
USES = [
    f"{CELL}\n```output\n{BOX}\n```\n",
    f"<code>\n{CELL}\n</code>\n<interpreter>\n{BOX}</interpreter>\n\n",
    f"<tool_call>\nf()\n</tool_call>\n```output\n{BOX}\n```\n",
    f"{CALL}\nuser\n<tool_response>\n{BOX}\n</tool_response>\nassistant\n",
    f"{CALL}<|im_end|>\n<|im_start|>user\n<tool_response>\n{BOX}\n</tool_response><|im_end|>\n"
    "<|im_start|>assistant\n",
    f"[TOOL_CALLS]f[ARGS]{{}}</s>[TOOL_RESULTS]{BOX}[/TOOL_RESULTS]",
]


def rewards(response):
    [by_trl] = rl.trl_reward(["Q"], [response], answer=["12"])
    return {by_trl, rl.verl_reward("", response, "12")["score"]}


@pytest.mark.parametrize("use", USES)
def test_only_the_models_own_box_counts(use):
    assert rewards(use + "I cannot say.") == {0}
    assert rewards(use[: use.rindex(BOX) + len(BOX)]) == {0}
    assert rewards(use.replace("12", "9") + "<think>\nHm, \\boxed{12}?") == {0}
    assert rewards(use.replace("12", "9") + f"It is {BOX}.") == {1}


def test_a_chat_that_ends_with_a_result_has_no_answer():
    chat = [{"role": "assistant", "content": ""}, {"role": "tool", "content": BOX}]
    answered = [*chat, {"role": "assistant", "content": BOX}]
    prompt = [{"role": "user", "content": "Q"}]
    assert rl.trl_reward([prompt] * 2, [chat, answered], answer=["12"] * 2) == [0, 1]
