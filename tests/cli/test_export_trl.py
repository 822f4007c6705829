import torch
from datasets import load_dataset
from trl import SFTConfig, SFTTrainer

from tests.cli.test_shards import write


def test_trl_takes_a_step_on_an_export(cli, tiny_model, tmp_path):
    texts = ["<think>\nOne and one.\n</think>\n\n\\boxed{2}", "\\boxed{3}", "It is \\boxed{2}."]
    samples = [{"tokens": 9, "text": text} for text in texts]
    write("r.jsonl", [{"problem": "1 + 1?", "answer": 2, "samples": samples}])
    assert (
        cli("export", "r.jsonl", "--format", "sft", "--correct", "-o", "sft.jsonl").exit_code == 0
    )
    chats = load_dataset(
        "json", data_files="sft.jsonl", split="train", cache_dir=tmp_path / "cache"
    )
    config = SFTConfig(
        "out", max_steps=1, use_cpu=True, bf16=False, report_to=[], save_strategy="no"
    )
    trainer = SFTTrainer(tiny_model(), config, train_dataset=chats)
    before = trainer.model.lm_head.weight.detach().clone()
    trainer.train()
    assert not torch.equal(trainer.model.lm_head.weight, before)
    read = [trainer.processing_class.decode(row["input_ids"]) for row in trainer.train_dataset]
    assert [text.partition("assistant\n")[2] for text in read] == [
        f"{text}<|im_end|>\n" for text in texts[::2]
    ]
