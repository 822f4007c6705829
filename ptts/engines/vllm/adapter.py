"""vLLM applies the part of a LoRA adapter whose names it knows, and drops the rest unannounced."""

import json
import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from ptts.core.errors import ModelError
from ptts.engines.checkpoints import (
    for_text,
    refuse_missing,
    refuse_stray,
    tensor_sizes,
    weight_files,
)
from ptts.engines.vllm.weight_checks import meta_model

_MATRIX = re.compile(r"(?:base_model\.model\.)?(.+)\.lora_(?:embedding_)?([AB])(?:\.weight)?")
# Experts are stored one by one or fused, under names that vLLM checks itself.
_EXPERTS = re.compile(r"(?<=\.experts)\..*")
_RESTRICTIONS = ("layers_to_transform", "exclude_modules")


def check_adapter(name: str, folder: str, config: Any) -> None:
    """It reads only files and the `VllmConfig`, so the engine may be asleep or in any process."""
    import transformers
    from vllm.model_executor.model_loader import get_model_cls

    owner, model = f"the LoRA adapter {name}", config.model_config
    stored = tensor_sizes(Path(folder).glob("adapter_model.[sb]*"))
    matrices = {found.groups() for found in map(_MATRIX.fullmatch, for_text(stored)) if found}
    if not (adapted := {module for module, _ in matrices}):
        raise ModelError(f"{owner} holds no LoRA weights for the language model")
    halves = {(module, half) for module in adapted for half in "AB"} - matrices
    refuse_missing(owner, (f"{module}.lora_{half}" for module, half in halves))

    skeleton = meta_model(model.hf_config, getattr(transformers, model.architectures[0], None))
    modules = {module for module, _ in skeleton.named_modules()} if skeleton else set()
    # An adapter has the names of the release that trained it: the checkpoint's, or today's.
    files = weight_files(model.model, model.revision, config.load_config.download_dir)
    if known := modules | {weight.rpartition(".")[0] for weight in tensor_sizes(files)}:
        mapper = getattr(get_model_cls(model), "hf_to_vllm_mapper", None)
        served = _as_served(known, mapper)
        refuse_stray(name, (each for each in adapted if not _as_served([each], mapper) <= served))
    settings = json.loads((Path(folder) / "adapter_config.json").read_text())
    refuse_missing(owner, _left_out(settings, for_text(modules), adapted))


def _as_served(modules: Iterable[str], mapper: Any) -> set[str]:
    names = [f"{module}.weight" for module in modules]
    return {_EXPERTS.sub("", name) for name in (mapper.apply_list(names) if mapper else names)}


def _left_out(
    settings: Mapping[str, Any], modules: Collection[str], adapted: Collection[str]
) -> list[str]:
    """The modules that its settings target and its file lacks. Counted, as names may differ."""
    targets = settings.get("target_modules") or ()
    if any(settings.get(key) not in (None, []) for key in _RESTRICTIONS):
        return []
    missing: list[str] = []
    patterns = [targets] if isinstance(targets, str) else [rf"(.*\.)?{t}" for t in targets]
    for pattern in patterns:
        wanted = {
            each for each in modules if re.fullmatch(pattern, each) and ".experts" not in each
        }
        ends = tuple(each.rpartition(".")[2] for each in wanted)
        if sum(each.endswith(ends) for each in adapted) < len(wanted):
            missing += wanted.difference(adapted)
    return missing
