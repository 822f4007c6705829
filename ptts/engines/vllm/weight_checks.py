"""vLLM takes a part of a model's weights without a word, so they are counted against transformers'.

Its own check passes over every linear and embedding layer, and over quantised models altogether.
"""

import re
from collections import defaultdict
from collections.abc import Mapping
from copy import deepcopy
from math import inf
from typing import Any

import torch

from ptts.core.errors import ModelError, UsageError
from ptts.engines.checkpoints import for_text, refuse_missing, required, tensor_sizes, weight_files

_WHOLE_FILES = ("auto", "hf", "safetensors", "fastsafetensors", "runai_streamer")
_LAYER = re.compile(r"\.(\d+)\.")


def check_loaded(config: Any, kind: Any = None) -> None:
    """Refuse the checkpoint of a `VllmConfig` if it lacks weights of that `kind` of model."""
    model, load = config.model_config, config.load_config
    if load.load_format not in _WHOLE_FILES:
        return
    sizes = tensor_sizes(weight_files(model.model, model.revision, load.download_dir))
    if sizes and (skeleton := text_skeleton(model.hf_config, kind)) is not None:
        refuse_missing(model.model, _missing(skeleton, sizes, bool(model.quantization)))


def check_whole(weights: Mapping[str, torch.Tensor] | str, model: Any) -> None:
    """Refuse new weights for a running model before any is changed."""
    if isinstance(weights, str):
        if not (sizes := tensor_sizes(weight_files(weights))):
            return  # vLLM may know their format
    else:
        sizes = {name: tensor.numel() for name, tensor in weights.items()}
    if (skeleton := text_skeleton(model.hf_config)) is None:
        return
    whole = meta_model(model.hf_config) or skeleton
    if (own := whole.state_dict().keys()).isdisjoint(sizes):
        raise UsageError(f"no weight has a name of this model's, such as {next(iter(own))}")
    try:
        refuse_missing("the update", _missing(skeleton, sizes, bool(model.quantization)))
    except ModelError as error:
        raise UsageError(str(error)) from None


def meta_model(config: Any, kind: Any = None) -> Any:
    """A model without storage, by default a causal one. None if only vLLM knows its like."""
    from transformers import AutoModelForCausalLM

    kind = kind or AutoModelForCausalLM
    try:
        with torch.device("meta"):
            if hasattr(kind, "from_config"):
                return kind.from_config(deepcopy(config), trust_remote_code=False)
            return kind(deepcopy(config))
    except Exception:
        return None


def text_skeleton(config: Any, kind: Any = None) -> Any:
    text = deepcopy(config.get_text_config())
    if getattr(config, "tie_word_embeddings", False):
        text.tie_word_embeddings = True
    return meta_model(text, kind)


def _missing(skeleton: Any, sizes: Mapping[str, int], quantised: bool) -> list[str]:
    """Checkpoints name and fuse weights in ways of their own, as with experts. So one that is not
    there by name is missing only if its layer has too little under other names."""
    parameters = dict(skeleton.named_parameters())
    own = {name: parameters[name].numel() for name in for_text(required(skeleton, parameters))}
    given: dict[str, float] = {name: sizes[name] for name in for_text(sizes)}
    known = {*skeleton.state_dict(), "lm_head.weight"}  # a classifier may have kept that
    if quantised:  # sizes and the last part of a name depend on the method
        own = dict.fromkeys(map(_module, own), 1)
        given = dict.fromkeys(map(_module, given), inf)
        known = set(map(_module, known))
    absent = own.keys() - given.keys()
    balance: defaultdict[str, float] = defaultdict(float)
    for name in absent:
        balance[_layer(name)] -= own[name]
    for name in given.keys() - known:
        balance[_layer(name)] += given[name]
    return [name for name in absent if balance[_layer(name)] < 0]


def _module(name: str) -> str:
    return name.rpartition(".")[0]


def _layer(name: str) -> str:
    found = _LAYER.search(name)
    return found[1] if found else ""
