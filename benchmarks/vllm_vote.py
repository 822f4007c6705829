"""What the runtime costs: `vote` on vLLM against a bare `LLM.generate(n=N)`."""

import os
from argparse import Namespace
from functools import partial

from harness import TEMPERATURE, Job, compare
from solving import solving

from ptts.engines import vllm_setup


def bare_generate(args: Namespace) -> Job:
    # On a CPU it is fastest in-process. On a GPU it keeps its default, a process of its own.
    if vllm_setup.device() == "cpu":
        os.environ["VLLM_ENABLE_V1_MULTIPROCESSING"] = "0"
    from vllm import LLM, SamplingParams

    llm = LLM(args.model, **vllm_setup.with_device_defaults({}))

    def job(questions: list[str], n: int, max_tokens: int) -> int:
        chats = [[{"role": "user", "content": question}] for question in questions]
        prompts = llm.get_tokenizer().apply_chat_template(
            chats, add_generation_prompt=True, tokenize=False
        )
        params = SamplingParams(n=n, max_tokens=max_tokens, temperature=TEMPERATURE, seed=args.seed)
        outputs = llm.generate(prompts, params, use_tqdm=False)
        return sum(len(sample.token_ids) for output in outputs for sample in output.outputs)

    return job


if __name__ == "__main__":
    compare("LLM.generate", bare_generate, partial(solving, "vote", "vllm"), problems=6)
