"""A transformers model that runs on a `RowCache`: its loading, its passes and its weights."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import AutoModelForCausalLM

from ptts.core.errors import ModelError, UsageError
from ptts.engines import devices
from ptts.engines.loading import ModelSpec, explained, find_adapter
from ptts.engines.transformers_cache import ATTENTION, Pass, RowCache, unsupported

PREFILL_CHUNK = 512
_PLAIN_LAYERS = {"full_attention", "sliding_attention"}


class Network:
    def __init__(self, spec: ModelSpec, config: Any, arguments: dict[str, Any]) -> None:
        if set(getattr(config, "layer_types", None) or ()) - _PLAIN_LAYERS:
            raise unsupported()
        self._layers = config.num_hidden_layers
        device = arguments.pop("device", None) or devices.best_device()
        arguments.setdefault("dtype", devices.cpu_dtype() if device == "cpu" else "auto")
        model: Any = AutoModelForCausalLM.from_pretrained(
            spec.model, attn_implementation=ATTENTION, **arguments
        )
        if spec.lora:
            model.load_adapter(find_adapter(spec.lora)[0])
        self._movable = "device_map" not in arguments
        self.model = (model.to(device) if self._movable else model).eval()
        self.device: torch.device = model.device

    def new_cache(self) -> RowCache:
        return RowCache(self._layers)

    @torch.inference_mode()
    def forward(
        self,
        cache: RowCache,
        inputs: Sequence[Sequence[int]] | Tensor,
        starts: Sequence[int],
        *,
        first_row: int = 0,
        logits: bool = True,
        positions: Sequence[int] | None = None,
        order: Sequence[int] | None = None,
    ) -> Tensor:
        """Logits, or else last hidden states, for equally many ids or embeddings in each row.

        They are cached from `starts` on, which is also their position unless one row is given
        `positions`. `order` is as in `Pass`.
        """
        if isinstance(inputs, Tensor):
            fed = {"inputs_embeds": inputs}
        else:
            fed = {"input_ids": self._tensor(inputs)}
        width = len(inputs[0])
        slots = self._tensor(starts)[:, None] + torch.arange(width, device=self.device)
        steps = None if order is None else self._tensor(order)
        forward = Pass(cache, first_row, slots, max(starts) + width, steps)
        places = slots if positions is None else self._tensor([positions])
        module = self.model if logits else self.model.base_model
        output: Tensor = module(**fed, position_ids=places, use_cache=False, ptts_pass=forward)[0]
        if forward.layers_run != self._layers:
            raise unsupported()
        return output

    def load_weights(self, weights: Mapping[str, Tensor] | str) -> None:
        """All are checked before any is changed."""
        if isinstance(weights, str):
            weights = _read(weights)
        own = self.model.state_dict()
        for name, tensor in weights.items():
            if name not in own or own[name].shape != tensor.shape:
                raise UsageError(f"the model has no weight {name} of shape {tuple(tensor.shape)}")
        given = {own[name].data_ptr() for name in weights}  # tied weights need one name only
        if missing := [name for name in own if own[name].data_ptr() not in given]:
            raise UsageError(f"{len(missing)} weights are missing, such as {missing[0]}")
        self.model.load_state_dict(weights, strict=False)

    def move(self, device: torch.device | str) -> None:
        if self._movable:
            self.model.to(device)

    def _tensor(self, values: Sequence[Any]) -> Tensor:
        return torch.tensor(values, device=self.device)


def _read(folder: str) -> Mapping[str, Tensor]:
    """transformers draws what a folder lacks at random."""
    try:
        with explained(f"cannot read the weights in {folder}"), torch.random.fork_rng(devices=[]):
            model, info = AutoModelForCausalLM.from_pretrained(folder, output_loading_info=True)
    except ModelError as error:
        raise UsageError(str(error)) from error
    if missing := sorted(info["missing_keys"]):
        raise UsageError(f"{len(missing)} weights are missing in {folder}, such as {missing[0]}")
    return dict(model.state_dict())
