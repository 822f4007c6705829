"""Runs a sweep on one model load. Each outcome goes to a journal, and is never made again."""

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext, suppress
from functools import cached_property
from math import ceil
from time import perf_counter
from typing import Any

from ptts.core.errors import UsageError
from ptts.core.limits import MOST_ATTEMPTS, check_limit
from ptts.engines import entry_of
from ptts.eval.attempts import AttemptLog
from ptts.eval.baseline import VoteCurve
from ptts.eval.findings import Findings, RunDescription
from ptts.eval.gathering import COST_TOLERANCE, gather
from ptts.eval.hardware import describe_gpu, describe_source
from ptts.eval.inputs import Input, model_of
from ptts.eval.provenance import Provenance
from ptts.eval.summary import Summary
from ptts.eval.sweep import PLAIN_VOTE, Cell, Sweep, plain_vote
from ptts.eval.trial import Baseline, Trial
from ptts.eval.widening import Widening
from ptts.files.journal import Entry, Journal
from ptts.files.problems import ProblemSet
from ptts.scheduler.dispatcher import Job
from ptts.solver.runner import Runner

Progress = Callable[
    [str, int, Summary, Callable[[], int]], AbstractContextManager[Callable[[], None]]
]
"""Given a label, a total, the results and the tokens so far, it gives what to call after each."""

# Under replay, the plain vote takes this many samples even if no row asks for them.
_FREE_SAMPLES = 256


