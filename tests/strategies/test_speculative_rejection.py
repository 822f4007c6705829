import pytest

from ptts.core.errors import UsageError
from ptts.solver.plan import make_plan
from ptts.strategies.speculative_rejection import SpeculativeRejection
from tests.scripted import ScriptedEngine, says, solve


def reject(lengths, score, question="Q", **options):
    """`score` gets a trace's index and whether it has ended. Trace i answers i."""
    scored = []

    def verifier(_, response):
        scored.append(len(response.split()))
        return score(int(response.split()[0]), "boxed" in response)

    engine = ScriptedEngine([says(i, length, word=i) for i, length in enumerate(lengths)])
    result = solve(
        engine, SpeculativeRejection(len(lengths), **options), question, verifier=verifier
    )
    return result, engine, scored


@pytest.mark.parametrize("shift", [0, 100])
def test_alpha_is_the_share_that_is_rejected(shift):
    _, engine, _ = reject([12] * 8, lambda i, _: i + 1 + shift, alpha=0.25, budget=80)
    assert sorted(ask.index for ask in engine.asks if ask.length == 10) == [2, 3, 4, 5, 6, 7]


def test_rounds_end_when_the_budget_is_full():
    result, _, scored = reject([900] * 8, lambda i, _: i, " q" * 24, budget=1000)
    assert scored[:-1] == [125] * 8 + [250] * 4 + [500] * 2
    assert (result.answer, result.usage.traces_cancelled) == ("7", 7)


def test_a_finished_response_takes_a_place_in_the_pool():
    def score(index, ended):
        return [0.6, 0.4 if ended else 0.9, 0.5, 0.1][index]

    result, engine, _ = reject([3, 30, 30, 30], score, budget=40)
    assert ([ask.index for ask in engine.asks[4:]], result.answer) == ([1], "0")


def test_a_finished_response_that_was_outranked_is_not_lost():
    def score(index, ended):
        return [0.5, 0.3, 0.2][index] if ended else [0, 0.9, 0.8, 0.1][index]

    assert reject([3, 15, 15, 15], score, budget=40)[0].answer == "0"


def test_an_alpha_of_0_is_best_of_n():
    result, engine, _ = reject([30] * 4, lambda i, _: i, alpha=0, budget=8)
    assert (result.answer, result.usage.generated_tokens, len(engine.asks)) == ("3", 120, 4)


def test_a_sole_survivor_runs_to_its_end():
    assert reject([500, 500], lambda i, _: i, budget=8)[0].text == says(1, 500, word=1)


def test_an_alpha_too_small_to_round_to_a_trace_still_ends():
    assert reject([50] * 3, lambda i, _: i, alpha=0.01, budget=9)[0].answer == "2"


def test_an_alpha_of_1_is_refused():
    with pytest.raises(UsageError, match="alpha must be below 1"):
        make_plan("speculative-rejection", options={"alpha": "1"})


def test_live(live):
    story = ["Tell a very long story."]
    [best], [fast] = (
        live.solve(story, strategy, n=4, max_tokens=20, seed=0)
        for strategy in ("best-of-n", "speculative-rejection")
    )
    assert (best.error, fast.error, fast.usage.traces_cancelled) == (None, None, 3)
    assert fast.usage.generated_tokens < 0.6 * best.usage.generated_tokens


def test_at_its_defaults_it_finds_the_best_of_n_for_the_tokens_of_a_few():
    def outcome(strategy, n):
        script = [says(i, 50, word=f"w{i}") for i in range(16)]
        engine = ScriptedEngine(
            script, top=lambda text: {text: int(text[2:]) / 20 - 1 if "w" in text else -1}
        )
        return solve(engine, strategy, n=n, length_scale=100)

    rejecting, full = outcome("speculative-rejection", 16), outcome("best-of-n", 16)
    assert rejecting.answer == full.answer == "15"
    assert rejecting.usage.generated_tokens < full.usage.generated_tokens / 2
    as_dear = outcome("best-of-n", 7)
    assert as_dear.usage.generated_tokens >= rejecting.usage.generated_tokens
    assert as_dear.answer != "15"
