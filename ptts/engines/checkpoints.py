"""A checkpoint's files, and the refusal of weights that a library would make up."""

import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from fnmatch import fnmatch
from math import prod
from pathlib import Path
from typing import Any

from ptts.core.errors import ModelError, UsageError

# A repository may hold the same weights in several of these forms.
_FORMS = ("model*.safetensors", "*.safetensors", "pytorch_model*.bin", "adapter_model.bin")
_MARKS = ("config.json", "adapter_config.json", "params.json", "model.safetensors")
_NOT_FOR_TEXT = re.compile(r"vision|visual|image|audio|speech|projector|\bmtp")


def for_text(names: Iterable[str]) -> set[str]:
    """Without the parts of a model that a text never passes through."""
    return {name for name in names if not _NOT_FOR_TEXT.search(name)}


def refuse_missing(owner: str, missing: Iterable[str], spare: Iterable[str] = ()) -> None:
    if missing := sorted(for_text(missing)):
        more = f" and {len(missing) - 1:,} more" if len(missing) > 1 else ""
        stray = min(for_text(spare), default=None)
        hint = f". It holds names that the model lacks, such as {stray}" if stray else ""
        raise ModelError(f"{owner} holds no weights for {missing[0]}{more}{hint}")


def refuse_stray(adapter: str, stray: Iterable[str]) -> None:
    if first := min(for_text(stray), default=None):
        raise ModelError(f"the LoRA adapter {adapter} does not fit: the model has no {first}")


def required(model: Any, names: Iterable[str]) -> list[str]:
    """Those that the model's class does not allow a checkpoint to leave out."""
    optional = getattr(model, "_keys_to_ignore_on_load_missing", None) or ()
    return [name for name in names if not any(re.search(each, name) for each in optional)]


def cached_folder(model: str, revision: str | None, cache: str | None = None) -> Path | None:
    """A Hub model's snapshot, if it has been downloaded. The folder is named after its commit."""
    with suppress(ImportError, OSError, ValueError):  # the last for a name that is no id
        from huggingface_hub import try_to_load_from_cache

        for name in _MARKS:
            if isinstance(found := try_to_load_from_cache(model, name, cache, revision), str):
                return Path(found).parent
    return None


def weight_files(model: str, revision: str | None = None, cache: str | None = None) -> list[Path]:
    """Those in a folder, or those of a Hub model that have been downloaded."""
    if not (folder := Path(model)).is_dir():
        folder = cached_folder(model, revision, cache) or folder
    return [folder / name for name in _in_one_form([path.name for path in folder.glob("*")])]


def weight_bytes(model: str, revision: str | None = None) -> int:
    """Known before any download. It is 0 for a model that cannot be found: its load says why."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url, model_info

    if not Path(model).is_dir():
        with suppress(Exception):
            files = model_info(model, revision=revision).siblings or ()
            names = _in_one_form([file.rfilename for file in files if "/" not in file.rfilename])
            # Asked one by one, as a mirror may list files without their sizes.
            urls = (hf_hub_url(model, name, revision=revision) for name in names)
            return sum(get_hf_file_metadata(url).size or 0 for url in urls)
    return sum(path.stat().st_size for path in weight_files(model, revision))


def tensor_sizes(files: Iterable[Path]) -> dict[str, int]:
    """The number of elements under each name. No tensor is read."""
    import torch
    from safetensors import safe_open

    sizes: dict[str, int] = {}
    for path in files:
        try:
            if path.suffix == ".bin":
                tensors = torch.load(path, map_location="meta", weights_only=True)
                sizes |= {name: tensor.numel() for name, tensor in tensors.items()}
                continue
            with safe_open(path, "pt") as file:
                names = file.keys()
                sizes |= {name: prod(file.get_slice(name).get_shape()) for name in names}
        except Exception as error:
            raise UsageError(f"cannot read the weights in {path}: {error}") from error
    return sizes


def _in_one_form(names: Collection[str]) -> list[str]:
    forms = (sorted(name for name in names if fnmatch(name, form)) for form in _FORMS)
    return next(filter(None, forms), [])
