"""Two repairs to the rejection sampler of vLLM 0.32's CPU build.

The kernel that repeats a request's temperature, top-p and top-k for each of its drafts writes to an
integer copy of its output. The sampler then reads whatever the memory held, and is biased.
And a step with no draft goes through it too, which is wasted work, and fails under top-k.
"""

from functools import partial
from typing import Any

import torch

from ptts.core.errors import UsageError


def repair_rejection(config: Any, worker: Any) -> None:
    """They are never undone: where vLLM is sound, they do what it does."""
    on_cpu = config.speculative_config and config.device_config.device_type == "cpu"
    if not on_cpu or getattr(config, "use_v2_model_runner", True):  # 0.35 has no other
        return
    if worker is None or config.parallel_config.world_size > 1:
        raise UsageError(
            "vLLM's CPU build samples wrongly when it speculates, unless it runs in this process: "
            "use one worker, and VLLM_ENABLE_V1_MULTIPROCESSING=0"
        )
    from vllm.v1.sample import rejection_sampler

    rejection_sampler.expand_batch_to_tokens = _for_each_draft
    rejecting = worker.model_runner.rejection_sampler
    rejecting.forward = partial(_only_for_drafts, rejecting)


def _only_for_drafts(rejecting: Any, drafts: Any, probs: Any, logits: Any, sampling: Any) -> Any:
    if drafts.max_spec_len:
        return type(rejecting).forward(rejecting, drafts, probs, logits, sampling)
    return rejecting.sampler(logits=logits, sampling_metadata=sampling)


def _for_each_draft(
    x: torch.Tensor,
    cu_num_tokens: torch.Tensor,
    num_tokens: int,
    replace_from: int = 0,
    replace_to: int = 0,
) -> torch.Tensor:
    counts = cu_num_tokens.diff(prepend=cu_num_tokens.new_zeros(1))
    values = x.masked_fill(x == replace_from, replace_to)
    return values.repeat_interleave(counts, output_size=num_tokens)
