"""Taking up a run of format 1, which stored what was asked for and not what that came to."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from ptts.core.families import THINK
from ptts.core.problem import Question
from ptts.core.sampling import NEUTRAL
from ptts.engines.chat import ChatFormat
from ptts.engines.loading import hub_arguments
from ptts.eval.settings import as_flags
from ptts.files.differences import differences
from ptts.files.journal import Journal
from ptts.files.sidecar import RESOLVED_FLAGS
from ptts.runtime.registry import Origin
from ptts.scheduler.live import LiveModel

log = logging.getLogger("ptts")

_BEGUN = "was begun by an earlier ptts"


def check_finished(journal: Journal, origins: Mapping[str, Origin]) -> None:
    if stated := "; ".join(differences({}, journal.sidecar.stated)):
        raise journal.refusal(f"belongs to another run: {stated}")
    if doubts := _doubts(origins):
        log.warning("%s holds the results of an earlier ptts, and %s.", journal.path, doubts)


def check_unfinished(
    journal: Journal, origins: Mapping[str, Origin], flags: Mapping[str, Any]
) -> None:
    if doubts := _doubts(origins):
        raise journal.refusal(f"{_BEGUN}, and {doubts}", "Finish it with that ptts, choose")
    if flags.get("base_url") and not flags.get("model"):
        raise journal.refusal(
            f"{_BEGUN}, which did not store the server's model",
            "To go on, name that model with --model. Or choose",
        )


def check_loaded(
    journal: Journal, flags: Mapping[str, Any], model: LiveModel, resolved: Mapping[str, Any]
) -> None:
    """It goes on only under the values that its defaults had then."""
    given = {key: value for key, value in journal.sidecar.settings.items() if value is not None}
    then = _defaults(model, flags) | given
    then.setdefault("length_scale", min(then["max_tokens"], model.engine.capacity.context_length))
    stated = journal.sidecar.stated
    wanted = {
        flag: then.get(flag, NEUTRAL.get(flag))
        for flag in RESOLVED_FLAGS
        if flag not in ("model", "engine", *given) and (flag in then or flag in stated)
    }
    # The limit that is stated moves the length scale with it.
    now = {**resolved, "max_tokens": stated.get("max_tokens")}
    if not flags.get("length_scale"):
        now["length_scale"] = min(model.length_scale, then["max_tokens"])
    if changed := {flag: value for flag, value in wanted.items() if now.get(flag) != value}:
        raise journal.refusal(
            f"{_BEGUN}, whose defaults were others", f"To go on, add {as_flags(changed)}. Or choose"
        )


def _doubts(origins: Mapping[str, Origin]) -> str:
    doubts = (
        f"the rule of {each.name} has changed since"
        if each.revision
        else f"nothing says whether {each.name} is the code that it ran"
        for each in origins.values()
        if each.revision != 1
    )
    return "; ".join(dict.fromkeys(doubts))


def _defaults(model: LiveModel, flags: Mapping[str, Any]) -> dict[str, Any]:
    chat, values = model.engine.format, {"temperature": 0.7}
    if isinstance(chat, ChatFormat):
        from transformers import GenerationConfig

        hub_args = hub_arguments(flags.get("engine_args") or {})
        with suppress(OSError):
            config = GenerationConfig.from_pretrained(chat.model, local_files_only=True, **hub_args)
            values |= {k: v for k, v in config.to_diff_dict().items() if v is not None}
        limit, values = _limit(chat), NEUTRAL | values
    elif model.name == "server":
        limit, values = 4096, values | {"top_p": 1.0}
    else:
        limit, values = chat.sampling.max_tokens, {}
    values = {key: value for key, value in values.items() if key in NEUTRAL}
    return values | {"max_tokens": min(limit, int(0.8 * model.engine.capacity.context_length))}


def _limit(chat: ChatFormat) -> int:
    prompt = chat.tokenizer.decode(chat.prompt(Question("?"))[0])
    can_think = THINK.open.removeprefix("<") in str(chat.tokenizer.chat_template)  # either marker
    if can_think and not prompt.rstrip().endswith(THINK.close):
        return 32_768
    layers, width = (getattr(chat.config, key, 0) for key in ("num_hidden_layers", "hidden_size"))
    return 256 if 0 < 12 * layers * width**2 < 500_000_000 else 2_048
