import asyncio
import gc
from copy import deepcopy

from hypothesis import given
from hypothesis import strategies as st

import ptts
from ptts.core.engine import Output
from ptts.core.tokens import Statistics
from ptts.scheduler.garbage import seldom_collected
from ptts.scheduler.mailbox import Mailbox
from tests.scripted import ScriptedEngine, says


def step(id_, token, **more):
    return Output(id_, [token], statistics=Statistics.of(-token, [-token], [token]), **more)


@given(st.lists(st.tuples(st.sets(st.integers(0, 3), min_size=1), st.booleans()), max_size=12))
def test_however_steps_are_merged_each_token_arrives_once_and_in_order(steps):
    batches = [[step(id_, at) for id_ in ids] for at, (ids, _) in enumerate(steps)]
    received = []

    async def deliver():
        mailbox = Mailbox(asyncio.get_running_loop(), received.extend)
        for batch, (_, loop_has_time) in zip(deepcopy(batches), steps, strict=True):
            mailbox.post(batch)
            for _ in range(2 * loop_has_time):
                await asyncio.sleep(0)
        await asyncio.sleep(0)

    asyncio.run(deliver())
    for id_ in range(4):
        sent = [at for at, (ids, _) in enumerate(steps) if id_ in ids]
        own = [output for output in received if output.id == id_]
        assert [token for output in own for token in output.tokens] == sent
        assert [-value for output in own for value in output.statistics.top_logprobs] == sent


def test_a_merged_output_keeps_the_first_ones_prefill_and_the_last_ones_end():
    output = step(0, 1, prefilled=7)
    output.absorb(step(0, 2))
    output.absorb(Output(0, [3], finish="abort", surplus=1))
    assert (output.tokens, output.prefilled) == ([1, 2, 3], 7)
    assert (output.finish, output.surplus) == ("abort", 1)


def test_the_collectors_thresholds_come_back_when_the_last_engine_is_idle():
    own, first, second = gc.get_threshold(), seldom_collected(), seldom_collected()
    first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
    assert gc.get_threshold()[0] > own[0]
    second.__exit__(None, None, None)
    with ptts.Solver(engine=ScriptedEngine([says(1)])) as solver:
        solver.solve(["Q"], "single")
    assert gc.get_threshold() == own
