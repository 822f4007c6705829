"""The progress bar and the closing summary, both on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import perf_counter

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    ProgressColumn,
    Task,
    TimeElapsedColumn,
)
from rich.text import Text

from ptts.cli.terminal import plain
from ptts.eval.summary import Summary, wilson_interval

_LOG_EVERY_SECONDS = 30


def errors_console() -> Console:
    return Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


class _Pace(ProgressColumn):
    def __init__(self, summary: Summary, tokens: Callable[[], int]) -> None:
        super().__init__()
        self._summary, self._tokens = summary, tokens

    def render(self, task: Task) -> Text:
        pace = f"{self._tokens() / task.elapsed if task.elapsed else 0:,.0f} tokens/s"
        accuracy = self._summary.accuracy
        return Text(pace if accuracy is None else f"{pace}, {accuracy:.0%} right")


@contextmanager
def progress(
    label: str, total: int, summary: Summary, tokens: Callable[[], int]
) -> Iterator[Callable[[], None]]:
    """Gives a function to call after each problem. Into a log it writes a line now and then."""
    console, pace = errors_console(), _Pace(summary, tokens)
    columns = (BarColumn(), MofNCompleteColumn(), pace, TimeElapsedColumn())
    hidden = not console.is_terminal
    bar = Progress(*columns, console=console, transient=True, refresh_per_second=2, disable=hidden)
    task = bar.add_task(label, total=total)
    logged = perf_counter()

    def advance() -> None:
        nonlocal logged
        bar.advance(task)
        if hidden and perf_counter() - logged > _LOG_EVERY_SECONDS:
            logged = perf_counter()
            state = bar.tasks[0]
            console.print(f"{plain(label)}: {state.completed}/{total}, {pace.render(state)}")

    with bar:
        yield advance


def print_summary(label: str, summary: Summary, seconds: float, preemptions: int | None) -> None:
    usage, problems = summary.usage, summary.problems
    outcome = f"{problems:,} with {plain(label)}"
    if summary.unanswered or summary.failed:
        outcome += f"; {summary.unanswered:,} without an answer, {summary.failed:,} failed"
    rows = [("Problems", outcome)]
    if summary.accuracy is not None:
        low, high = wilson_interval(summary.right, summary.graded)
        share = f"{summary.accuracy:.1%} ({summary.right:,} of {summary.graded:,})"
        rows.append(("Accuracy", f"{share}, 95% interval {low:.1%} to {high:.1%}"))
    tokens = f"{usage.generated_tokens:,} generated, {usage.prefill_tokens:,} prefilled"
    if usage.verifier_tokens:
        tokens += f", {usage.verifier_tokens:,} read by verifiers"
    rows += [
        ("Tokens", tokens),
        ("Depth", f"{usage.sequential_tokens / max(problems, 1):,.0f} sequential tokens a problem"),
        ("Traces", f"{usage.traces_started:,} started, {usage.traces_cancelled:,} cancelled"),
        ("Time", f"{seconds:,.1f} s, {usage.generated_tokens / seconds:,.0f} tokens/s"),
    ]
    if preemptions:
        rows.append(("Cache", f"{preemptions:,} preemptions: a smaller n would waste less"))
    rows += [
        ("Note", f"{plain(note)} ({n:,} of {problems:,})") for note, n in summary.notes.items()
    ]
    console = errors_console()
    for name, value in rows:
        console.print(Text.assemble((f"{name:<10}", "bold"), value))
