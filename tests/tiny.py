"""Reward models of random weights, laid out like the published ones, and a plain pass of each.

The passes follow the makers' own recipes, one input at a time, and share no code with ptts.
"""

import torch
from safetensors.torch import load_file, save_file
from transformers import (
    AutoConfig,
    AutoModel,
    AutoModelForCausalLM,
    AutoModelForSequenceClassification,
    AutoTokenizer,
)

from ptts.engines import DEMO_MODEL

WIDTH = 64
CONTEXT = 256
_KINDS = {
    "outcome": "qwen3",
    "qwen": "qwen2",
    "skywork": "qwen2",
    "rlhflow": "llama",
    "math-shepherd": "mistral",
}
_STEP_HEADS = {
    "qwen": ("Qwen2ForProcessRewardModel", {"score.0": WIDTH, "score.2": 2}),
    "skywork": ("Qwen2ForPrmModel", {"v_head.summary": 1}),
}


def save(folder, format_, kind=None, **settings):
    tokenizer = AutoTokenizer.from_pretrained(DEMO_MODEL)
    tokenizer.add_tokens(["<extra_0>", " ки"])
    config = AutoConfig.for_model(
        kind or _KINDS[format_],
        hidden_size=WIDTH,
        intermediate_size=WIDTH,
        num_hidden_layers=2,
        num_attention_heads=2,
        num_key_value_heads=1,
        head_dim=32,
        vocab_size=len(tokenizer) + 8,
        max_position_embeddings=CONTEXT,
        initializer_range=0.2,  # wide, so that a wrong position gives a plainly wrong score
        **({"num_labels": 1} if format_ == "outcome" else {}) | settings,
    )
    if kind == "bert":
        tokenizer.chat_template = None
        tokenizer.model_input_names = ["input_ids", "token_type_ids", "attention_mask"]
        tokenizer.init_kwargs["model_input_names"] = tokenizer.model_input_names
    torch.manual_seed(0)
    auto = AutoModelForSequenceClassification if format_ == "outcome" else AutoModelForCausalLM
    auto.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    if format_ in _STEP_HEADS:
        architecture, layers = _STEP_HEADS[format_]
        weights = load_file(folder / "model.safetensors")
        for name, size in layers.items():
            weights[f"{name}.weight"] = torch.randn(size, WIDTH) / 8
            weights[f"{name}.bias"] = torch.randn(size)
        save_file(weights, folder / "model.safetensors", {"format": "pt"})
        config.architectures = [architecture]
        config.save_pretrained(folder)
    return str(folder)


class Plain:
    def __init__(self, folder, format_):
        auto = {"outcome": AutoModelForSequenceClassification, "qwen": AutoModel}
        auto["skywork"] = AutoModel
        self.model = auto.get(format_, AutoModelForCausalLM).from_pretrained(folder).eval()
        self.model.requires_grad_(False)
        self.tokenizer = AutoTokenizer.from_pretrained(folder)
        self.weights = load_file(f"{folder}/model.safetensors")
        self.scores = getattr(self, format_.replace("-", "_"))

    def outcome(self, problem, response):
        if not self.tokenizer.chat_template:
            inputs = self.tokenizer(problem, response, return_tensors="pt")
            return self.model(**inputs).logits[0].tolist()
        return self.model(self.chat(user=problem, assistant=response)).logits[0].tolist()

    def qwen(self, problem, response):
        ids = self.chat(
            system="Please reason step by step, and put your final answer within \\boxed{}.",
            user=problem,
            assistant="<extra_0>".join(response.split("\n\n")) + "<extra_0>",
        )
        hidden = self.model(ids).last_hidden_state[ids == self.id("<extra_0>")]
        return (
            self.linear("score.2", self.linear("score.0", hidden).relu()).softmax(-1)[:, 1].tolist()
        )

    def skywork(self, problem, response):
        ids = self.tokenizer.encode(self.tokenizer.bos_token + problem + "\n")
        flags = [False] * len(ids)
        for line in response.split("\n"):
            piece = self.tokenizer.encode(line)
            ids, flags = [*ids, *piece, self.id("\n")], [*flags, *[False] * len(piece), True]
        hidden = self.model(torch.tensor([ids])).last_hidden_state[0, flags]
        return self.linear("v_head.summary", hidden).sigmoid()[:, 0].tolist()

    def rlhflow(self, problem, response):
        messages, scores = [], []
        for step in f"{problem} {response}".split("\n\n"):
            messages.append({"role": "user", "content": step})
            logits = self.model(self.render(messages, add_generation_prompt=True)).logits[0, -1]
            scores.append(logits[[self.id("+"), self.id("-")]].softmax(-1)[0].item())
            messages.append({"role": "assistant", "content": "+"})
        return scores

    def math_shepherd(self, problem, response):
        lines = [f"Step {k}: {step} ки" for k, step in enumerate(response.split("\n\n"), 1)]
        ids = torch.tensor([self.tokenizer.encode(f"{problem} " + "\n".join(lines))])
        logits = self.model(ids).logits[ids == self.id(" ки")]
        return logits[:, [self.id(" +"), self.id(" -")]].softmax(-1)[:, 0].tolist()

    def chat(self, **turns):
        return self.render([{"role": role, "content": text} for role, text in turns.items()])

    def render(self, messages, **options):
        encoded = self.tokenizer.apply_chat_template(messages, return_tensors="pt", **options)
        return encoded["input_ids"]

    def id(self, text):
        [id_] = self.tokenizer.encode(text)
        return id_

    def linear(self, name, hidden):
        return hidden @ self.weights[f"{name}.weight"].T + self.weights[f"{name}.bias"]


def save_diffusion(folder, canvas_length=16, **denoising):
    """A DiffusionGemma with a token for each byte. A window is shorter than a prompt."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers
    from transformers import DiffusionGemmaForBlockDiffusion, PreTrainedTokenizerFast

    names = ["<pad>", "<eos>", "<bos>", *sorted(pre_tokenizers.ByteLevel.alphabet())]
    bytewise = Tokenizer(models.BPE({name: id_ for id_, name in enumerate(names)}, []))
    bytewise.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    bytewise.decoder = decoders.ByteLevel()
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=bytewise, pad_token="<pad>", eos_token="<eos>", bos_token="<bos>"
    )
    tokenizer.chat_template = "<bos>{% for m in messages %}{{ m.content }}\n{% endfor %}>"
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "head_dim": 16}
    sizes |= {"num_attention_heads": 2, "num_key_value_heads": 1}
    text = {"vocab_size": len(names), "max_position_embeddings": 4096, "sliding_window": 24}
    text |= {"num_experts": 2, "top_k_experts": 1, "moe_intermediate_size": 16}
    text |= {"layer_types": ["sliding_attention", "full_attention"], "global_head_dim": 16}
    config = AutoConfig.for_model(
        "diffusion_gemma",
        text_config=sizes | text | {"initializer_range": 0.2},
        vision_config=sizes | {"num_hidden_layers": 1, "position_embedding_size": 4},
        canvas_length=canvas_length,
        initializer_range=0.2,
    )
    torch.manual_seed(0)
    model = DiffusionGemmaForBlockDiffusion(config)
    model.generation_config.update(eos_token_id=1, pad_token_id=0, **denoising)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)
