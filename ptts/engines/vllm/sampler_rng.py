"""Keeps vLLM's sampler off torch's global generator, which is the caller's."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch.overrides import TorchFunctionMode


class _OwnGenerator(TorchFunctionMode):
    """A mode holds for one thread. Restoring the global state would rewind the caller's too."""

    def __init__(self) -> None:
        super().__init__()
        self._generator = torch.Generator().manual_seed(0)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in (torch.rand, torch.randint, torch.Tensor.exponential_):
            kwargs = {"generator": self._generator, **(kwargs or {})}
        return func(*args, **kwargs or {})


def isolate_sampler(worker: Any) -> Callable[[], None]:
    """On a CPU, vLLM draws noise for a whole batch from the global generator, and then replaces
    that of seeded requests. This gives it a generator of its own, and returns what undoes that."""
    runner, mode, undo = getattr(worker, "model_runner", None), _OwnGenerator(), ExitStack()
    plain = getattr(getattr(runner, "sampler", None), "topk_topp_sampler", None)
    samplers: list[Any] = [plain, getattr(runner, "rejection_sampler", None)]
    for sampler in samplers:
        if hasattr(sampler, "forward") and worker.device.type == "cpu":
            undo.callback(setattr, sampler, "forward", sampler.forward)
            sampler.forward = partial(_within, mode, sampler.forward)
    return undo.close


def _within(mode: _OwnGenerator, forward: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    with mode:
        return forward(*args, **kwargs)
