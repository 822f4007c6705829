"""The transformers engine against `model.generate`, with all the traces in one batch."""

from argparse import Namespace

from harness import TEMPERATURE, Job, arguments, in_fresh_processes, print_rate
from solving import solving


def model_generate(args: Namespace) -> dict[str, Job]:
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    from ptts.engines.devices import best_device, cpu_dtype

    device = best_device()
    dtype = cpu_dtype() if device == "cpu" else "auto"
    model = AutoModelForCausalLM.from_pretrained(args.model, dtype=dtype).to(device)
    tokenizer = AutoTokenizer.from_pretrained(args.model, padding_side="left")
    ends = torch.tensor(model.generation_config.eos_token_id, device=device)
    torch.manual_seed(args.seed)

    def job(questions: list[str], n: int, max_tokens: int) -> int:
        chats = [[{"role": "user", "content": question}] for question in questions]
        batch = tokenizer.apply_chat_template(
            chats, add_generation_prompt=True, padding=True, return_tensors="pt"
        ).to(device)
        sampling = {"do_sample": True, "temperature": TEMPERATURE, "top_k": 0, "top_p": 1.0}
        rows = model.generate(
            **batch, **sampling, num_return_sequences=n, max_new_tokens=max_tokens
        )
        ended = torch.isin(rows[:, batch["input_ids"].shape[1] :], ends).int()
        # Up to and including each row's first end token: the padding after it is no output.
        return int((ended.cumsum(1) - ended == 0).sum())

    return {"model.generate": job}


if __name__ == "__main__":
    ours = solving("vote", "transformers")
    rounds = in_fresh_processes(arguments(problems=2, scalable=False), model_generate, ours)
    print_rate(rounds, "vote", "model.generate")
