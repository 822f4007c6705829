"""How much sooner `race` on vLLM is done than a bare `LLM.generate(n=N)`, whose vote is free."""

from functools import partial

from harness import compare
from solving import solving
from vllm_vote import bare_generate

if __name__ == "__main__":
    race = partial(solving, "race", "vllm")
    compare("LLM.generate", bare_generate, race, problems=40, max_tokens=256, by_time=True)
