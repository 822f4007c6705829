"""Fits DeepPrune's pair judge (arXiv 2510.08483) as a cross-encoder."""

import json
import logging
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from importlib.util import find_spec
from math import ceil
from pathlib import Path
from random import Random
from statistics import fmean
from typing import Any

from ptts.core.errors import ModelError, UsageError, install_hint
from ptts.core.problem import Problem
from ptts.engines.checkpoints import refuse_missing
from ptts.engines.loading import explained, read_config
from ptts.eval.judge_pairs import Pair, auroc, labelled_pairs, split_by_problem, subsample
from ptts.eval.judge_settings import Training
from ptts.judges.trained import CARD, JUDGE_FORMAT, SAME, TrainedJudge

log = logging.getLogger("ptts")

_WARM_UP_SHARE = 0.1
_LOG_LINES = 10


@dataclass(frozen=True)
class Report:
    trained_problems: int
    trained_pairs: int
    held_out_problems: int
    held_out_pairs: int
    held_out_same: float
    auroc: float | None
    auroc_within_problems: float | None


def check_folder(folder: Path, *, overwrite: bool) -> None:
    """Saving writes a config.json, so it must never land on another model."""
    if not (folder / CARD).exists():
        if folder.is_dir() and any(folder.iterdir()):
            raise UsageError(f"{folder} holds other files. Choose a new or an empty folder.")
    elif not overwrite:
        raise UsageError(f"{folder} holds a judge. Choose another folder, or pass --overwrite.")


def train_judge(problems: Iterable[Problem], folder: Path, training: Training) -> Report:
    """Saves the judge, then tests what was saved on problems that it has not seen."""
    if find_spec("sentence_transformers") is None:
        raise ModelError(f"training needs sentence-transformers: {install_hint('embeddings')}")
    sides = split_by_problem(
        labelled_pairs(problems, training.depth), training.held_out, training.seed
    )
    seen, unseen = (subsample(side, training.max_pairs, training.seed) for side in sides)
    fit(seen, folder, training)
    scores = trained_scores(folder, unseen, training.device)
    report = Report(
        trained_problems=len({pair.problem for pair in seen}),
        trained_pairs=len(seen),
        held_out_problems=len({pair.problem for pair in unseen}),
        held_out_pairs=len(unseen),
        held_out_same=fmean(pair.same for pair in unseen),
        auroc=auroc(scores, unseen),
        auroc_within_problems=auroc(scores, unseen, within=True),
    )
    _write_card(folder, training, report=asdict(report))
    return report


def fit(pairs: Sequence[Pair], folder: Path, training: Training) -> None:
    if len({pair.same for pair in pairs}) < 2:
        kind = "agree" if pairs[0].same else "differ"
        raise UsageError(f"all {len(pairs)} training pairs {kind}, so there is nothing to learn")
    import torch

    folder.mkdir(parents=True, exist_ok=True)
    advice = "Set a lower batch_size or max_length."
    with explained(f"cannot train {training.base}", advice), torch.random.fork_rng(devices=[]):
        torch.manual_seed(training.seed)
        model, tokenizer = _load_base(training)
        _optimise(model, tokenizer, schedule(pairs, training), training)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    _write_card(folder, training)


def trained_scores(folder: Path, pairs: Sequence[Pair], device: str | None = None) -> list[float]:
    classify = TrainedJudge(str(folder), device=device).classifier.load()
    return [verdict.logits[SAME] for verdict, _ in classify([(p.first, p.second) for p in pairs])]


def schedule(pairs: Sequence[Pair], training: Training) -> list[list[Pair]]:
    """The batches of all epochs. Each pair comes either way round, as order means nothing."""
    random, size = Random(training.seed), training.batch_size
    epoch = [pair for pair in pairs for _ in range(1 if pair.same else training.oversample)]
    shown = [
        pair._replace(first=pair.second, second=pair.first) if random.random() < 0.5 else pair
        for _ in range(training.epochs)
        for pair in random.sample(epoch, len(epoch))
    ]
    return [shown[start : start + size] for start in range(0, len(shown), size)]


def focal_loss(logits: Any, same: Any, alpha: float, gamma: float) -> Any:
    """The mean of -alpha_t (1 - p_t)^gamma ln p_t."""
    from torch.nn.functional import logsigmoid

    margin = logits.where(same, -logits)
    weight = same * alpha + ~same * (1 - alpha)
    return -(weight * (gamma * logsigmoid(-margin)).exp() * logsigmoid(margin)).mean()


def _load_base(training: Training) -> tuple[Any, Any]:
    import torch
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    from ptts.engines.devices import best_device

    config = read_config(training.base)
    config.id2label, config.label2id = {0: SAME}, {SAME: 0}
    tokenizer = AutoTokenizer.from_pretrained(training.base, truncation_side="left")
    context = min(tokenizer.model_max_length, config.max_position_embeddings)
    tokenizer.model_max_length = min(training.max_length or context, context)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    config.pad_token_id = tokenizer.pad_token_id
    loading = {"dtype": torch.float32, "ignore_mismatched_sizes": True, "output_loading_info": True}
    model, report = AutoModelForSequenceClassification.from_pretrained(
        training.base, config=config, **loading
    )
    backbone = (key for key in report["missing_keys"] if key.startswith(model.base_model_prefix))
    untrained = (key for key in backbone if ".pooler." not in key)  # that is part of the new head
    refuse_missing(training.base, untrained, report["unexpected_keys"])
    # A reranker is sure that two traces of one problem belong together. Start undecided.
    *_, output = (layer for layer in model.modules() if isinstance(layer, torch.nn.Linear))
    for weights in output.parameters():
        torch.nn.init.zeros_(weights)
    return model.to(training.device or best_device()).train(), tokenizer


def _optimise(model: Any, tokenizer: Any, batches: list[list[Pair]], training: Training) -> None:
    import torch
    from transformers import get_linear_schedule_with_warmup

    steps = len(batches)
    optimiser = torch.optim.AdamW(model.parameters(), lr=training.learning_rate)
    rate = get_linear_schedule_with_warmup(optimiser, int(_WARM_UP_SHARE * steps), steps)
    losses = []
    for step, batch in enumerate(batches, 1):
        texts = [(pair.first, pair.second) for pair in batch]
        inputs = tokenizer(texts, truncation=True, padding=True, return_tensors="pt")
        logits = model(**inputs.to(model.device)).logits[:, 0]
        same = torch.tensor([pair.same for pair in batch], device=model.device)
        loss = focal_loss(logits, same, training.alpha, training.gamma)
        if not loss.isfinite():
            raise ModelError(f"training diverged at step {step}: set a lower learning_rate")
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()
        optimiser.zero_grad()
        rate.step()
        losses.append(loss.item())
        if step % ceil(steps / _LOG_LINES) == 0:
            log.info("Step %d of %d: loss %.4f", step, steps, fmean(losses))
            losses.clear()


def _write_card(folder: Path, training: Training, **more: Any) -> None:
    card = {"format": JUDGE_FORMAT, "depth": training.depth, "training": asdict(training), **more}
    (folder / CARD).write_text(json.dumps(card, indent=2) + "\n", encoding="utf-8")
