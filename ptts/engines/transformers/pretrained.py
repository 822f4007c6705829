"""Loading a checkpoint with transformers: for the engine, and for second models."""

from collections.abc import Mapping
from typing import Any

from ptts.engines import devices
from ptts.engines.checkpoints import for_text, refuse_missing


def load_pretrained(kind: Any, name: str, engine_args: Mapping[str, Any]) -> Any:
    """A model of that class on its device. transformers would draw missing weights at random."""
    arguments = {key: value for key, value in engine_args.items() if key != "max_model_len"}
    device = arguments.pop("device", None) or devices.best_device()
    arguments.setdefault("dtype", devices.cpu_dtype() if device == "cpu" else "auto")
    model, report = kind.from_pretrained(name, output_loading_info=True, **arguments)
    missing = for_text(report["missing_keys"])
    in_backbone = any(key.startswith(model.base_model_prefix) for key in missing)
    owner = name if in_backbone else f"{name} has the wrong head: it"
    refuse_missing(owner, missing, report["unexpected_keys"])
    return (model if "device_map" in arguments else model.to(device)).eval()
