"""vLLM's offline engine, stepped by us."""

from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from itertools import count
from threading import Lock
from typing import Any
from zlib import crc32

from ptts.core.engine import Capacity, LogprobsKind, Output, Request
from ptts.core.errors import ModelError, UsageError
from ptts.core.tokens import Statistics
from ptts.engines import ENGINES
from ptts.engines.chat import ChatFormat
from ptts.engines.loading import explained, find_adapter
from ptts.engines.vllm.adapter import check_adapter
from ptts.engines.vllm.cpu_rejection import repair_rejection
from ptts.engines.vllm.cuda_streams import join_stream, settled
from ptts.engines.vllm.draft_counts import DraftCounts
from ptts.engines.vllm.logprobs import LogprobsMode
from ptts.engines.vllm.sampler_rng import isolate_sampler
from ptts.engines.vllm.schemas import structured_outputs
from ptts.engines.vllm.weight_checks import check_whole

_instances = count()
# vLLM keeps the context of a forward pass in a global, so engines of one process take turns.
_STEPPING = Lock()
_WITHOUT_WEIGHTS = ("ngram", "ngram_gpu", "suffix")


class VllmEngine:
    name = "vllm"
    features = ENGINES[name].features

    def __init__(
        self,
        llm: Any,
        chat: ChatFormat,
        lora: str | None,
        on_close: Callable[[], None] = lambda: None,
    ) -> None:
        from vllm.lora.request import LoRARequest
        from vllm.sampling_params import RequestOutputKind, SamplingParams

        self._lora = None
        if lora:
            folder, _ = find_adapter(lora)
            check_adapter(lora, folder, llm.llm_engine.vllm_config)
            self._lora = LoRARequest(folder, crc32(folder.encode()) // 2 + 1, folder)
        self.llm = llm
        self.format = chat
        self._mode = LogprobsMode(llm.llm_engine.vllm_config, _worker(llm))
        self.capacity = _capacity(llm.llm_engine.vllm_config, self._mode.kinds)
        self._params = SamplingParams
        self._deltas = RequestOutputKind.DELTA
        self._on_close = on_close
        self._prefix = f"ptts-{next(_instances)}-"
        self._requests: dict[str, Request] = {}
        self._unbilled: set[str] = set()
        self._preempted_before = self._preempted()
        join_stream(_worker(llm))
        repair_rejection(llm.llm_engine.vllm_config, _worker(llm))
        self._restore_sampler = isolate_sampler(_worker(llm))
        self._drafts = DraftCounts(llm.llm_engine) if self.capacity.speculates else None

    def add(self, request: Request) -> None:
        if not self._requests:
            self._check_available()
        if self._mode.admits(request, self._requests.values()):
            self._start(request)

    def _start(self, request: Request) -> None:
        sampling = request.sampling
        grammar = None
        if request.schema:
            grammar = structured_outputs(request.schema, self.format.thought_after(request.prompt))
        params = self._params(
            structured_outputs=grammar,
            temperature=sampling.temperature,
            top_p=sampling.top_p,
            top_k=max(sampling.top_k, 0),
            min_p=sampling.min_p,
            repetition_penalty=sampling.repetition_penalty,
            presence_penalty=sampling.presence_penalty,
            seed=request.seed,
            max_tokens=request.max_tokens,
            stop_token_ids=list(self.format.end_ids),
            logprobs=request.logprobs,
            prompt_logprobs=0 if request.scored else None,
            flat_logprobs=request.logprobs is not None or request.scored > 0,
            detokenize=False,
            output_kind=self._deltas,
            skip_clone=True,
        )
        name = f"{self._prefix}{request.id}"
        prompt = {"prompt_token_ids": list(request.prompt)}
        internal_id = self.llm.llm_engine.add_request(
            name, prompt, params, lora_request=self._lora, priority=request.priority
        )
        self._requests[name] = request
        self._unbilled.add(name)
        if self._drafts:
            self._drafts.follow(name, internal_id)

    def abort(self, ids: Sequence[int]) -> None:
        # By our own names: aborting the one that `add_request` returns does nothing.
        names = [f"{self._prefix}{id_}" for id_ in ids]
        for name in names:
            self._forget(name)
        self.llm.llm_engine.abort_request(names)
        self._mode.drop(ids)
        self._after_ends()

    def step(self) -> list[Output]:
        with _STEPPING:
            updates = self.llm.llm_engine.step()
        outputs = [self._convert(update) for update in updates]
        self._after_ends()
        return outputs

    def preemptions(self) -> int | None:
        now = self._preempted()
        return None if now is None else now - (self._preempted_before or 0)

    def load_weights(self, weights: Any) -> None:
        if self.llm.llm_engine.has_unfinished_requests():
            raise UsageError("this vllm.LLM is busy with requests that are not ours")
        if weights is not None:
            check_whole(weights, self.llm.llm_engine.vllm_config.model_config)
        with explained("cannot update the weights"), _STEPPING:
            # The cache stays asleep meanwhile, as the trainer's tensors may need its memory.
            self._wake("weights")
            if isinstance(weights, str):
                self.llm.collective_rpc("reload_weights", kwargs={"weights_path": weights})
            elif weights is not None:
                tensors = [(name, tensor.detach()) for name, tensor in weights.items()]
                with settled(weights.values()):
                    self.llm.collective_rpc("reload_weights", kwargs={"weights_iterator": tensors})
            self._wake("kv_cache")
            if not self.llm.reset_prefix_cache():
                raise ModelError("vLLM kept its prefix cache, which holds the old weights' work")

    def sleep(self, discard_weights: bool) -> None:
        config = self.llm.llm_engine.vllm_config
        if config.device_config.device_type != "cpu" and not config.model_config.enable_sleep_mode:
            raise UsageError("to sleep, vLLM needs the engine argument enable_sleep_mode=true")
        drafter = config.speculative_config
        if discard_weights and drafter and drafter.method not in _WITHOUT_WEIGHTS:
            raise UsageError(
                "no update would bring the drafter's weights back: do not discard them"
            )
        self.llm.sleep(level=2 if discard_weights else 1)

    def wake(self) -> None:
        self._wake("weights")
        self._wake("kv_cache")

    def close(self) -> None:
        self._restore_sampler()
        if self._drafts:
            self._drafts.close()
        self.llm = None
        self._on_close()

    def _wake(self, part: str) -> None:
        """vLLM passes over a part that is awake, and schedules again once both are."""
        if self.llm.llm_engine.is_sleeping():
            self.llm.wake_up(tags=[part])

    def _forget(self, name: str) -> None:
        self._requests.pop(name, None)
        self._unbilled.discard(name)
        if self._drafts:
            self._drafts.forget(name)

    def _after_ends(self) -> None:
        while request := self._mode.release(self._requests.values()):
            self._start(request)
        if not self._requests:
            self._mode.restore()

    def _check_available(self) -> None:
        if self.llm.llm_engine.has_unfinished_requests():
            raise ModelError("this vllm.LLM is busy with requests that are not ours")
        if self.llm.llm_engine.is_sleeping():
            raise ModelError("this vllm.LLM is asleep: call its wake_up() first")

    def _convert(self, update: Any) -> Output:
        name = update.request_id
        request = self._requests[name]
        completion = update.outputs[0]
        output = Output(request.id, list(completion.token_ids))
        if name in self._unbilled:
            self._unbilled.remove(name)
            output.prefilled = len(request.prompt) - (update.num_cached_tokens or 0)
            if request.scored:
                rows, at = update.prompt_logprobs, len(request.prompt) - request.scored
                output.scores = [rows.logprobs[start] for start in rows.start_indices[at:]]
        if request.logprobs is not None and output.tokens:
            output.statistics = reduce(Statistics.join, _statistics(completion.logprobs, request))
        if self._drafts:
            self._drafts.bill(name, output)
        if reason := completion.finish_reason:
            self._forget(name)
            if reason in ("stop", "length"):
                output.finish = "end" if reason == "stop" else "limit"
            else:
                output.error = ModelError(f"vLLM gave up on a request: {reason}")
        return output

    def _preempted(self) -> int | None:
        if not self.llm.llm_engine.log_stats:
            return None
        metrics = self.llm.get_metrics()
        return sum(int(m.value) for m in metrics if m.name == "vllm:num_preemptions")


def _capacity(config: Any, logprobs: tuple[LogprobsKind, ...]) -> Capacity:
    cache, model = config.cache_config, config.model_config
    return Capacity(
        context_length=model.max_model_len,
        kv_tokens=cache.kv_cache_size_tokens or cache.num_gpu_blocks * cache.block_size,
        max_requests=config.scheduler_config.max_num_seqs,
        max_logprobs=model.max_logprobs if model.max_logprobs >= 0 else model.get_vocab_size(),
        logprobs=logprobs,
        preempts=True,
        speculates=config.speculative_config is not None,
    )


def _statistics(rows: Any, request: Request) -> Iterator[Statistics]:
    """Each of vLLM's flat rows holds the sampled token, then the likeliest in order."""
    for start in rows.start_indices:
        top = slice(start + 1, start + 1 + (request.logprobs or 0))
        ids = rows.token_ids[top] if request.alternatives else []
        yield Statistics.of(rows.logprobs[start], rows.logprobs[top], ids)


def _worker(llm: Any) -> Any:
    """None unless it is in this process."""
    return getattr(getattr(llm.llm_engine, "model_executor", None), "driver_worker", None)
