"""A transformers model that runs on a `RowCache`: its loading, its passes and its weights."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import AutoModelForCausalLM

from ptts.core.errors import ModelError, UsageError
from ptts.engines.chat import ChatFormat
from ptts.engines.checkpoints import refuse_missing, refuse_stray
from ptts.engines.loading import ModelSpec, explained, find_adapter
from ptts.engines.longrope import longrope_threshold, short_context
from ptts.engines.transformers.cache import ATTENTION, Pass, RowCache, unsupported
from ptts.engines.transformers.pretrained import load_pretrained

PREFILL_CHUNK = 512
_PLAIN_LAYERS = {"full_attention", "sliding_attention"}


class Network:
    def __init__(self, spec: ModelSpec, chat: ChatFormat, arguments: dict[str, Any]) -> None:
        config = chat.config
        if set(getattr(config, "layer_types", None) or ()) - _PLAIN_LAYERS:
            raise unsupported()
        self._layers = config.num_hidden_layers
        context = spec.engine_args.get("max_model_len") or short_context(chat)
        self.context_length = int(context or config.max_position_embeddings)
        arguments = {**_one_rope(config, self.context_length), **arguments}
        arguments["attn_implementation"] = ATTENTION
        self.model = model = load_pretrained(AutoModelForCausalLM, spec.model, arguments)
        if spec.lora:
            report = model.load_adapter(find_adapter(spec.lora)[0])
            refuse_stray(spec.lora, report.unexpected_keys)
            refuse_missing(f"the LoRA adapter {spec.lora}", report.missing_keys)
            model.eval()  # or the adapter's dropout would be on
        self._movable = "device_map" not in arguments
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


def _one_rope(config: Any, context: int) -> dict[str, Any]:
    """transformers switches LongRoPE's frequencies for a whole batch once one row is long, which
    spoils every cached key. So, as in vLLM, a long context has the long ones from the start."""
    short = longrope_threshold(config)
    if short is None or context <= short:
        return {}
    rope = config.rope_parameters
    return {"rope_parameters": rope | {"short_factor": rope["long_factor"]}}


def _read(folder: str) -> Mapping[str, Tensor]:
    try:
        with explained(f"cannot read the weights in {folder}"), torch.random.fork_rng(devices=[]):
            as_saved = {"device": "cpu", "dtype": "auto"}
            return dict(load_pretrained(AutoModelForCausalLM, folder, as_saved).state_dict())
    except ModelError as error:
        raise UsageError(str(error)) from error
