from dataclasses import replace
from random import Random

import pytest

import ptts
from ptts import Needs
from ptts.core.errors import UsageError
from ptts.core.recording import Sample
from tests.recorded import recorded, replay, sample
from tests.scripted import as_strategy

PROBED = sample("3", 2200, probes=["1", None, "2.0"])


def play(samples, body, needs=None, **settings):
    return replay(samples, as_strategy(body, needs), **settings).result


def succeeds(*arguments, **settings):
    result = play(*arguments, **settings)
    assert result.error is None, result.error
    return result


def test_a_vote_is_billed_the_sum_and_the_longest():
    usage = replay([sample("1", tokens) for tokens in (30, 0, 500)], "vote").result.usage
    assert (usage.generated_tokens, usage.sequential_tokens, usage.traces_started) == (530, 500, 3)


def test_cancelled_and_late_traces_are_billed_as_far_as_they_got():
    async def body(ctx):
        first, _ = await ctx.wait(ctx.start(2), until=100)
        ctx.cancel([first])
        await ctx.wait(ctx.start(), until=40)

    usage = succeeds([sample("1", 900)] * 3, body).usage
    assert (usage.generated_tokens, usage.sequential_tokens) == (100 + 140 + 40, 140)
    assert usage.traces_cancelled == 3


def test_a_halted_trace_costs_nothing_until_it_is_resumed():
    async def body(ctx):
        halted, other = ctx.start(limit=10) + ctx.start()
        await ctx.wait([other])
        assert (halted.status, halted.length, halted.answer) == ("halted", 10, None)
        await ctx.wait(ctx.resume([halted]))
        assert halted.answer == "1"

    usage = succeeds([sample("1", 100)] * 2, body).usage
    assert (usage.generated_tokens, usage.sequential_tokens) == (200, 190)


@pytest.mark.parametrize("probe_tokens", [0, 10])
def test_each_probe_is_billed_once_and_the_last_holds_to_the_end(probe_tokens):
    async def body(ctx):
        traces, answers = ctx.start(), []
        for depth in (500, 1000, 1500, 1500, 2000, 2500):
            await ctx.wait(traces, until=depth)
            answers += await ctx.probe(traces, at=depth)
        assert answers == ["1", None, "2", "2", "2", "3"]

    usage = succeeds([PROBED], body, probe_tokens=probe_tokens).usage
    assert (usage.generated_tokens, usage.sequential_tokens) == (2200 + 4 * probe_tokens, 2200)


def test_a_probe_takes_time_and_between_two_recorded_ones_reads_the_earlier():
    async def body(ctx):
        assert await ctx.probe(await ctx.wait(ctx.start(limit=999))) == ["1"]

    result = succeeds([PROBED], body)
    assert (result.usage.generated_tokens, result.usage.sequential_tokens) == (1009, 1009)
    assert result.notes == ("probes were read at the last multiple of 500 tokens",)


def test_a_running_trace_shows_only_its_past():
    async def body(ctx):
        [trace] = await ctx.wait(ctx.start(), until=2)
        assert (trace.status, trace.text, trace.answer) == ("running", "aabb", None)
        assert (trace.logprobs, len(trace.tokens())) == ([-1, -2], 2)

    whole = sample("1", 4, text="aabbccdd", logprobs=[-1.0, -2.0, -3.0, -4.0])
    succeeds([whole], body, Needs(("text",), logprobs=0))


def test_an_answer_is_read_from_the_text_only_where_none_was_stored():
    text = "So \\boxed{12.0}"
    samples = Sample(tokens=5, text=text, answer_in_text=True), sample(None, 5, text=text)
    assert [replay([each], "single").result.answer for each in samples] == ["12", None]


def test_max_tokens_cuts_a_trace_off_and_its_answer_with_it():
    outcome = replay([sample("1", 100)], "single", sampling={"max_tokens": 60})
    assert (outcome.result.answer, outcome.result.usage.generated_tokens) == (None, 60)
    assert outcome.traces[0].truncated


@pytest.mark.parametrize(("stored", "scale"), [(None, 32_768), (256, 256)])
def test_the_length_scale_is_that_of_the_recording(stored, scale):
    async def body(ctx):
        assert (ctx.length_scale, ctx.features) == (scale, {"probes", "resumes"})

    succeeds(recorded([PROBED], length_scale=stored), body)


