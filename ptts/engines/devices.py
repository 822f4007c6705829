"""Which device and number format suit this machine."""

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
