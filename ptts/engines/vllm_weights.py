"""vLLM takes a part of a model's weights without a word, so they are counted first."""

from collections.abc import Mapping
from copy import deepcopy
from math import prod
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open

from ptts.core.errors import UsageError


def check_whole(weights: Mapping[str, torch.Tensor] | str, model: Any) -> None:
    """Names may differ from those of transformers, as with fused experts, so this goes by size."""
    from transformers import AutoModelForCausalLM

    if model.quantization or (sizes := _sizes(weights)) is None:
        return
    try:
        with torch.device("meta"):
            config = deepcopy(model.hf_config)
            skeleton = AutoModelForCausalLM.from_config(config, trust_remote_code=False)
    except Exception:  # a model that only vLLM knows
        return
    own = dict(skeleton.named_parameters())
    if own.keys().isdisjoint(sizes):
        raise UsageError(f"no weight has a name of this model's, such as {next(iter(own))}")
    if (given := sum(sizes.values())) < (needed := skeleton.num_parameters()):
        raise UsageError(f"the model has {needed:,} weights, and only {given:,} were given")


def _sizes(weights: Mapping[str, torch.Tensor] | str) -> dict[str, int] | None:
    """None for a folder in another format than safetensors."""
    if not isinstance(weights, str):
        return {name: tensor.numel() for name, tensor in weights.items()}
    sizes: dict[str, int] = {}
    for path in Path(weights).glob("*.safetensors"):
        try:
            with safe_open(path, "pt") as file:
                names = file.keys()
                sizes |= {name: prod(file.get_slice(name).get_shape()) for name in names}
        except SafetensorError as error:
            raise UsageError(f"cannot read the weights in {path}: {error}") from error
    return sizes or None
