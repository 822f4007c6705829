"""EAGLE-3 heads of random weights, laid out as Speculators and TorchSpec save theirs."""

import json

import torch
from safetensors.torch import save_file
from transformers import LlamaConfig

DRAFT_VOCABULARY = 512


def speculators_head(folder, model, target, tokens=2):
    """As `Eagle3DraftModel.save_pretrained`: the layer's settings are nested, and it names its
    model. Its vocabulary is a part of the model's."""
    greedy = {"proposal_type": "greedy", "speculative_tokens": tokens, "verifier_accept_k": 1}
    settings = {
        "architectures": ["Eagle3DraftModel"],
        "speculators_model_type": "eagle3",
        "speculators_config": {
            "algorithm": "eagle3",
            "default_proposal_method": "greedy",
            "proposal_methods": [greedy],
            "verifier": {"name_or_path": model, "architectures": target.architectures},
        },
        "transformer_layer_config": _layer(target),
        "draft_vocab_size": DRAFT_VOCABULARY,
        "norm_before_residual": True,
        "target_hidden_size": None,
    }
    weights = _weights(target, "layers.0", DRAFT_VOCABULARY)
    weights["d2t"] = torch.zeros(DRAFT_VOCABULARY, dtype=torch.long)  # offsets
    weights["t2d"] = torch.arange(target.vocab_size) < DRAFT_VOCABULARY
    return _save(folder, settings, weights)


def torchspec_head(folder, target):
    """As `tools/convert_to_hf.py` leaves it without pruning: its one layer is `midlayer`."""
    settings = _layer(target) | {
        "architectures": ["LlamaForCausalLMEagle3"],
        "draft_vocab_size": target.vocab_size,
        "torch_dtype": "bfloat16",
        "_torchspec_version": "0.1.0",
    }
    return _save(folder, settings, _weights(target, "midlayer", target.vocab_size))


def _layer(target):
    copied = ("hidden_size", "num_attention_heads", "num_key_value_heads", "head_dim", "vocab_size")
    own = {"num_hidden_layers": 1, "intermediate_size": 64}
    return LlamaConfig(**{name: getattr(target, name) for name in copied}, **own).to_diff_dict()


def _weights(target, layer, vocabulary):
    width = target.hidden_size
    queries = target.num_attention_heads * target.head_dim
    keys = target.num_key_value_heads * target.head_dim
    inner = {
        "self_attn.q_proj": (queries, 2 * width),
        "self_attn.k_proj": (keys, 2 * width),
        "self_attn.v_proj": (keys, 2 * width),
        "self_attn.o_proj": (width, queries),
        "mlp.gate_proj": (64, width),
        "mlp.up_proj": (64, width),
        "mlp.down_proj": (width, 64),
        **dict.fromkeys(("hidden_norm", "input_layernorm", "post_attention_layernorm"), (width,)),
    }
    shapes = {f"{layer}.{name}": shape for name, shape in inner.items()} | {
        "embed_tokens": (target.vocab_size, width),
        "fc": (width, 3 * width),
        "norm": (width,),
        "lm_head": (vocabulary, width),
    }
    generator = torch.Generator().manual_seed(0)
    return {
        f"{name}.weight": (torch.randn(shape, generator=generator) / 50).bfloat16()
        for name, shape in shapes.items()
    }


def _save(folder, settings, weights):
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(settings))
    save_file(weights, folder / "model.safetensors")
    return str(folder)
