"""Any OpenAI-compatible server. What it can do is found out by asking it for a token or two."""

import logging
from contextlib import suppress
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from threading import Event

from ptts.concurrency.loop import LoopThread
from ptts.core.engine import Capacity, Request
from ptts.core.errors import ModelError, UnavailableError, UsageError, unknown
from ptts.core.problem import Question
from ptts.core.sampling import Sampling
from ptts.engines.chat import ChatFormat
from ptts.engines.loading import LOGPROBS_MODES, ModelSpec, explained
from ptts.engines.server.client import Client, Json
from ptts.engines.server.dialect import Dialect
from ptts.engines.server.engine import ServerEngine
from ptts.engines.server.kinds import identify
from ptts.engines.server.pieces import PieceFormat
from ptts.engines.server.stream import Stream

log = logging.getLogger("ptts")

_UNKNOWN_CONTEXT = 131_072


def connect(spec: ModelSpec) -> ServerEngine:
    if spec.lora:
        raise UsageError("a server has its own adapters: name one with --model")
    client, thread = Client(spec), LoopThread("ptts-server")
    try:
        return thread.call(_connect(thread, client, spec))
    except BaseException:
        thread.call(client.close())
        thread.close()
        raise


def served_model(spec: ModelSpec) -> Json:
    """What the server lists of the model that `connect` would use. Nothing is generated."""
    impatient = {**spec.engine_args, "retries": 0, "timeout": 10, "rate_limit_wait": 0}
    client, thread = Client(replace(spec, engine_args=impatient)), LoopThread("ptts-server")
    try:
        return thread.call(_model_card(client, spec.model))
    finally:
        thread.call(client.close())
        thread.close()


async def _connect(thread: LoopThread, client: Client, spec: ModelSpec) -> ServerEngine:
    arguments, card = client.settings, await _model_card(client, spec.model)
    model, local = card["id"], _local_format(spec, card, arguments.tokenizer)
    server = await identify(client, card, local)
    dialects: list[Dialect] = [server.ids(model, local)] if server.ids and local else []
    dialects += [chat(model, PieceFormat(model, spec)) for chat in server.chats]
    dialect = await _first_spoken(
        client, [d for d in dialects if arguments.dialect in ("auto", d.name)]
    )
    features = await _features(client, dialect, server.lacks)
    offered = ", ".join(sorted(features - {"text"}))
    where = f"{model} at {client.origin}"
    log.info("Server: %s, spoken to in %s; it offers %s.", where, dialect.name, offered)
    if server.ids and local is None and arguments.dialect == "auto":
        log.info(
            "Forks and probes need the model's tokenizer: --engine-arg tokenizer=ID_OR_FOLDER."
        )
    known = getattr(local and local.config, "max_position_embeddings", _UNKNOWN_CONTEXT)
    most_logprobs = arguments.max_logprobs
    capacity = Capacity(
        context_length=arguments.max_model_len or server.context or known,
        kv_tokens=arguments.kv_tokens,
        max_requests=arguments.concurrency or server.slots,
        max_logprobs=server.max_logprobs if most_logprobs is None else most_logprobs,
        logprobs=(LOGPROBS_MODES[arguments.logprobs_mode],),
    )
    return ServerEngine(thread, client, dialect, features, capacity)


async def _features(client: Client, dialect: Dialect, lacks: frozenset[str]) -> frozenset[str]:
    features = {"text", "prompts", *(("resumes", "forks", "probes") if dialect.continues else ())}
    for feature in dialect.optional:
        if feature not in lacks and await _trial(client, dialect, feature) is None:
            features.add(feature)
    if {"probes", "logprobs"} <= features:
        features.add("trials")
    return frozenset(features - lacks)


async def _model_card(client: Client, name: str | None) -> Json:
    cards: dict[str, Json] = {}
    try:
        reply = await client.fetch("models")
    except ModelError as error:  # not every server lists its models, and not every key may ask
        if name is None and isinstance(error, UnavailableError):
            raise
    else:
        data = reply.get("data") if isinstance(reply, dict) else None
        for card in data if isinstance(data, list) else ():
            if isinstance(card, dict) and "id" in card:
                cards[str(card["id"])] = card
    if name is None and len(cards) != 1:
        listed = ", ".join(list(cards)[:20]) or "none"
        raise UsageError(
            f"choose a model with --model. The server at {client.origin} lists {listed}."
        )
    if name is not None and cards and name not in cards:
        raise unknown("served model", name, cards)
    return cards.get(name or next(iter(cards)), {"id": name})


def _local_format(spec: ModelSpec, card: Json, tokenizer: str | None) -> ChatFormat | None:
    """The model's own tokenizer and template. Only one that the user has named is fetched: a
    served name may be private, and on the Hub it may be anyone's."""
    if tokenizer:
        with explained(f"cannot load the tokenizer {tokenizer}"):
            return ChatFormat(tokenizer, spec)
    names = dict.fromkeys(str(card[key]) for key in ("root", "id") if card.get(key))
    for name in names if find_spec("transformers") else ():
        if name.count("/") == 1 or Path(name).is_dir():
            with suppress(Exception):
                return ChatFormat(name, spec, local_files_only=True, trust_remote_code=False)
    return None


async def _first_spoken(client: Client, dialects: list[Dialect]) -> Dialect:
    failure: BaseException = UsageError(
        "the dialect ids needs the engine argument tokenizer, and a server that takes token ids"
    )
    for dialect in dialects:
        if (error := await _trial(client, dialect)) is None:
            return dialect
        failure = error
    raise failure


async def _trial(client: Client, dialect: Dialect, feature: str = "") -> BaseException | None:
    """Why a short request failed, if it did. A server that is down or locked raises instead."""
    request = Request(0, dialect.format.prompt(Question("Count to ten."))[0], Sampling(), 4, seed=0)
    if feature == "logprobs":
        request.logprobs = 2
    elif feature == "scoring":
        request.logprobs, request.scored, request.max_tokens = 0, 2, 1
    stream = Stream(client, dialect, request, Event())
    await stream.run()
    output = stream.take()
    if output.error is None and not output.tokens:
        return ModelError(client.said("sent no tokens"))
    if isinstance(output.error, UnavailableError) and not feature:
        raise output.error
    return output.error
