"""The runtime's promises, on real engines."""

import signal
import threading

import pytest

import ptts
from ptts.engines import DEMO_MODEL
from tests.scripted import as_strategy

STORY = "Tell a very long story about a lighthouse keeper."


def requests_held(solver):
    """By vLLM's front end, and by its scheduler."""
    engine = solver._runner.model.engine.llm.llm_engine
    scheduler = engine.engine_core.engine_core.scheduler
    return engine.get_num_unfinished_requests() + len(scheduler.requests)


@pytest.mark.parametrize("ending", ["cancel", "return", "error", "ctrl-c"])
def test_vllm_holds_no_request_afterwards(on_vllm, ending):
    async def body(ctx):
        traces = await ctx.wait(ctx.start(5), until=3)
        held.append(requests_held(on_vllm))
        if ending == "cancel":
            ctx.cancel(traces[:3])
            await ctx.wait(traces[3:], until=9)
            held.append(requests_held(on_vllm))
        elif ending == "error":
            raise RuntimeError("boom")
        elif ending == "ctrl-c":
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            await ctx.wait(traces)

    held = []
    try:
        [result] = on_vllm.solve([STORY], as_strategy(body), temperature=0)
        outcome = "error" if result.error else "done"
    except KeyboardInterrupt:
        outcome = "ctrl-c"
    assert outcome == (ending if ending in ("error", "ctrl-c") else "done")
    assert held == ([10, 4] if ending == "cancel" else [10])
    assert requests_held(on_vllm) == 0


def test_a_fork_hits_the_prefix_cache(live):
    async def body(ctx):
        [parent] = await ctx.wait(ctx.start(limit=40))
        before = ctx._session.problem.usage.prefill_tokens
        children = await ctx.wait(ctx.fork(parent, 2, limit=2))
        assert [child.ids[:40] for child in children] == [parent.ids] * 2
        # vLLM reuses whole blocks of 32. Anything less than 40 includes generated tokens.
        assert 0 < (ctx._session.problem.usage.prefill_tokens - before) / 2 <= 32

    assert live.solve([STORY], as_strategy(body), temperature=0)[0].error is None


def test_duplicate_prompts_and_successive_calls_get_different_traces(live):
    calls = [live.solve([STORY] * 2, "single", max_tokens=12, temperature=1) for _ in range(2)]
    assert len({result.text for results in calls for result in results}) == 4


def test_a_probe_reads_the_answer_that_a_prefix_has_reached(live):
    async def body(ctx):
        traces = await ctx.wait(ctx.start(prefix="7 + 5 = 12. Let me check that", limit=1))
        assert await ctx.probe(traces) == ["12"]

    assert live.solve(["What is 7 + 5?"], as_strategy(body), temperature=0)[0].error is None


@pytest.mark.live
def test_a_run_finishes_in_a_vllm_cache_too_small_for_it():
    small = {"block_size": 32, "num_gpu_blocks_override": 9, "max_model_len": 128}
    arguments = {**small, "kv_cache_memory_bytes": 2**27}
    with ptts.Solver(DEMO_MODEL, engine="vllm", engine_args=arguments) as solver:
        [result] = solver.solve([STORY], "vote", n=8, max_tokens=60, temperature=0.01)
        assert (result.error, result.usage.generated_tokens) == (None, 8 * 60)
        assert solver.preemptions > 0
        assert requests_held(solver) == 0
