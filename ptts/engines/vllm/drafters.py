"""What a checkpoint says about drafting: a drafter's method, and a model's own multi-token head."""

import json
import re
from collections.abc import Collection, Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any, get_args

from ptts.core.errors import ModelError, UsageError
from ptts.engines.checkpoints import tensor_sizes, weight_files
from ptts.engines.loading import read_settings

# As in LlamaForCausalLMEagle3, which TorchSpec writes. The first that matches counts.
_IN_ARCHITECTURE = ("eagle3", "eagle", "dflash", "dspark")


class Drafter:
    """A draft model or a head, in a folder or on the Hub."""

    def __init__(self, model: str, revision: str | None = None) -> None:
        folder = Path(model)
        if any((folder / part / ".metadata").exists() for part in (".", "model")):
            raise ModelError(
                f"{model} is a checkpoint of training, which vLLM cannot read. "
                "If TorchSpec wrote it, convert it with its tools/convert_to_hf.py."
            )
        self.model = model
        self._settings = read_settings(model, revision=revision)
        if folder.is_dir() and not any(folder.glob("*.bin")) and not weight_files(model):
            raise ModelError(f"the folder {model} holds no weights")

    def declared(self) -> dict[str, Any]:
        """Its part of a `speculative_config`. That has no method if it is a plain model, or a
        head that does not say what it is, as those of EAGLE's authors."""
        if "speculators_config" in self._settings:
            from vllm.transformers_utils.configs.speculators import SpeculatorsConfig

            return dict(SpeculatorsConfig.extract_vllm_speculative_config(self._settings))
        architecture = " ".join(self._settings.get("architectures") or ()).lower()
        if method := next((name for name in _IN_ARCHITECTURE if name in architecture), None):
            block = self._settings.get("block_size") or self._settings.get("dspark_block_size")
            if method == "dspark" and block:  # vLLM's default, and all that some heads allow
                return {"method": method, "num_speculative_tokens": block}
            return {"method": method}
        return {"method": "eagle3"} if "draft_vocab_size" in self._settings else {}

    def check_fits(self, target: Any, *, is_head: bool) -> None:
        """vLLM finds a head that does not fit only at the first request."""
        own = self._settings
        layer = own.get("transformer_layer_config") or own.get("text_config") or own
        sizes = {"vocab_size": layer.get("vocab_size")}
        if is_head:
            sizes["hidden_size"] = own.get("target_hidden_size") or layer.get("hidden_size")
        for name, size in sizes.items():
            if size and size != (wanted := getattr(target, name, size)):
                raise UsageError(
                    f"{self.model} cannot draft for this model: it was made for a {name} of "
                    f"{size:,}, not {wanted:,}"
                )


def has_mtp_head(model: str, hub_args: Mapping[str, Any]) -> bool:
    """Whether vLLM knows a head for it, and it has the weights. Fine-tuned and quantised models
    often leave those out, and keep the setting."""
    from vllm.config.speculative import MTPModelTypes, SpeculativeConfig
    from vllm.transformers_utils.config import get_config

    config = get_config(model, **{"trust_remote_code": False, **hub_args})
    head = SpeculativeConfig.hf_config_override(deepcopy(config))
    known = (
        head.model_type in get_args(MTPModelTypes) and head.architectures != config.architectures
    )
    if not (known and getattr(head, "n_predict", None)):
        return False
    # A head has names of its own, or comes as one layer more.
    mark = re.compile(rf"mtp|nextn|layers\.{config.get_text_config().num_hidden_layers}\.")
    return any(map(mark.search, _weight_names(model, hub_args.get("revision"))))


def _weight_names(model: str, revision: str | None) -> Collection[str]:
    from transformers.utils import cached_file

    def fetched(name: str) -> str | None:
        try:
            path: str | None = cached_file(model, name, revision=revision)
            return path
        except OSError:
            return None

    if index := fetched("model.safetensors.index.json"):
        return list(json.loads(Path(index).read_text())["weight_map"])
    whole = fetched("model.safetensors")
    return tensor_sizes([Path(whole)]) if whole else ()