class Evaluation:
    """`model` holds the arguments of the `Runner`, `graders` among them. The runner is made only
    if there is work left."""

    def __init__(
        self,
        sweep: Sweep,
        files: Sequence[ProblemSet],
        model: Mapping[str, Any],
        journal: Journal,
        progress: Progress = lambda *_: nullcontext(lambda: None),
    ) -> None:
        self._model, self._progress, self._stack = model, progress, ExitStack()
        self._live = not entry_of(model.get("engine")).recorded
        self._seed: int = model.get("seed", 0)
        self.inputs = [Input(each, sweep, model, live=self._live) for each in files]
        self._check_timelines(sweep.timelines)
        self.log = AttemptLog(journal, sweep, self.inputs)
        self._sweep = self.log.sweep
        self.trials: dict[Input, dict[str, Trial]] = {file: {} for file in self.inputs}
        self._sources: dict[Input, dict[str, None]] = {file: {} for file in self.inputs}
        plans = {cell.variant: cell.plan for cell in self._sweep.cells}
        self._provenance = Provenance(journal, model, plans | {PLAIN_VOTE: plain_vote(1).plan})
        self._adding = False
        # Its vote is not replayed anew, as the rules of a finished run may have changed since.
        self._is_finished_format_1 = self.log.is_format_1 and all(
            self._is_stored(file, cell)
            for file in self.inputs
            for cell in [*self._sweep.cells, plain_vote(self._widest_row(file))]
        )

    def run(self) -> list[Findings]:
        """Those of each file."""
        widths = {file: self._width(file) for file in self.inputs}
        traces = sum(len(file.graded) * n for file, n in widths.items()) * self._sweep.repeats
        check_limit(MOST_ATTEMPTS, "problems times repeats times the widest vote", traces)
        with self._stack:
            for file in self.inputs:
                self._check_recording(file)
                # The widest first, or it would go on from a narrower one, and not be timed.
                for cell in sorted(self._sweep.cells, key=lambda c: -c.n * c.is_plain_vote):
                    self._trial(file, cell)
            curves = self._finish_with_votes(widths)
            while wider := {file: n for file in curves if (n := self._wider(file, curves[file]))}:
                curves |= self._finish_with_votes(wider)
        if not self._adding:
            self._provenance.check_finished()
        return [
            gather(self._sweep, self.trials[file], curve, self._description(file), file.groups)
            for file, curve in curves.items()
        ]

    @cached_property
    def _runner(self) -> Runner:
        runner = self._stack.enter_context(Runner(**self._model))
        runner.toolbox.check_writes("an evaluation's runs of a problem")
        for cell in self._sweep.cells:  # so that none is refused after others have run
            runner.prepare(cell.plan)
        return runner

    def _check_timelines(self, ids: Sequence[str]) -> None:
        for id_ in ids:
            if not any(id_ in file.drawn for file in self.inputs):
                names = " or ".join(file.name for file in self.inputs)
                raise UsageError(
                    f"--timeline: no graded problem of {names} has the id {id_!r}. "
                    f"The ids begin {self.inputs[0].first_ids()}."
                )

    def _check_recording(self, file: Input) -> None:
        """A recording that cannot serve a plan says so now, before anything is written."""
        if not file.scarcest:
            return
        widest = {cell.variant: cell for cell in sorted(self._sweep.cells, key=lambda c: c.n)}
        for cell in widest.values():
            try:
                [outcome] = self._runner.stream(cell.plan, [file.scarcest], seed=self._seed)
                if isinstance(outcome.failure, UsageError):
                    raise outcome.failure
            except UsageError as error:
                raise UsageError(f"{self._on(file, cell.label)}: {error}") from error

    def _widest_row(self, file: Input) -> int:
        """A live budget may buy far fewer traces than n, so there `_wider` finds their number."""
        sizes = [1 if self._live and cell.token_budget else cell.n for cell in self._sweep.cells]
        return int(min(max(sizes), file.samples))

    def _width(self, file: Input) -> int:
        """Of the plain vote: all the samples that cost nothing more."""
        needed = self._widest_row(file)
        if not (self._live or self._is_finished_format_1):
            free = 0 if file.is_slow_to_vote else int(min(file.samples, _FREE_SAMPLES))
            return max(needed, free)
        whole = [n for n in self._stored_votes(file) if self._is_stored(file, plain_vote(n))]
        return max([needed, *whole])

    def _wider(self, file: Input, curve: VoteCurve) -> int | None:
        """If a row costs more than the vote, as one that works in rounds can at the same n."""
        excess = max(_cost_ratio(trial, curve) for trial in self.trials[file].values())
        if excess <= 1 + COST_TOLERANCE or curve.width >= file.samples:
            return None
        width = int(min(ceil(curve.width * excess), file.samples))
        # A live one that was begun is kept, though retried failures have moved the costs.
        near = range(ceil(width / (1 + COST_TOLERANCE)), int(width * (1 + COST_TOLERANCE)) + 1)
        return max((n for n in self._stored_votes(file) if n in near and self._live), default=width)

    def _stored_votes(self, file: Input) -> list[int]:
        names = [trial for own, trial in self.log.counts if own is file]
        return [int(name.rpartition(" ")[2]) for name in names if name.startswith(f"{PLAIN_VOTE},")]

    def _is_stored(self, file: Input, cell: Cell) -> bool:
        return self.log.counts[file, cell.trial] == len(file.graded) * self._sweep.repeats

    def _trial(self, file: Input, cell: Cell) -> Trial:
        if cell.trial not in self.trials[file]:
            kind = Baseline if cell.is_plain_vote else Trial
            self.trials[file][cell.trial] = kind(cell, file.graded, self._sweep.repeats)
        return self.trials[file][cell.trial]

    def _finish_with_votes(self, widths: Mapping[Input, int]) -> dict[Input, VoteCurve]:
        votes = {file: self._trial(file, plain_vote(n)) for file, n in widths.items()}
        with self.log.reading():
            for file, entry in self.log.entries():
                trial = self.trials[file].get(entry["trial"])
                if trial and trial.lacks(entry["position"], entry["repeat"]):
                    self._take(file, trial, entry)
        for file in widths:
            for name, trial in self.trials[file].items():
                if trial.remaining:
                    self._finish(file, name, trial)
        return {file: vote.curve for file, vote in votes.items() if isinstance(vote, Baseline)}

    def _take(self, file: Input, trial: Trial, entry: Entry) -> None:
        """A replay is made again if it lacks something that is wanted now. A live one never is."""
        lacking = [
            self._keeps_traces(trial) and "traces" not in entry["result"],
            self._is_drawn(file, entry["position"], entry["repeat"]) and "timeline" not in entry,
            trial.cell.is_plain_vote and entry["format"] == 1 and not self._is_finished_format_1,
        ]
        if self._live or not any(lacking):
            trial.add(entry)
            self._sources[file][entry["source"]] = None

    def _keeps_traces(self, trial: Trial) -> bool:
        """A replayed vote that is no row would only copy the recording."""
        is_row = any(cell.trial == trial.cell.trial for cell in self._sweep.cells)
        return self._sweep.keep_traces and (self._live or is_row)

    def _is_drawn(self, file: Input, position: int, repeat: int) -> bool:
        return repeat == 0 and position in file.drawn.values()

    def _finish(self, file: Input, name: str, trial: Trial) -> None:
        if not self._adding:
            self._provenance.check_unfinished()
            self._provenance.check_loaded(self._runner)
            self._adding = True
        runner, repeats = self._runner, range(self._sweep.repeats)
        self._empty_caches()
        source = describe_source(runner.model.name, self._model.get("replicas", 1))
        self._sources[file][source] = None
        tokens_before, last = runner.models.generated_tokens, 0.0

        def tokens() -> int:
            return runner.models.generated_tokens - tokens_before

        def jobs() -> Iterator[Job]:
            for first in file.jobs():
                lacking = (repeat for repeat in repeats if trial.lacks(first.position, repeat))
                yield from (Job(first.position, first.problem, repeat) for repeat in lacking)

        def entries(of: Trial, jobs: Iterable[Job]) -> Generator[Entry]:
            def timed() -> Iterator[Job]:
                nonlocal last
                last = perf_counter()  # only now are the plan's judges and reward models loaded
                yield from jobs

            outcomes = runner.stream(
                of.plan,
                timed(),
                seed=self._seed,
                grade_traces=True,
                keep_traces=self._keeps_traces(trial),
                one_at_a_time=self._sweep.one_at_a_time,
            )
            with closing(outcomes):
                for outcome in outcomes:
                    drawn = self._is_drawn(file, outcome.job.position, outcome.job.repeat)
                    yield of.entry(outcome, drawn=drawn, live=self._live)

        def all_entries() -> Generator[Entry]:
            if self._live and isinstance(trial, Baseline) and not self._sweep.one_at_a_time:
                yield from Widening(self.log, file, trial, runner).entries(entries)
            yield from entries(trial, jobs())

        label = self._on(file, trial.cell.title)
        progress = self._progress(label, trial.remaining, trial.summary, tokens)
        with closing(all_entries()) as made, progress as advance:
            for entry in made:
                now = perf_counter()
                entry["wall_seconds"], last = round(now - last, 6), now
                # A failure is not kept, so that the same command tries it again.
                if not entry["result"]["error"]:
                    self.log.append(file, name, source, entry)
                trial.add(entry)
                advance()

    def _empty_caches(self) -> None:
        """Or a row would find an earlier row's prompts cached, and seem cheaper for its place."""
        runner = self._runner
        models = {**runner.models.by_role, "main": runner.model}.values() if self._live else ()
        for model in models:
            with suppress(UsageError):  # a server's cache is out of reach
                runner.call(model.change(lambda engine: engine.load_weights(None)))

    def _on(self, file: Input, what: str) -> str:
        return f"{what} on {file.name}" if len(self.inputs) > 1 else what

    def _description(self, file: Input) -> RunDescription:
        notes, total, sidecar = [], len(file.problems), self.log.journal.sidecar
        if skipped := total - len(file.graded):
            notes.append(f"Left out for lack of a reference: {skipped:,} of {total:,} problems.")
        ran = model_of({"settings": sidecar.settings, "used": sidecar.used})
        return RunDescription(
            file=file.name,
            model=ran if self._live else file.recorded_model(),
            questions=file.questions,
            references=file.references,
            source=" and ".join(self._sources[file]),
            live=self._live,
            gpu=describe_gpu(self._model),
            shares_cache=bool(self._model.get("base_url")),
            problems=len(file.graded),
            notes=notes,
        )


def _cost_ratio(trial: Trial, curve: VoteCurve) -> float:
    """To the widest vote, on the attempts that both completed."""
    if not (both := trial.completed & curve.completed).any():
        return 0
    cost = "generated_tokens"
    return trial.mean(cost, both) / max(curve.vote(curve.width).mean(cost, both), 1)
