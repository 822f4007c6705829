"""GRPO on live ptts rollouts, small enough for a CPU: python examples/train_with_trl.py

With `--tool python` the model may run code. Its output is masked, and so is not trained on.
"""

import json
from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory

from datasets import Dataset
from trl import GRPOConfig, GRPOTrainer

import ptts
from ptts import rl

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--tool", action="append", help="as for ptts solve")
    parser.add_argument("--steps", type=int, default=3)
    arguments = parser.parse_args()

    problems = map(json.loads, Path(__file__).with_name("problems.jsonl").read_text().splitlines())
    rows = [
        {"prompt": [{"role": "user", "content": each["problem"]}], "answer": each["answer"]}
        for each in problems
    ]
    solver = ptts.Solver(MODEL, engine="transformers", instruction="", tools=arguments.tool)
    with solver, TemporaryDirectory() as folder:
        config = GRPOConfig(
            folder,
            max_steps=arguments.steps,
            num_generations=4,
            per_device_train_batch_size=8,
            max_completion_length=80,
            temperature=1.0,
            bf16=False,
            gradient_checkpointing=False,
            logging_steps=1,
            save_strategy="no",
            report_to="none",
        )
        trainer = GRPOTrainer(
            MODEL,
            args=config,
            train_dataset=Dataset.from_list(rows),
            reward_funcs=rl.trl_reward,
            # A group whose rewards are all equal teaches nothing, so it is sampled again.
            rollout_func=rl.trl_rollout_func(solver, refill=3),
        )
        trainer.train()


if __name__ == "__main__":
    main()
