import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from ptts.engines import DEMO_MODEL


@pytest.fixture
def tiny_model(tmp_path):
    """Saves a model of random weights with the small model's tokenizer; returns its folder."""

    def save(kind="llama", template=..., generation=None, weights=True, **config):
        tokenizer = AutoTokenizer.from_pretrained(DEMO_MODEL)
        if template is not ...:
            tokenizer.chat_template = template
        sizes = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 2}
        heads = {"num_attention_heads": 2, "num_key_value_heads": 1, "head_dim": 32}
        ids = {"vocab_size": len(tokenizer), "bos_token_id": 1, "eos_token_id": 2}
        config = AutoConfig.for_model(kind, **sizes | heads | ids | config)
        tokenizer.save_pretrained(tmp_path)
        config.save_pretrained(tmp_path)
        if weights:
            torch.manual_seed(0)
            AutoModelForCausalLM.from_config(config).save_pretrained(tmp_path)
        if generation:
            (tmp_path / "generation_config.json").write_text(generation)
        return str(tmp_path)

    return save
