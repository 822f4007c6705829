"""Forward passes on vLLM, in the process that calls it."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

import torch

from ptts.engines.loading import ModelSpec, explained
from ptts.engines.vllm import setup as vllm_setup
from ptts.engines.vllm.weight_checks import check_loaded
from ptts.scoring.reading import MEMORY_ADVICE, Head, Logits, Reading
from ptts.scoring.transformers_reader import CLASSES

_SHARE_OF_FREE_MEMORY = 0.9


class VllmReader:
    """It words its own errors, as a `PipeWorker` passes on only ours."""

    def __init__(self, spec: ModelSpec, head: Head) -> None:
        self._head = head
        with explained(f"cannot load {spec.model} on vllm", MEMORY_ADVICE):
            self._llm = vllm_setup.OWNED.create(spec.model, _arguments(spec, head))
            check_loaded(self._llm.llm_engine.vllm_config, CLASSES[head])

    @explained("a scoring model failed", MEMORY_ADVICE)
    def __call__(self, readings: Sequence[Reading]) -> list[tuple[Logits, int]]:
        if self._head == "tokens":
            return self._next_tokens(readings)
        if self._head == "sequence":
            outputs = self._pool([self._unpadded(r.ids) for r in readings], "classify")
            return [([output.outputs.data.tolist()], _computed(output)) for output in outputs]
        outputs = self._pool([reading.ids for reading in readings], "token_classify")
        return [
            (output.outputs.data[list(reading.positions)].tolist(), _computed(output))
            for reading, output in zip(readings, outputs, strict=True)
        ]

    def close(self) -> None:
        self._llm = None
        vllm_setup.OWNED.release()

    def _pool(self, prompts: Sequence[Sequence[int]], task: str) -> Any:
        from vllm import PoolingParams

        # After a sigmoid, all good rewards would be exactly 1.
        params = PoolingParams(use_activation=False)
        inputs = [{"prompt_token_ids": list(ids)} for ids in prompts]
        return self._llm.encode(inputs, params, pooling_task=task, use_tqdm=False)

    def _unpadded(self, ids: Sequence[int]) -> Sequence[int]:
        """Where the end token is also the padding, transformers trained on the token before it."""
        pad = getattr(self._llm.llm_engine.model_config.hf_text_config, "pad_token_id", None)
        while len(ids) > 1 and ids[-1] == pad:
            ids = ids[:-1]
        return ids

    def _next_tokens(self, readings: Sequence[Reading]) -> list[tuple[Logits, int]]:
        """One request for each position: unlike prompt log-probabilities, they use the cache."""
        from vllm import SamplingParams

        asked = [(reading, position) for reading in readings for position in reading.positions]
        prompts = [{"prompt_token_ids": list(reading.ids[: at + 1])} for reading, at in asked]
        params = [
            SamplingParams(
                max_tokens=1, temperature=0, logprob_token_ids=list(r.tokens), detokenize=False
            )
            for r, _ in asked
        ]
        outputs = iter(self._llm.generate(prompts, params, use_tqdm=False))
        results = []
        for reading in readings:
            own = list(islice(outputs, len(reading.positions)))
            rows = [[o.outputs[0].logprobs[0][id_].logprob for id_ in reading.tokens] for o in own]
            results.append((rows, sum(map(_computed, own))))
        return results


def _computed(output: Any) -> int:
    return len(output.prompt_token_ids) - int(output.num_cached_tokens or 0)


def _arguments(spec: ModelSpec, head: Head) -> dict[str, Any]:
    arguments: dict[str, Any] = {"use_tqdm_on_load": False}
    if vllm_setup.device() == "cuda":
        free, total = torch.cuda.mem_get_info()
        arguments["gpu_memory_utilization"] = _SHARE_OF_FREE_MEMORY * free / total
    if head != "tokens":
        arguments["runner"] = "pooling"
    if head == "qwen":
        from vllm.config import PoolerConfig

        # vLLM's own step pooling finds the tag by a fixed id.
        arguments["pooler_config"] = PoolerConfig(tok_pooling_type="ALL")
    given = {key: value for key, value in spec.engine_args.items() if key != "device"}
    return arguments | vllm_setup.with_device_defaults(given)
