"""Keeps vLLM's hands off the global random generators, which are the caller's."""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode


@contextmanager
def random_state_kept() -> Iterator[None]:
    """Importing vLLM draws from a global generator, and `LLM()` reseeds them all."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    # Reading a GPU's state would start CUDA, after which vLLM cannot fork its workers.
    gpus = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []
    try:
        with torch.random.fork_rng(devices=gpus):
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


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
