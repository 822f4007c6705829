import pytest

from ptts.files.problems import as_problems
from tests.recorded import replay, sample
from tests.scripted import ScriptedEngine, says, solve

LONG = 60_000


def probing(*samples, **options):
    """Replayed with free probes, as the paper counts."""
    return replay(samples, "parallel-probe", probe_tokens=0, options=options)


def steady(answer, tokens=LONG):
    return sample(answer, tokens, probes=[answer])


def lengths(outcome):
    return sorted(trace.length for trace in outcome.traces)


def test_the_warm_up_does_not_hold_back_the_stop():
    outcome = probing(*[steady("1")] * 3, patience=3)
    assert (lengths(outcome), outcome.result.stop_reason) == ([2500] * 3, "consensus")


def test_a_dissenter_is_pruned_after_the_warm_up():
    outcome = probing(*map(steady, "112"), warmup=3, misses=2, patience=10)
    assert (outcome.result.answer, lengths(outcome)) == ("1", [3000, 6000, 6000])


def test_finished_traces_vote_and_can_prune_the_last_one_running():
    outcome = probing(steady("2", 700), steady("2", 700), steady("1"), warmup=0, misses=2)
    assert (outcome.result.answer, lengths(outcome)) == ("2", [700, 700, 1500])


def test_a_plurality_is_enough():
    outcome = probing(*map(steady, "11234"), patience=3)
    assert (outcome.result.answer, lengths(outcome)) == ("1", [2500] * 5)


def test_the_defaults_are_the_published_ones():
    assert lengths(probing(*map(steady, "112"))) == [11_500, 21_000, 21_000]


def test_agreeing_once_clears_the_misses():
    wavering = sample("1", LONG, probes=["2", "1"] * 20)
    outcome = probing(steady("1"), steady("1"), wavering, warmup=0, misses=2, patience=10)
    assert lengths(outcome) == [6000] * 3


def test_failed_probes_are_no_consensus():
    outcome = probing(*[sample("7", 4200, probes=[None])] * 3, patience=2)
    assert (outcome.result.answer, lengths(outcome)) == ("7", [4200] * 3)


def test_it_gives_the_leader_after_the_last_step():
    outcome = probing(steady("1"), steps=4)
    assert (outcome.result.stop_reason, lengths(outcome)) == ("budget", [2500])


def test_equivalent_probes_vote_together():
    answers = ["3", "3", "\\sqrt{8}", "2\\sqrt{2}", "\\sqrt{2}+\\sqrt{2}"]
    outcome = probing(*map(steady, answers), warmup=0, misses=1, patience=2)
    assert lengths(outcome) == [1000, 1000, 2000, 2000, 2000]


@pytest.mark.parametrize("jitter", [None, 1, 2])
def test_short_traces_are_probed_sparsely_and_keep_decoding_meanwhile(jitter):
    engine = ScriptedEngine(
        [says(9, 900)] * 3, probe=lambda ask: 2 if ask.index == 2 else 1, jitter=jitter
    )
    result = solve(engine, "parallel-probe", n=3, length_scale=256)
    depths = [
        [ask.length for ask in engine.asks if ask.is_probe and ask.index == i] for i in (0, 2)
    ]
    assert depths == [[64, 96, 128, 160, 192, 224], [64, 96, 128, 160]]
    assert (result.answer, len(engine.traces)) == ("1", 3)


def test_live(live):
    options = {"interval": 4, "patience": 2, "warmup": 0}
    question = "Tom has 3 bags of 4 apples. How many apples has he?"
    [result] = live.solve([question], "parallel-probe", n=4, options=options, max_tokens=32, seed=0)
    assert (result.error, result.usage.traces_started) == (None, 4)
    assert result.answer is not None


def test_an_answer_that_names_no_option_never_leads():
    problem = {"problem": "Which?", "choices": ["8", "9"], "probe_every": 500}
    early, late = {"tokens": 700, "answer": "77"}, {"tokens": LONG, "answer": "B"}
    problem["samples"] = [early | {"probes": []}, late | {"probes": [None]}]
    [problem] = as_problems([problem])
    assert replay(problem, "parallel-probe", options={"steps": 200}).result.answer == "B"