def drawn(n, **settings):
    outcome = replay([sample("1", tokens) for tokens in range(20)], "vote", n=n, **settings)
    return [trace.length for trace in outcome.traces]


def test_draws_are_seeded_without_replacement_and_the_same_for_any_n():
    assert sorted(drawn(20)) == list(range(20))
    assert drawn(20)[:8] == drawn(8)
    assert len({tuple(each) for each in (drawn(8), drawn(8, seed=1), drawn(8, repeat=1))}) == 3


@pytest.mark.parametrize(
    ("strategy", "n", "message"),
    [
        ("vote", 3, "problem p: n is 3, and only 2 samples"),
        ("parallel-probe", 2, 'problem p: .*"probes"'),
        ("deepconf", 2, 'problem p: .*"confidences"'),
        ("best-of-n", 2, 'problem p: .*"reward"'),
        ("skeleton-of-thought", 2, "replay"),
    ],
)
def test_a_run_that_the_recording_cannot_serve_is_refused_whole(strategy, n, message):
    with pytest.raises(UsageError, match=message):
        replay([sample("1", 5)] * 2, strategy, n=n)


def test_confidences_over_another_k_are_refused():
    problem = recorded([sample("1", 1, confidences=[1.0])], confidence_k=5)
    with pytest.raises(UsageError, match="those recorded are over 5"):
        replay(problem, "deepconf")


def test_a_problem_without_samples_and_a_bad_argument_are_refused():
    with ptts.Solver(engine="replay") as solver, pytest.raises(UsageError, match="a recording"):
        solver.solve(["Q"])
    with pytest.raises(UsageError, match="probe_tokens must be at least 0"):
        ptts.Solver(engine="replay", engine_args={"probe_tokens": -1})


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda ctx, trace: ctx.wait(ctx.start()), "more than its 1 samples"),
        (lambda ctx, trace: ctx.wait(ctx.start(prompt="Other")), "other prompts"),
        (lambda ctx, trace: ctx.wait(ctx.start(temperature=0)), "sampling values"),
        (lambda ctx, trace: ctx.wait(ctx.fork(trace)), "forks"),
        (lambda ctx, trace: ctx.probe([trace]), "a probe at 100 tokens"),
    ],
)
def test_a_request_that_was_not_recorded_fails_its_problem(ask, message):
    async def body(ctx):
        await ask(ctx, *await ctx.wait(ctx.start(limit=100)))

    assert message in play([PROBED], body).error


def noisy_problem(seed):
    random = Random(seed)

    def one():
        tokens = random.randrange(2000, 30_000)
        probes = random.choices("1123", k=tokens // 500)
        return sample(random.choice("1112234"), tokens, probes=probes)

    return recorded([one() for _ in range(32)], reference="1")


def rewritten(problem, outcome):
    """Without the reference, and with all that the run did not pay for changed."""
    seen = {id(trace._generation._sample): trace for trace in outcome.traces}

    def alter(each):
        trace = seen.get(id(each))
        if trace and trace.finished:
            return each
        length = trace.length if trace else 0
        probes = [*each.probes[: length // 500], "99"]
        return replace(each, tokens=length + 20, answer="99", probes=probes)

    return recorded(map(alter, problem.recording.samples))


@pytest.mark.parametrize(
    ("strategy", "options"),
    [
        ("race", {}),
        ("adaptive-consistency", {"width": 8, "threshold": 0.8}),
        ("early-stopping-consistency", {"window": 2}),
        ("parallel-probe", {"patience": 8, "misses": 2, "warmup": 3}),
        ("deepprune", {}),
    ],
)
def test_the_unseen_future_and_the_reference_change_nothing(strategy, options):
    def told(outcome):
        result = outcome.result
        assert result.error is None
        return replace(result, correct=None, usage=replace(result.usage, seconds=0))

    exposed = 0
    for problem in map(noisy_problem, range(8)):
        before = replay(problem, strategy, options=options)
        altered = rewritten(problem, before)
        assert told(replay(altered, strategy, options=options)) == told(before)
        exposed += replay(altered, "vote").result.answer == "99"
    assert exposed, "the changes must be such as to sway a strategy that saw them"
