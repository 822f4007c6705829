"""DiffusionGemma on vLLM, as its source asks. The CPU build cannot run it, so this is untried."""

import logging
from dataclasses import replace
from typing import Any

from ptts.core.engine import Output, Request
from ptts.engines import WHOLE_TRACES
from ptts.engines.diffusion import check_sampling, neutral
from ptts.engines.vllm.engine import VllmEngine

log = logging.getLogger("ptts")


class VllmDiffusionEngine(VllmEngine):
    features = WHOLE_TRACES

    def __init__(self, llm: Any, *args: Any, **kwargs: Any) -> None:
        super().__init__(llm, *args, **kwargs)
        self.format.sampling = neutral(self.format.sampling)
        self.capacity = replace(self.capacity, max_logprobs=0)
        self._canvas_length: int = llm.llm_engine.vllm_config.diffusion_config.canvas_length
        seeded = self._params
        self._params = lambda **values: seeded(**values | {"seed": None})
        log.warning(
            "vLLM takes no seed for a diffusion model, and does not report a request's passes: "
            "this run cannot be repeated, and sequential_tokens counts tokens."
        )

    def add(self, request: Request) -> None:
        check_sampling(request.sampling, self.name)
        super().add(request)

    def _convert(self, update: Any) -> Output:
        output = super()._convert(update)
        if output.finish:  # vLLM leaves out the rest of the last canvas, which it has decoded
            output.surplus = -len(output.tokens) % self._canvas_length
            output.tokens += output.tokens[-1:] * output.surplus
        return output
