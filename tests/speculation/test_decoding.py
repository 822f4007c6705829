"""Each kind of drafter on real vLLM, against the same model decoding plainly."""

from collections import Counter
from contextlib import ExitStack
from functools import cache
from math import exp

import pytest
import torch
from scipy.stats import binomtest

import ptts
from ptts.core.problem import Question
from ptts.core.sampling import NEUTRAL
from ptts.engines import DEMO_MODEL
from ptts.engines.loading import read_config
from tests.speculation.heads import speculators_head, torchspec_head

pytestmark = [pytest.mark.live, pytest.mark.speculation]

LARGER = "HuggingFaceTB/SmolLM2-360M-Instruct"
# In bfloat16, a pass over several tokens can round a near tie the other way.
ARGUMENTS = {"dtype": "float32", "kv_cache_memory_bytes": 2**27}
DAYS = "Monday, Tuesday, Wednesday, Thursday, Friday.\n"
REPEATS = Question(DAYS * 2 + "Monday,", verbatim=True)
COIN = Question("H, T, T, H, T, H, H, T", verbatim=True)


class Traces(ptts.Strategy):
    """Starts traces as it is told, and keeps what they came to."""

    needs = ptts.Needs(logprobs=2, alternatives=True)
    samples_differ = False

    def __init__(self, n=1, **start):
        self.n, self.start, self.seen, self.likeliest = n, start, [], []

    async def solve(self, ctx):
        traces = await ctx.wait(ctx.start(self.n, **self.start))
        self.seen += [(list(trace.ids), list(trace.logprobs), trace.text) for trace in traces]
        self.likeliest += [t.text in t.alternatives for trace in traces for t in trace.tokens()]
        return ptts.Choice("1", "")


def decoded(solver, n=1, *, max_tokens=24, temperature=0, stop=None, **start):
    strategy = Traces(n, **start)
    sampling = {"max_tokens": max_tokens, "temperature": temperature, "stop": stop}
    [result] = solver.solve(["Name three rivers, and say where each is."], strategy, **sampling)
    assert result.error is None
    return strategy.seen, result.usage


@pytest.fixture(scope="module")
def load():
    with ExitStack() as solvers:

        @cache
        def solver(model, speculate=None):
            settings = {"speculate": speculate, "engine_args": ARGUMENTS, "instruction": ""}
            return solvers.enter_context(ptts.Solver(model, engine="vllm", **settings, **NEUTRAL))

        yield solver


@pytest.fixture(scope="module", params=["ngram", "draft", "speculators", "torchspec"])
def pair(request, load, tmp_path_factory):
    """A plain solver, and one that speculates."""
    folder, target = tmp_path_factory.mktemp("head"), read_config(DEMO_MODEL)
    model, speculate = {
        "ngram": lambda: (DEMO_MODEL, "ngram"),
        "draft": lambda: (LARGER, f"draft:{DEMO_MODEL}"),
        "speculators": lambda: (DEMO_MODEL, f"auto:{speculators_head(folder, DEMO_MODEL, target)}"),
        "torchspec": lambda: (DEMO_MODEL, f"eagle3:{torchspec_head(folder, target)}"),
    }[request.param]()
    return load(model), load(model, speculate)


real_drafters = pytest.mark.parametrize("pair", ["ngram", "draft"], indirect=True)


def test_greedy_tokens_and_their_log_probabilities_are_the_models_own(pair):
    drafted = 0
    for start in {}, {"prompt": REPEATS}:
        ([plain], plain_bill), ([ours], bill) = (decoded(solver, **start) for solver in pair)
        assert ours[0] == plain[0]
        assert ours[1] == pytest.approx(plain[1], abs=1e-3)
        assert bill.generated_tokens == plain_bill.generated_tokens
        assert plain_bill.drafted_tokens == plain_bill.accepted_tokens == 0
        drafted += bill.drafted_tokens
    assert drafted


