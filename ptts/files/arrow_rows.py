"""Rows from Parquet files and Hugging Face data sets. Their libraries load only when needed."""

import re
from collections.abc import Iterable, Iterator
from importlib import import_module
from pathlib import Path
from typing import IO, Any

from ptts.core.errors import UsageError, describe, install_hint
from ptts.files.row import Located

_BATCH = 64
_DATA_SET = re.compile(
    r"(?P<hub>hf:)?(?P<name>[^:@]+)(:(?P<config>[^:@/]+))?(@(?P<split>[^@/]+))?", re.DOTALL
)
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_FILE_ENDING = re.compile(r"\.(jsonl?|ndjson|[ct]sv|txt|parquet|gz|bz2|xz|xlsx?)$", re.IGNORECASE)


def parquet_rows(file: IO[bytes], name: str) -> Iterator[Located]:
    parquet, arrow = _library("pyarrow.parquet", "parquet"), _library("pyarrow", "parquet")
    try:
        yield from _located(parquet.ParquetFile(file).iter_batches(_BATCH, use_threads=False), name)
    except (arrow.ArrowException, OSError, UnicodeError) as error:
        raise UsageError(f"{name}: not a readable Parquet file ({describe(error)})") from error


def is_data_set(source: str) -> bool:
    """A folder, or what can only be a name on the hub: a mistyped path is not sent there."""
    if not (parts := _DATA_SET.fullmatch(source)):
        return Path(source).is_dir()
    name = parts["name"]
    if parts["hub"] or Path(name).is_dir():
        return True
    is_path = _FILE_ENDING.search(name) or Path(name).parent.is_dir()
    return bool(_HUB_NAME.fullmatch(name)) and not is_path


def load_data_set(source: str) -> Any:
    """`NAME[:CONFIG][@SPLIT]`. The split is by default the only one, or else `test`."""
    datasets = _library("datasets", "datasets")
    parts = None if Path(source).is_dir() else _DATA_SET.fullmatch(source)
    name, config, split = parts.group("name", "config", "split") if parts else (source, None, None)
    try:
        if any(Path(name, saved).is_file() for saved in ("state.json", "dataset_dict.json")):
            splits = datasets.load_from_disk(name)
        else:
            splits = datasets.load_dataset(name, config, split=split)
    except Exception as error:  # The library raises a dozen kinds, with no base in common.
        cause = describe(error.__cause__ or error)
        raise UsageError(f"{source}: neither a file nor a data set that loads ({cause})") from error
    if not isinstance(splits, dict):
        return splits
    split = split or (next(iter(splits)) if len(splits) == 1 else "test")
    if split not in splits:
        raise UsageError(
            f"{source}: end the name with @ and one of its splits: {', '.join(splits)}"
        )
    return splits[split]


def data_set_rows(data_set: Any, name: str) -> Iterator[Located]:
    return _located(data_set.with_format("arrow").iter(_BATCH), name)


def _located(batches: Iterable[Any], name: str) -> Iterator[Located]:
    rows = (row for batch in batches for row in batch.to_pylist())
    return ((f"{name}, row {number}", row) for number, row in enumerate(rows, 1))


def _library(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise UsageError(
            f"this input needs {module.partition('.')[0]}: {install_hint(extra)}"
        ) from error
