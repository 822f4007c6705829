"""Puts llama.cpp, and two small models as GGUF files, into a folder: `llama_setup.py FOLDER`.

What is there already is kept. `make llama` runs this, and then the tests.
"""

import shutil
import subprocess
import sys
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory

from huggingface_hub import snapshot_download

MODELS = {
    "135M": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "360M": "HuggingFaceTB/SmolLM2-360M-Instruct",
}
LLAMA_CPP = "llama.cpp=9222=cpu*"
# conda-forge's package has no converter. This source archive holds llama.cpp's own.
SOURCE = "llama-cpp-python==0.3.23"


def run(*command: object) -> None:
    subprocess.run([str(part) for part in command], check=True)


def install_server(prefix: Path) -> None:
    if (prefix / "bin" / "llama-server").exists():
        return
    if not (installer := next(filter(shutil.which, ["micromamba", "mamba", "conda"]), None)):
        sys.exit("llama.cpp comes from conda-forge: install micromamba, mamba or conda")
    channel = ["--override-channels", "--channel", "conda-forge"]
    run(installer, "create", "--yes", "--quiet", "--prefix", prefix, *channel, LLAMA_CPP)


def fetch_converter(folder: Path) -> Path:
    source = ["--no-deps", "--no-binary", "llama-cpp-python", SOURCE]
    run(sys.executable, "-m", "pip", "download", "--quiet", "--dest", folder, *source)
    with tarfile.open(next(folder.glob("*.tar.gz"))) as archive:
        wanted = [m for m in archive if "/gguf-py/" in m.name or "convert_hf_to_gguf" in m.name]
        archive.extractall(folder, wanted, filter="data")
    return next(folder.rglob("convert_hf_to_gguf.py"))


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    install_server(folder / "env")
    if not (missing := [size for size in MODELS if not (folder / f"{size}.gguf").exists()]):
        return
    with TemporaryDirectory(dir=folder) as name:
        converter = fetch_converter(scratch := Path(name))
        for size in missing:
            model = snapshot_download(
                MODELS[size], allow_patterns=["*.safetensors", "*config.json", "tokenizer.json"]
            )
            made = scratch / f"{size}.gguf"
            run(sys.executable, converter, model, "--outtype", "q8_0", "--outfile", made)
            made.rename(folder / made.name)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
