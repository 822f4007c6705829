"""Which device and number format suit this machine."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


def best_device() -> str:
    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else "cpu"


def cpu_dtype() -> str:
    """Without hardware for it, bfloat16 is emulated, and several times slower than float32."""
    native = getattr(torch.cpu, "_is_avx512_bf16_supported", None)
    return "bfloat16" if native and native() else "float32"


def free_memory(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0]
    import psutil

    return int(psutil.virtual_memory().available)


@contextmanager
def random_state_kept() -> Iterator[None]:
    """Importing vLLM or transformers draws from a global generator, and `LLM()` reseeds all."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    # Reading a GPU's state would start CUDA, after which vLLM cannot fork its workers.
    gpus = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []
    try:
        with torch.random.fork_rng(devices=gpus):
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
