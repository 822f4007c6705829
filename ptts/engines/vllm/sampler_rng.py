"""Keeps vLLM's sampler off torch's global generator, which is the caller's."""

from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode


class _OwnGenerator(TorchFunctionMode):
    """A mode holds for one thread. Restoring the global state would rewind the caller's too."""

    def __init__(self) -> None:
        super().__init__()
        self._generator = torch.Generator().manual_seed(0)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in (torch.randint, torch.Tensor.exponential_):
            kwargs = {"generator": self._generator, **(kwargs or {})}
        return func(*args, **kwargs or {})


def isolate_sampler(worker: Any) -> Callable[[], None]:
    """On a CPU, vLLM draws noise for a whole batch from the global generator, and then replaces
    that of seeded requests. This gives it a generator of its own, and returns what undoes that."""
    sampler = getattr(getattr(worker, "model_runner", None), "sampler", None)
    sampler = getattr(sampler, "topk_topp_sampler", None)
    if sampler is None or worker.device.type != "cpu":
        return lambda: None
    original, mode = sampler.forward, _OwnGenerator()

    def forward(*args: Any, **kwargs: Any) -> Any:
        with mode:
            return original(*args, **kwargs)

    sampler.forward = forward
    return lambda: setattr(sampler, "forward", original)
