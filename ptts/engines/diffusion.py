"""Which models are diffusion models, and what no engine can do with one. Nothing is loaded."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ptts.core.errors import UsageError
from ptts.core.needs import Needs
from ptts.core.sampling import NEUTRAL, Sampling
from ptts.engines import WHOLE_TRACES, check_features
from ptts.engines.checkpoints import cached_folder
from ptts.engines.loading import ModelSpec

# Their own code would load as a causal model's, and be decoded into nonsense.
_MASKED = re.compile(r"llada|dream$", re.IGNORECASE)
_HONOURED = {"vllm": ("top_k", "top_p")}


def is_diffusion(spec: ModelSpec) -> bool:
    """Whether a local engine is to decode it in canvases. That is how vLLM tells, too."""
    if spec.is_loaded:
        return bool(getattr(spec.model.llm_engine.vllm_config.model_config, "is_diffusion", False))
    if not (spec.model and isinstance(spec.engine, str) and spec.entry.local):
        return False
    config = _config(spec.model, spec.engine_args.get("revision"))
    if _MASKED.match(str(config.get("model_type"))):
        raise UsageError(
            f"{spec.model} is a masked diffusion model, which neither transformers nor vLLM "
            "decodes. SGLang serves LLaDA 2: give its address as --base-url."
        )
    return config.get("canvas_length") is not None


def check_plan(spec: ModelSpec, needs: Needs, owner: str) -> None:
    """Refuse a strategy that needs more than whole traces, if this is a diffusion model."""
    if is_diffusion(spec):
        check_features(spec.engine, WHOLE_TRACES, needs, owner)


def check_run(spec: ModelSpec, sampling: Mapping[str, Any], *, has_tools: bool) -> None:
    """Refuse the settings of a solver that it could not honour, if this is a diffusion model."""
    if not is_diffusion(spec):
        return
    if has_tools:
        raise UsageError("a diffusion model cannot be halted for a tool: leave the tools out")
    check_sampling(Sampling().updated(**sampling), spec.engine)


def check_sampling(sampling: Sampling, engine: str) -> None:
    for name, unchanged in NEUTRAL.items():
        value = max(sampling.top_k, 0) if name == "top_k" else getattr(sampling, name)
        if value != unchanged and name not in _HONOURED.get(engine, ()):
            raise UsageError(
                f"a diffusion model samples by a schedule of its own, and cannot honour "
                f"{name}={value}: leave it out"
            )


def neutral(sampling: Sampling) -> Sampling:
    """Without the values that a family recommends for its autoregressive members."""
    return sampling.updated(**NEUTRAL)


def _config(model: str, revision: str | None) -> dict[str, Any]:
    """Read without transformers, whose import takes seconds. If this fails, the load says why."""
    with suppress(Exception):
        folder = Path(model) if Path(model).is_dir() else cached_folder(model, revision)
        if folder is None and "/" in model:
            from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url

            # Without a connection this fails at once, where a download tries again for 23 s.
            get_hf_file_metadata(hf_hub_url(model, "config.json", revision=revision))
            folder = Path(hf_hub_download(model, "config.json", revision=revision)).parent
        if folder:
            return dict(json.loads((folder / "config.json").read_bytes()))
    return {}
