"""CUDA's current device and stream belong to a thread, and ours is not the caller's."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch


def join_stream(worker: Any) -> None:
    """vLLM keeps the stream of its first step, and waits for that one before it reads tokens."""
    device = getattr(worker, "device", None)
    if device is None or device.type != "cuda":
        return
    from vllm.utils.torch_utils import current_stream

    torch.cuda.set_device(device)
    torch.cuda.synchronize(device)
    torch.cuda.set_stream(vars(worker.model_runner).get("main_stream") or current_stream())


@contextmanager
def settled(tensors: Iterable[torch.Tensor]) -> Iterator[None]:
    """Their owner's last writes end before the block, and its reads before the owner goes on."""
    gpus = {tensor.device for tensor in tensors if tensor.is_cuda}
    for gpu in gpus:
        torch.cuda.synchronize(gpu)
    yield
    for gpu in gpus:
        torch.cuda.synchronize(gpu)
