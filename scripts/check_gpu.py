"""What vLLM needs of a machine with a GPU. It runs before the install, which takes gigabytes."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path

# vLLM's wheel is built for CUDA 13, whose first driver is 580.
_CUDA, _DRIVER = 13, 580


def obstacles() -> Iterator[str]:
    driver = re.search(r"\d+", _nvidia_smi("--query-gpu=driver_version", "--format=csv,noheader"))
    # With NVIDIA's compatibility package, an older driver reports the newer CUDA.
    cuda = re.search(r"CUDA Version: (\d+)", _nvidia_smi())
    if driver and int(driver[0]) < _DRIVER and not (cuda and int(cuda[1]) >= _CUDA):
        yield (
            f"NVIDIA's driver {_DRIVER} or later, for CUDA {_CUDA}, and this is {driver[0]}. "
            "Update it, or install a vLLM that was built for your CUDA, and then: pip install ."
        )
    # Triton compiles a Python module at its first launch, with one of these.
    if not (os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")):
        yield "a C compiler: sudo apt-get install gcc"
    if not Path(sysconfig.get_path("include"), "Python.h").exists():
        yield f"Python.h: sudo apt-get install python{sysconfig.get_python_version()}-dev"


def _nvidia_smi(*arguments: str) -> str:
    return subprocess.run(["nvidia-smi", *arguments], capture_output=True, text=True).stdout


if __name__ == "__main__":
    if needs := "".join(f"vLLM needs {each}\n" for each in obstacles()):
        sys.exit(f"{needs}To go on without the GPU, add HAS_GPU= to the make command.")
