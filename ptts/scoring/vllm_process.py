"""A second vLLM, in a process of its own.

vLLM keeps the forward pass under way in a global, so two in one process cannot run at once, and
the generator would have to wait. Nor could the second have another GPU, or be closed alone.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ptts.concurrency.pipe_worker import PipeWorker
from ptts.core.errors import ModelError, UsageError
from ptts.engines.loading import ModelSpec
from ptts.scoring.reading import Head, Logits, Reading

_READER = "ptts.scoring.vllm_reader:VllmReader"
_EXIT_SECONDS = 20


class VllmProcess:
    def __init__(self, spec: ModelSpec, head: Head) -> None:
        self._name = spec.model
        variables = environment(spec.device)
        with self._unless_dead():
            self._worker = PipeWorker(_READER, spec, head, env=variables, grace=_EXIT_SECONDS)
        self.close = self._worker.close

    def __call__(self, readings: Sequence[Reading]) -> list[tuple[Logits, int]]:
        with self._unless_dead():
            return list(self._worker.ask(readings))

    @contextmanager
    def _unless_dead(self) -> Iterator[None]:
        try:
            yield
        except EOFError as error:
            raise ModelError(
                f"the vLLM process of {self._name} has died, perhaps for want of memory. "
                "-v shows its log."
            ) from error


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
