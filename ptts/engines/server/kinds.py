"""Which server it is, and what follows from that. Each names itself in its list of models."""

import logging
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from ptts.core.errors import ModelError, UsageError
from ptts.engines.chat import ChatFormat
from ptts.engines.server.chat import Chat, OpenAiChat, TensorRtChat, TgiChat, TritonChat
from ptts.engines.server.client import Client, Json
from ptts.engines.server.ids import Ids, TensorRtIds
from ptts.engines.server.llama import LlamaChat, LlamaIds

log = logging.getLogger("ptts")

_SENTENCE = "The lighthouse keeper counted twelve ships."


@dataclass(frozen=True)
class Server:
    ids: type[Ids | LlamaIds] | None = Ids
    chats: tuple[type[Chat], ...] = (Chat, OpenAiChat)
    """Its dialects, in the order in which they are tried."""
    lacks: frozenset[str] = frozenset()
    """Features that would seem to work in a trial."""
    context: int | None = None
    slots: int = 256
    max_logprobs: int = 20


async def identify(client: Client, card: Json, local: ChatFormat | None) -> Server:
    usual = Server(context=card.get("max_model_len"))
    match card.get("owned_by"):
        case "llamacpp":
            return await _llama(client, card, local)
        case "sglang":
            return await _sglang(client, usual)
        case "tensorrt_llm":
            return replace(usual, ids=TensorRtIds, chats=(TensorRtChat,))
        case "Triton Inference Server":
            return replace(usual, ids=None, chats=(TritonChat,))
        case owner if owner == card["id"]:  # as TGI has it
            if context := (await _asked(client, "../info", dict)).get("max_total_tokens"):
                return Server(None, (TgiChat,), context=context, max_logprobs=5)
    return usual


async def _llama(client: Client, card: Json, local: ChatFormat | None) -> Server:
    server = Server(LlamaIds, (LlamaChat,), context=(card.get("meta") or {}).get("n_ctx"))
    # A GGUF file does not say which checkpoint it came from, and wrong ids would raise no error.
    body = {"model": card["id"], "content": _SENTENCE}
    tokens = local and (await _asked(client, "../tokenize", dict, body)).get("tokens")
    if local and tokens and tokens != local.encode(_SENTENCE):
        raise UsageError(
            f"the tokenizer of {local.model} is not that of the model at {client.origin}: "
            "name the right one in the engine argument tokenizer"
        )
    # A request that finds no slot waits in silence, and would run into the timeout.
    slots = [slot for slot in await _asked(client, "../slots", list) if isinstance(slot, dict)]
    if any(slot.get("speculative") for slot in slots):
        log.info("The server speculates, and so gives no log-probabilities.")
        server = replace(server, lacks=frozenset({"logprobs"}))
    return replace(server, slots=len(slots) or server.slots)


async def _sglang(client: Client, server: Server) -> Server:
    settings = await _asked(client, "../server_info", dict)
    settings = settings or await _asked(client, "../get_server_info", dict)
    if not (algorithm := settings.get("dllm_algorithm")):
        return server
    if algorithm == "LowConfidence":
        log.warning("SGLang's LowConfidence ignores the temperature: all samples will be alike.")
    return replace(server, lacks=frozenset({"resumes", "forks", "probes", "logprobs", "scoring"}))


async def _asked(client: Client, path: str, kind: type, body: Json | None = None) -> Any:
    """Empty if there is no such route: it may be switched off, or not pass a proxy."""
    with suppress(ModelError):
        if isinstance(reply := await client.fetch(path, body), kind):
            return reply
    return kind()
