"""The files of an evaluation: which of their problems take part, and how each is known again."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from hashlib import sha256
from itertools import islice
from math import inf
from pathlib import Path
from typing import Any

from ptts.core.errors import UsageError
from ptts.core.problem import Problem
from ptts.eval.sweep import Sweep
from ptts.files.problems import ProblemSet
from ptts.files.recordings import recording_line
from ptts.files.row import Row, shown, squeezed
from ptts.graders import AllGraders
from ptts.scheduler.dispatcher import Job

DATA_ENDING = re.compile(r"\.(jsonl?|ndjson|[ct]sv|parquet)(\.gz)?$", re.IGNORECASE)
_SPLIT = re.compile(r"(data/)?(train|test|validation|dev)(-\d+-of-\d+.*)?\.")
_OUTPUT = re.compile(r"\.run\.json$|^(attempts\.jsonl|summary\.json|(table|rows)\.csv)$")
_DEFAULT_TIMELINES = 3
_NO_VALUE = "(none)"


def expanded(sources: Sequence[str]) -> list[str]:
    """A folder stands for its files, unless it is laid out as one Hugging Face data set."""
    found: dict[Path, str] = {}
    for source in sources:
        folder = Path(source)
        paths = sorted(folder.rglob("*")) if folder.is_dir() else []
        files = [path for path in paths if _holds_problems(path, folder)]
        is_saved = any(folder.glob("dataset_info.json")) or any(folder.glob("dataset_dict.json"))
        is_data_set = is_saved or all(_SPLIT.match(str(p.relative_to(folder))) for p in files)
        for name in [source] if is_data_set else map(str, files):
            found.setdefault(Path(name).resolve(), name)
    return list(found.values())


def _holds_problems(path: Path, folder: Path) -> bool:
    is_hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
    is_data = DATA_ENDING.search(path.name) and not _OUTPUT.search(path.name)
    return bool(is_data) and not is_hidden and path.is_file()


class Input:
    """One file. An attempt belongs to it if it has the very problem at the same position, which
    sets the seeds. So a file may be renamed, or grow at its end."""

    def __init__(
        self, problems: ProblemSet, sweep: Sweep, model: Mapping[str, Any], *, live: bool
    ) -> None:
        self.problems, self.name = problems, problems.name
        self._graders: AllGraders = model["graders"]
        self.graded: dict[int, int] = {}
        """Numbers the problems that take part, by their position."""
        self.marks: dict[int, dict[str, str]] = {}
        """By position, what an entry says of the problem that it is for."""
        self.drawn: dict[str, int] = {}
        self.groups: list[str] = []
        """For `--by`: the value of each problem that takes part."""
        self.scarcest: Job | None = None
        """Under replay, the problem with the fewest recorded samples."""
        self.samples = inf
        self.is_slow_to_vote = False
        """Whether a vote runs programs, or compares each essay with each other."""
        # A problem's modelled seconds depend on all that ran beside it.
        beside = [problems.digest, sweep.repeats] if model.get("gpu") else None
        questions, references = [], []
        for job in self.jobs():
            problem, position = job.problem, job.position
            self.graded[position] = len(self.graded)
            line = recording_line(problem)
            asked = {key: line[key] for key in line.keys() - {"format", "samples", "fields"}}
            self.marks[position] = {"problem": _digest(asked)}
            questions.append(_digest(squeezed(problem.question.text)))
            references.append((problem.answer or "").lstrip("0"))
            if not live:
                self.marks[position]["samples"] = _digest([line.get("samples"), beside])
                if (samples := len(line.get("samples", ()))) < self.samples:
                    self.scarcest, self.samples = job, samples
            self.is_slow_to_vote |= bool(problem.question.code) or problem.question.open_ended
            wanted = sweep.timelines
            if problem.id in wanted or not (wanted or len(self.drawn) >= _DEFAULT_TIMELINES):
                self.drawn.setdefault(problem.id, position)
            if sweep.by:
                self.groups.append(_value(problem, sweep.by))
        self.questions = _digest(sorted(questions))
        """Equal for the recordings of one benchmark."""
        self.references = _digest(sorted(references))
        """Equal also where they word its questions otherwise."""
        self._check(sweep.by)

    def jobs(self) -> Iterator[Job]:
        """The first repeat of each problem that takes part."""
        jobs = (Job(position, problem) for position, problem in enumerate(self.problems))
        return (job for job in jobs if self._graders.can_grade(job.problem))

    def first_ids(self) -> str:
        return ", ".join(job.problem.id for job in islice(self.jobs(), 3))

    def begins_as(self, stored: Mapping[str, Any]) -> bool:
        """Whether its first problems are the `input` of a run whose attempts have no marks."""
        count = stored["problems"]
        return bool(
            count <= len(self.problems) and stored["sha256"] == self.problems.digest_of(count)
        )

    def recorded_model(self) -> str | None:
        """The model that `ptts record` ran, if its sidecar is still beside the recording."""
        try:
            return model_of(json.loads(Path(f"{self.name}.run.json").read_bytes()))
        except (OSError, ValueError, LookupError, AttributeError, TypeError):
            return None

    def _check(self, by: str | None) -> None:
        if not self.graded:
            raise UsageError(
                f"{self.name} has no reference answers or tests to grade against. "
                "Name their field with --answer-field, or use ptts solve."
            )
        if set(self.groups) == {_NO_VALUE}:
            known = ", ".join(map(shown, list(next(self.jobs()).problem.row)[:12]))
            raise UsageError(
                f"--by: no problem of {self.name} has a value for {shown(by)}. The first has "
                f"{known}. A recording has the fields that --keep-fields gave it."
            )


def model_of(sidecar: Mapping[str, Any]) -> str | None:
    settings, used = sidecar["settings"], sidecar.get("used", {})
    name = settings.get("model") or used.get("models", {}).get("main", {}).get("model")
    return " + ".join(filter(None, [name, settings.get("lora")])) or None


def _value(problem: Problem, field: str) -> str:
    value = Row(problem.row, problem.where).get(field)
    if value is None or isinstance(value, str):
        return _NO_VALUE if value is None else value.strip()
    return json.dumps(value, ensure_ascii=False, default=str)


def _digest(value: Any) -> str:
    return sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
