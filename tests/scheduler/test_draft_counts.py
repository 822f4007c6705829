from dataclasses import replace

import pytest

import ptts
from ptts.core.engine import Output
from tests.scripted import ScriptedEngine, says


class Drafting(ScriptedEngine):
    """Each step checks 3 drafts and keeps 1, and an abort finds one more step done."""

    steps = 0

    def step(self):
        outputs = [replace(output, drafted=3, accepted=1) for output in super().step()]
        self.steps += len(outputs)
        return outputs

    def abort(self, ids):
        super().abort(ids)
        self.steps += len(ids)
        return [Output(id_, drafted=3, accepted=1) for id_ in ids]


class HaltsAndCancels(ptts.Strategy):
    async def solve(self, ctx):
        ctx.start()
        [trace] = await ctx.wait(ctx.start(halt=lambda token: True))
        return ptts.Choice("1", trace.text)


def test_the_drafts_of_halted_and_cancelled_traces_are_billed_to_their_problem():
    engine = Drafting([says(1, 500)] * 2, pause=0.001)
    with ptts.Solver(engine=engine) as solver:
        bills = [result.usage for result in solver.solve(["Q", "R"], HaltsAndCancels())]
    assert all(bill.drafted_tokens == 3 * bill.accepted_tokens > 0 for bill in bills)
    assert sum(bill.accepted_tokens for bill in bills) == engine.steps


def test_min_p_is_refused_before_a_load_and_before_any_work():
    with pytest.raises(ptts.PttsError, match="cannot honour min_p"):
        ptts.Solver("no/model", speculate="auto", min_p=0.1)
    engine = ScriptedEngine([says(1)], speculates=True)
    with ptts.Solver(engine=engine) as solver, pytest.raises(ptts.PttsError, match="min_p"):
        solver.solve(["Q"], "single", min_p=0.1)
    assert not engine.asks


def test_merged_outputs_add_their_drafts():
    output = Output(0, [1, 2], drafted=3, accepted=1)
    output.absorb(Output(0, [3]))
    output.absorb(Output(0, [4, 5, 6], drafted=2, accepted=2))
    assert (output.drafted, output.accepted) == (5, 3)
