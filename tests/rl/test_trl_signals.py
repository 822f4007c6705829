"""What TRL's own `GRPOTrainer` learns from, with a tiny policy and scripted replies."""

from contextlib import contextmanager
from itertools import cycle

import pytest
import torch
from datasets import Dataset
from transformers import TrainerCallback
from trl import GRPOConfig, GRPOTrainer

import ptts
from ptts import rl
from tests.engines.test_weights import built
from tests.scripted import ScriptedEngine, as_strategy, says
from tests.scripted_tools import boxed, cell, interpreter, playing

ROW = {"prompt": [{"role": "user", "content": "Q"}], "answer": "1"}


@pytest.fixture
def trainer_for(_tokenizer, tmp_path):
    """The scripted engine's ids are few and small, so the tiny policy can train on them."""

    @contextmanager
    def trainer_for(engine, rewards, rows=(ROW,), config=None, tools=None, **settings):
        arguments = {
            "use_cpu": True, "bf16": False, "max_steps": 1, "learning_rate": 0.01,
            "per_device_train_batch_size": 4, "per_device_eval_batch_size": 4,
            "num_generations": 4, "max_completion_length": 50, "logging_steps": 1,
            "save_strategy": "no", "report_to": "none", "gradient_checkpointing": False,
            "shuffle_dataset": False, "disable_tqdm": True,
        }  # fmt: skip
        with ptts.Solver(engine=engine, tools=tools) as solver:
            yield GRPOTrainer(
                built("llama"),
                processing_class=_tokenizer,
                reward_funcs=rewards,
                rollout_func=rl.trl_rollout_func(solver, **settings),
                args=GRPOConfig(tmp_path / "out", **arguments | (config or {})),
                train_dataset=Dataset.from_list(list(rows)),
                eval_dataset=Dataset.from_list(list(rows)),
            )

    return trainer_for


def in_turn(*replies):
    left = cycle(replies)
    return ScriptedEngine(lambda ask: next(left))


def logged(trainer, name):
    return trainer.state.log_history[0][name]


def length(completion_ids, **_):
    return [float(len(ids)) for ids in completion_ids]


def test_a_step_with_a_tool_trains_on_sampled_tokens_and_rewards_no_printed_box(trainer_for):
    engine = playing([*cell("a", 3), *boxed(1)], [*cell("b", 3), " unsure", ""])
    with trainer_for(engine, rl.trl_reward, tools=[interpreter("\\boxed{1}")]) as trainer:
        compute_loss, masks = trainer.compute_loss, []

        def spied(model, inputs, **others):
            masks.extend(inputs["tool_mask"].tolist())
            return compute_loss(model, inputs, **others)

        trainer.compute_loss = spied
        trainer.train()
    assert masks == [[1] * 3 + [0] * 7 + [1] * 2] * 4
    assert (logged(trainer, "reward"), logged(trainer, "ptts/tool_calls")) == (0.25, 4)
    assert logged(trainer, "grad_norm") > 0


def test_refill_keeps_a_group_that_the_trainers_rewards_tell_apart(trainer_for):
    engine = in_turn(says(1, 3), says(1, 4))
    with trainer_for(engine, length, refill=3) as trainer:
        trainer.train()
    assert (len(engine.asks), logged(trainer, "ptts/refills")) == (4, 0)


def test_refill_replaces_a_group_that_only_our_grader_tells_apart(trainer_for):
    engine = in_turn(*[says(0), says(1)] * 2, *[says(1, 3), says(1, 5)] * 2)
    with trainer_for(engine, length, refill=3) as trainer:
        trainer.train()
    assert (logged(trainer, "ptts/refills"), logged(trainer, "frac_reward_zero_std")) == (1, 0)
    assert logged(trainer, "ptts/generated_tokens") == engine.generated == 36


def test_refill_needs_no_reference_and_shows_each_row_its_own_columns(trainer_for):
    def near(completion_ids, size, log_extra, **_):
        log_extra("size", size)
        return [float(len(ids) == own) for ids, own in zip(completion_ids, size, strict=True)]

    rows = [{"prompt": "Q", "size": 3}, {"prompt": "Q", "size": 9}]
    engine = ScriptedEngine(lambda ask: says(1, 3 + ask.index))
    with trainer_for(engine, near, rows, {"num_generations": 2}, refill=2) as trainer:
        trainer.train()
    assert (len(engine.asks), logged(trainer, "ptts/refills")) == (8, 2)
    assert list(trainer._logs["extra"]["size"]) == [3, 3, 9, 9]


@pytest.mark.parametrize(
    ("aggregation", "refills"), [("sum_then_normalize", 1), ("normalize_then_sum", 0)]
)
def test_refill_weighs_rewards_as_the_trainer_does(trainer_for, aggregation, refills):
    async def twice(completion_ids, **_):
        return [2.0 * len(ids) for ids in completion_ids]

    config = {"reward_weights": [2, -1], "multi_objective_aggregation": aggregation}
    engine = in_turn(says(1, 3), says(0, 4))
    with trainer_for(engine, [length, twice], config=config, refill=1) as trainer:
        trainer.train()
    assert logged(trainer, "ptts/refills") == refills


@pytest.mark.parametrize("settings", [{"oversample": 4}, {"strategy": "race"}], ids=str)
def test_evaluation_is_plain_sampling(trainer_for, settings):
    engine = in_turn(says(1, 3), says(0, 30))
    with trainer_for(engine, rl.trl_reward, **settings) as trainer:
        assert trainer.evaluate()["eval_reward"] == 0.5
    assert engine.generated == 66


def test_a_pruned_row_leaves_the_baseline_of_every_reward_function(trainer_for):
    async def two_of_four(ctx):
        await ctx.wait(ctx.start(4)[:2])

    engine = ScriptedEngine([says(1, 3), says(1, 5), says(1, 40), says(1, 40)])
    with trainer_for(engine, [rl.trl_reward, length], strategy=as_strategy(two_of_four)) as trainer:
        trainer.train()
    assert logged(trainer, "reward") == 1 + 4
    assert list(trainer._logs["advantages"]) == pytest.approx([-0.707, 0.707, 0, 0], abs=0.001)


def test_the_solver_has_the_latest_weights_in_a_callback_and_after_training(trainer_for):
    class Engine(ScriptedEngine):
        def load_weights(self, weights):
            self.head = weights["lm_head.weight"].clone()

    class Check(TrainerCallback):
        def on_step_end(self, *_, model, **__):
            heads.append(model.lm_head.weight.detach().clone())
            current.append(engine.head.equal(heads[-1]))

    engine, heads, current = Engine(lambda ask: says(1, 3 + ask.index)), [], []
    with trainer_for(engine, length, config={"max_steps": 2}) as trainer:
        trainer.add_callback(Check())
        trainer.train()
    assert current == [True, True]
    assert engine.head.equal(trainer.model.lm_head.weight)
    assert not torch.equal(*heads)


@pytest.mark.parametrize("name", ["n", "seed", "reward", "group_reward", "advantage"])
def test_the_hook_refuses_what_the_trainer_decides(name):
    with pytest.raises(ptts.PttsError, match="is the trainer's"):
        rl.trl_rollout_func(**{name: 1})
