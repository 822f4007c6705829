"""Takes one step of TRL's SFTTrainer on a file of `ptts export --format sft`.

python examples/train_sft.py sft.jsonl HuggingFaceTB/SmolLM2-135M-Instruct
"""

import sys
from tempfile import TemporaryDirectory

import torch
from datasets import load_dataset
from trl import SFTConfig, SFTTrainer


def main(chats: str, model: str) -> None:
    has_gpu = torch.cuda.is_available()
    with TemporaryDirectory() as scratch:
        data = load_dataset("json", data_files=chats, split="train", cache_dir=scratch)
        config = SFTConfig(
            scratch,
            max_steps=1,
            per_device_train_batch_size=2,
            use_cpu=not has_gpu,
            bf16=has_gpu,
            save_strategy="no",
            report_to=[],
        )
        loss = SFTTrainer(model, config, train_dataset=data).train().training_loss
    print(f"The loss of the first step is {loss:.3f}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
