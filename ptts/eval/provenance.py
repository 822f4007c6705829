"""What a run really uses: its rules, its models and their weights. One file holds one such set."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from ptts.core.errors import PttsError
from ptts.engines import DEMO_MODEL, GPU_MODEL, entry_of
from ptts.engines.fingerprint import weights_of
from ptts.engines.loading import ModelSpec, spec_of
from ptts.engines.selection import model_for_device
from ptts.eval import format_1
from ptts.eval.settings import as_flags
from ptts.eval.source_digest import source_digest
from ptts.files.journal import Journal
from ptts.files.sidecar import RESOLVED_FLAGS
from ptts.runtime.registry import Origin
from ptts.scheduler.live import LiveModel
from ptts.solver.models import model_specs
from ptts.solver.plan import Plan
from ptts.solver.runner import Runner

log = logging.getLogger("ptts")


class Provenance:
    """Refuses a journal that holds the results of other rules or models. Making one checks all
    that can be known without loading a model, so a finished run is checked too."""

    def __init__(
        self, journal: Journal, flags: Mapping[str, Any], plans: Mapping[str, Plan]
    ) -> None:
        """`flags` are the arguments of the `Solver`. A run of one plan names it ""."""
        self._journal, self._flags, self._plans = journal, flags, plans
        self._specs = {} if entry_of(flags["engine"]).recorded else model_specs(flags)
        self._origins = {
            f"{name}.{slot}".removeprefix("."): origin
            for name, plan in plans.items()
            for slot, origin in plan.origins.items()
        }
        if (graders := flags.get("graders")) and graders.origin:
            self._origins["grader"] = graders.origin
        self._is_format_1 = (journal.sidecar.earlier or {}).get("format") == 1
        rules = {slot: _rule(origin) for slot, origin in self._origins.items()}
        stored = journal.sidecar.used.get("rules", {})
        # A finished run stays readable after an upgrade, so these are refused only if work is left.
        self._revised = {
            slot: rules.pop(slot)
            for slot in list(rules)
            if _is_revised(stored.get(slot), rules[slot])
        }
        names = {role: spec.model for role, spec in self._specs.items()}
        if self._specs and not names["main"] and self._specs["main"].entry.local:
            names["main"] = self._default_model()
        self._add(rules=rules, served=dict(self._served_models()), weights=self._weights(names))

    def check_finished(self) -> None:
        """For a run that has found nothing left to do."""
        if removed := ", ".join(self._journal.sidecar.removed):
            log.warning("%s was made with %s, an option that is gone.", self._journal.path, removed)
        if revised := ", ".join(sorted({rule["name"] for rule in self._revised.values()})):
            log.warning("%s was made before the rule of %s changed.", self._journal.path, revised)
        if self._is_format_1:
            format_1.check_finished(self._journal, self._origins)

    def check_unfinished(self) -> None:
        """For a run that is about to load its models."""
        if removed := ", ".join(self._journal.sidecar.removed):
            cause = f"was begun with {removed}, an option that is gone"
            raise self._journal.refusal(cause, "Finish it with the ptts that began it, choose")
        self._add(rules=self._revised)
        if self._is_format_1:
            format_1.check_unfinished(self._journal, self._origins, self._flags)

    def check_loaded(self, runner: Runner) -> None:
        """For a run that is about to add lines. It loads the judges and reward models."""
        for plan in self._plans.values():
            list(runner.stream(plan, [], seed=0))
        live = runner.models.by_role
        models = {role: self._resolved(model, runner) for role, model in live.items()}
        if self._is_format_1 and live:
            format_1.check_loaded(self._journal, self._flags, live["main"], models["main"])
        self._is_format_1 = False
        names = {role: each.get("model") for role, each in models.items()}
        self._add(served=dict(self._served_models()), models=models, weights=self._weights(names))
        if digest := runner.toolbox.digest:  # a function or a server can change under its name
            self._add(tools={"described": digest})

    def _add(self, **used: Mapping[str, Any]) -> None:
        if objection := self._journal.sidecar.add_used(used):
            flags = self._pinning(used)
            way_on = f"To go on, add {flags}. Or choose" if flags else "Restore that, choose"
            raise self._journal.refusal(objection, way_on)

    def _pinning(self, used: Mapping[str, Mapping[str, Any]]) -> str:
        """The flags that would bring the main model back to what is stored."""
        stored = self._journal.sidecar.used
        then, now = (each.get("models", {}).get("main", {}) for each in (stored, used))
        flags = as_flags(
            {k: then[k] for k in RESOLVED_FLAGS if k in then and now.get(k, then[k]) != then[k]}
        )
        was, weights = (each.get("weights", {}).get(then.get("model")) for each in (stored, used))
        if str(was).startswith("commit ") and weights not in (None, was):
            flags += f" --engine-arg revision={str(was).removeprefix('commit ')}"
        return flags.strip()

    def _default_model(self) -> str | None:
        """Asked only where it may differ from a stored one, as it imports torch."""
        used = self._journal.sidecar.used.get("models", {}).get("main", {})
        stored: str | None = used.get("model")
        if stored in (GPU_MODEL, DEMO_MODEL):
            with suppress(ImportError):
                self._add(models={"main": used | {"model": model_for_device()}})
        return stored

    def _served_models(self) -> Iterator[tuple[str, dict[str, str]]]:
        for role, spec in self._specs.items():
            if spec.entry.remote:
                from ptts.engines.server import served_model

                # If there is work left, connecting will say what is wrong.
                with suppress(PttsError):
                    card = served_model(spec)
                    yield role, {key: str(card[key]) for key in ("id", "root") if card.get(key)}

    def _weights(self, names: Mapping[str, str | None]) -> dict[str, str]:
        wanted: dict[str | None, str | None] = {}
        for plan in self._plans.values():
            wanted |= {each.model: _revision(each) for each in map(spec_of, plan.needs.helpers)}
        for role, spec in reversed(self._specs.items()):
            if spec.entry.local:
                wanted |= {names.get(role): _revision(spec), spec.lora: None}
        found = {k: weights_of(k, at) for k, at in wanted.items() if k and isinstance(k, str)}
        return {name: weights for name, weights in found.items() if weights}

    def _resolved(self, model: LiveModel, runner: Runner) -> dict[str, Any]:
        engine, asked = model.engine, runner.sampling({})
        # In a chat, a server applies its own values for the others that were not asked for.
        is_chat = entry_of(model.name).remote and "forks" not in model.features
        sampling = asdict(model.sampling.updated(**asked))
        if is_chat:
            sampling = {key: sampling[key] for key in ("temperature", "top_p", *asked)}
        scale = min(model.length_scale, asked.get("max_tokens", model.sampling.max_tokens))
        resolved = {
            "model": getattr(engine, "served_as", None) or getattr(engine.format, "model", None),
            "engine": model.name,
            **{key: list(each) if key == "stop" else each for key, each in sampling.items()},
            "length_scale": self._flags.get("length_scale") or scale,
        }
        return {key: each for key, each in resolved.items() if each is not None}


def _rule(origin: Origin) -> dict[str, Any]:
    if origin.revision is not None:
        return {"name": origin.name, "revision": origin.revision}
    digests = dict.fromkeys(filter(None, map(source_digest, origin.modules)))
    return {"name": origin.name, "source": ", ".join(digests)}


def _is_revised(then: Mapping[str, Any] | None, now: Mapping[str, Any]) -> bool:
    return then is not None and "revision" in now and then["name"] == now["name"] and then != now


def _revision(spec: ModelSpec) -> str | None:
    return spec.engine_args.get("revision")
