"""A second vLLM, in a process of its own.

vLLM keeps the forward pass under way in a global, so two in one process cannot run at once, and
the generator would have to wait. Nor could the second have another GPU, or be closed alone.
"""

import os

from ptts.concurrency.pipe_worker import PipeWorker
from ptts.core.errors import UsageError
from ptts.engines.loading import ModelSpec
from ptts.scoring.reading import Head

_READER = "ptts.scoring.vllm_reader:VllmReader"
_EXIT_SECONDS = 20


def start(spec: ModelSpec, head: Head) -> PipeWorker:
    """A `VllmReader` in a child process."""
    variables = environment(spec.device)
    return PipeWorker(spec.model, _READER, spec, head, env=variables, grace=_EXIT_SECONDS)


def environment(device: str | None) -> dict[str, str]:
    """This process's, with only the chosen GPU in sight, and outside any `torchrun` group."""
    variables = {k: v for k, v in os.environ.items() if not k.startswith("TORCHELASTIC_")}
    kind, _, index = (device or "").partition(":")
    if kind == "cuda" and index:
        visible = variables.get("CUDA_VISIBLE_DEVICES")
        if not index.isdecimal() or (visible is not None and int(index) > visible.count(",")):
            raise UsageError(f"there is no device {device}")
        variables["CUDA_VISIBLE_DEVICES"] = visible.split(",")[int(index)] if visible else index
    return variables