@real_drafters
@pytest.mark.parametrize(
    "ending",
    [{"halt": " Wednesday"}, {"halt": " Thursday"}, {"stop": "Thurs"}, {"limit": 3}, {"limit": 4}],
    ids=str,
)
def test_a_trace_stops_on_the_same_token_inside_an_accepted_draft(pair, ending):
    ([plain], _), ([ours], bill) = (decoded(solver, prompt=REPEATS, **ending) for solver in pair)
    assert (ours[0], ours[2]) == (plain[0], plain[2])
    assert ours[1] == pytest.approx(plain[1], abs=1e-3)
    assert 0 < bill.accepted_tokens <= bill.drafted_tokens
    assert len(ours[0]) <= bill.generated_tokens <= ending.get("limit", len(ours[0]) + 3)


@real_drafters
def test_the_bill_agrees_with_vllms_own_counts_though_the_traces_were_aborted(pair):
    def totals():
        metrics = pair[1]._runner.model.engine.llm.get_metrics()
        by_name = {metric.name.removeprefix("vllm:spec_decode_num_"): metric for metric in metrics}
        return [by_name[name].value for name in ("draft_tokens", "accepted_tokens")]

    before = totals()
    _, bill = decoded(pair[1], 3, prompt=REPEATS, halt="Friday", max_tokens=50)
    counted = [now - then for now, then in zip(totals(), before, strict=True)]
    assert [bill.drafted_tokens, bill.accepted_tokens] == counted
    assert bill.accepted_tokens


@real_drafters
def test_sampling_keeps_the_distribution_and_the_callers_random_state(pair):
    state = torch.get_rng_state()
    seen, bill = decoded(pair[1], 96, prompt=COIN, temperature=1, max_tokens=3)
    assert torch.equal(state, torch.get_rng_state())
    assert 0 < bill.accepted_tokens < bill.drafted_tokens
    # The second token is the first that can be a draft.
    pairs = Counter(tuple(ids[:2]) for ids, _, _ in seen)
    for opening, count in pairs.most_common(2):
        chance = next(exp(values[1]) for ids, values, _ in seen if tuple(ids[:2]) == opening)
        tries = sum(ids[0] == opening[0] for ids, _, _ in seen)
        assert 0.1 < chance < 0.8
        assert binomtest(count, tries, chance).pvalue > 1e-3


@real_drafters
def test_a_draft_outside_the_top_k_is_never_kept(pair):
    strategy = Traces(8, prompt=COIN)
    [result] = pair[1].solve(["Q"], strategy, temperature=2, top_k=2, max_tokens=8)
    assert result.error is None
    assert 0 < result.usage.accepted_tokens < result.usage.drafted_tokens
    assert all(strategy.likeliest)


@real_drafters
def test_the_likelihood_of_a_text_is_the_models_own(pair):
    class Scores(ptts.Strategy):
        needs = ptts.Needs("scoring")

        async def solve(self, ctx):
            return ptts.Choice("1", str(sum(await ctx.likelihood(DAYS * 2))))

    plain, ours = (float(solver.solve(["Go on."], Scores())[0].text) for solver in pair)
    assert ours == pytest.approx(plain, abs=1e-2)


def test_auto_drafts_for_one_trace_and_not_for_a_full_batch(load):
    solver = load(DEMO_MODEL, "auto")
    assert decoded(solver, prompt=REPEATS)[1].accepted_tokens
    bill = decoded(solver, 32, prompt=REPEATS, max_tokens=4)[1]
    # The first few may take a step before the rest have joined.
    assert bill.accepted_tokens < bill.generated_tokens / 8


def test_what_speculation_cannot_honour_is_refused(load):
    solver = load(LARGER, f"draft:{DEMO_MODEL}")
    before = solver.generated_tokens
    with pytest.raises(ptts.PttsError, match="min_p"):
        solver.solve(["Q"], "single", min_p=0.1)
    with pytest.raises(ptts.PttsError, match="drafter's weights"):
        solver.sleep(discard_weights=True)
    assert solver.generated_tokens == before
