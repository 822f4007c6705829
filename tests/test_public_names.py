"""The Python names that the manual shows. Removing one needs an upgrade step in the changelog."""

import re
from pathlib import Path

import pytest

import ptts
from ptts import rl
from tests.scripted import ScriptedEngine, run, says

ROOT = Path(__file__).parents[1]

SHOWN = {
    "ptts": "Choice Context Inbox Judge Needs PttsError Result Solver Strategy ToolCall Trace "
    "Usage Verifier option tool",
    "rl": "Drift Group Report Rollout drift openrlhf_reward parallel_r1_positions "
    "parallel_r1_reward report to_tensors trl_reward trl_rollout_func verl_reward",
    "solver": "arollout_stream arollouts asolve close generated_tokens preemptions rollout_stream "
    "rollouts seed sleep solve update_weights wake weights_version",
    "result": "answer confidence correct error id notes stop_reason text to_dict usage",
    "ctx": "admits as_finished as_joined branch cancel choose features first fork instruction "
    "is_token join length_scale likelihood max_tokens next_token note now pick probe question "
    "random resume role same scaled score start tally trial wait weigh call plain run_calls tools",
    "question": "choices earlier open_ended text",
    "trace": "answer confidences finished ids latest length logprobs mask mean place prompt_ids "
    "reply status text thinking tokens truncated calls exchanges own_length",
    "token": "alternatives confidence id logprob text top_ids top_logprobs",
    "tally": "add cast groups lead runner_up winner",
    "group": "answer traces votes",
    "judge": "can_tell compare depth needs prepare",
    "verifier": "needs score weight",
}


def missing(**objects):
    return [
        f"{kind}.{name}"
        for kind, value in objects.items()
        for name in SHOWN[kind].split()
        if not hasattr(value, name)
    ]


def test_the_packages_export_these_and_no_more():
    assert sorted(ptts.__all__) == SHOWN["ptts"].split()
    assert sorted(rl.__all__) == SHOWN["rl"].split()


def test_the_objects_have_their_members():
    async def body(ctx):
        [trace], tally = await ctx.wait(ctx.start()), ctx.tally()
        await tally.add(trace)
        assert not missing(ctx=ctx, question=ctx.question, trace=trace)
        assert not missing(token=next(iter(trace.tokens())), tally=tally, group=tally.groups[0])

    result = run(ScriptedEngine([says(1)]), body, ptts.Needs(logprobs=2, alternatives=True))
    with ptts.Solver(engine=ScriptedEngine([])) as solver:
        assert not missing(ptts=ptts, rl=rl, solver=solver, result=result)
    assert not missing(judge=ptts.Judge, verifier=ptts.Verifier)


@pytest.mark.parametrize("kind", SHOWN)
def test_the_manual_shows_each(kind):
    manual = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("docs/*.md"))
    code = " ".join(re.findall(r"(?s)```.*?```|`[^`]+`", manual))
    assert set(SHOWN[kind].split()) - set(re.findall(r"\w+", code)) == set()
