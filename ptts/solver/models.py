"""Which models a solver loads: the main one, its replicas, and those that play roles."""

import asyncio
import logging
import re
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import fields
from functools import partial
from itertools import chain
from pkgutil import resolve_name
from typing import Any, cast

from ptts.core.errors import UsageError, unknown
from ptts.core.limits import MOST_REPLICAS, check_limit
from ptts.core.needs import n_of
from ptts.core.options import whole_number
from ptts.core.sampling import Sampling
from ptts.engines import ENGINES, PREFERRED, check_engine, check_features, engines_for
from ptts.engines.diffusion import check_plan
from ptts.engines.gpu_shares import with_shares
from ptts.engines.loading import ModelSpec, announced, explained
from ptts.engines.recorded import RecordedModel
from ptts.engines.selection import load_engine
from ptts.runtime.session import Roles
from ptts.scheduler.dispatcher import Model
from ptts.scheduler.live import LiveModel
from ptts.scheduler.pool import ReplicaPool
from ptts.solver.plan import Plan
from ptts.solver.toolbox import check_tool_flags

log = logging.getLogger("ptts")

_SERVED = re.compile(r"(?P<model>[^@]*)@(?P<base_url>https?://.+)")
_CONNECTION = ("api_key_env", "timeout", "retries", "backoff", "concurrency")


class Models:
    def __init__(
        self,
        spec: ModelSpec,
        replicas: int,
        roles: Mapping[str, Any],
        helpers: Sequence[object] | None,
        loop: asyncio.AbstractEventLoop,
    ) -> None:
        replicas = check_limit(MOST_REPLICAS, "replicas", whole_number("replicas", replicas, 1))
        if spec.entry.recorded and (replicas > 1 or roles or spec.speculate or spec.lora):
            raise UsageError("a replay has no model: no replicas, roles, speculation or adapter")
        role_specs = _role_specs(roles, spec)
        asked = [spec]
        for each in chain(*role_specs.values()):
            if each not in asked:  # a model that is named twice is loaded once
                asked.append(each)
        self.spec, *others = with_shares(asked, helpers)
        self._loop = loop
        self._live_models: list[LiveModel] = []
        with ExitStack() as self._stack:
            self.main = self._main(self.spec, replicas)
            loaded = [None, *map(self._live, others)]
            self._by_role = {
                role: [loaded[asked.index(each)] for each in specs]
                for role, specs in role_specs.items()
            }
            self._stack = self._stack.pop_all()

    @property
    def roles(self) -> Roles:
        return {
            role: [model.join if model else None for model in models]
            for role, models in self._by_role.items()
        }

    @property
    def by_role(self) -> dict[str, LiveModel]:
        """Named as by `model_specs`. The first replica stands for all. A replay has none."""
        return dict(zip(["main"], self._live_models, strict=False)) | {
            f"{role}.{at}": model or self._live_models[0]
            for role, models in self._by_role.items()
            for at, model in enumerate(models)
        }

    @property
    def generated_tokens(self) -> int:
        if isinstance(self.main, RecordedModel):
            return self.main.generated_tokens
        return sum(model.scheduler.generated_tokens for model in self._live_models)

    @property
    def load(self) -> int:
        """The traces that are decoding, or waiting to."""
        return sum(model.scheduler.load for model in self._live_models)

    @property
    def max_tokens(self) -> int:
        """The most in one trace of the main model, where the user has not said."""
        return self._live_models[0].sampling.max_tokens

    @property
    def name(self) -> str | None:
        """The main model's id or folder, or its name on a server."""
        engine = self._live_models[0].engine
        return getattr(engine, "served_as", None) or getattr(engine.format, "model", None)

    def check(self, plan: Plan) -> None:
        role_models = (model for role in plan.needs.roles for model in self._by_role.get(role, ()))
        for model in [self.main, *filter(None, role_models)]:
            check_features(model.name, model.features, plan.needs, plan.name)

    def check_alive(self) -> None:
        for model in self._live_models:
            model.check_alive()

    def close(self) -> None:
        self._stack.close()

    def _main(self, spec: ModelSpec, replicas: int) -> Model:
        if spec.entry.recorded:
            return cast(Model, resolve_name(spec.entry.loader)(spec))
        if replicas == 1:
            return self._live(spec)
        from ptts.engines.ray.replicas import started

        with announced(f"{replicas} replicas of {spec.model or 'the default model'}"):
            loads = self._stack.enter_context(started(spec, replicas))
            return ReplicaPool([self._started(load) for load in loads])

    def _live(self, spec: ModelSpec) -> LiveModel:
        given = spec.engine
        if callable(given):
            from ptts.engines.trainer import TrainerEngine

            with explained(f"cannot load the tokenizer of {spec.model}"):
                return self._started(partial(TrainerEngine, spec))
        load = partial(load_engine, spec) if isinstance(given, str) else lambda: given
        return self._started(load)

    def _started(self, load: Any) -> LiveModel:
        model = LiveModel(load, self._loop)
        self._stack.callback(model.close)
        self._live_models.append(model)
        return model


def checked_models(
    flags: Mapping[str, Any], plans: Sequence[Plan], *, open_to_all: bool = False
) -> dict[str, Any]:
    """A command's model flags, once it is known that they serve its plans. Nothing is loaded.

    Where a plan needs what vLLM lacks, `auto` becomes the first local engine that has it. Unless
    the models are `open_to_all` strategies, each role must be one that a plan has. The plans'
    `helpers` are added, for which the models must leave room on the GPU.
    """
    main = ModelSpec(engine=flags["engine"], base_url=flags.get("base_url"), gpu=flags.get("gpu"))
    wanted = dict.fromkeys(role for plan in plans for role in plan.needs.roles)
    role_specs = _role_specs(flags.get("roles") or {}, main)
    if not open_to_all and (
        stray := next((role for role in role_specs if role not in wanted), None)
    ):
        raise unknown("role", stray, wanted)
    engine, specs = main.engine, model_specs(flags)
    for plan in plans:
        for role, spec in specs.items():
            if role.partition(".")[0] in ("main", *plan.needs.roles):
                check_plan(spec, plan.needs, plan.name)
        if not main.entry.recorded and not open_to_all:
            check_variety(plan, {key: flags.get(key) for key in ("temperature", "top_k")})
        able = [name for name in engines_for(plan.needs) if ENGINES[name].local]
        if engine == "auto" and able and PREFERRED not in able:
            engine = able[0]
            log.info("Engine: %s, as vLLM cannot serve %s.", engine, plan.name)
        role_models = (
            spec.engine for role in plan.needs.roles for spec in role_specs.get(role, ())
        )
        for name in [engine, *role_models]:
            check_engine(name, plan.needs, plan.name)
    check_tool_flags({**flags, "engine": engine}, plans)
    helpers = dict.fromkeys(helper for plan in plans for helper in plan.needs.helpers)
    return {**flags, "engine": engine, "helpers": tuple(helpers)}


def check_variety(plan: Plan, sampling: Mapping[str, Any]) -> None:
    """Greedy samples are copies of one trace, which would be paid for n times and look agreed."""
    counts_on_it = getattr(plan.strategy, "samples_differ", True) and n_of(plan.strategy) > 1
    if counts_on_it and Sampling().updated(**sampling).is_greedy:
        raise UsageError(
            f"at temperature 0 or top_k 1, all {n_of(plan.strategy)} samples would be the same: "
            "raise it, or ask for one trace (n = 1, or the strategy single)"
        )


def model_specs(flags: Mapping[str, Any]) -> dict[str, ModelSpec]:
    """What a command's model flags would load: `main`, and each role's as `ROLE.0` and so on."""
    given = {spec.name: flags[spec.name] for spec in fields(ModelSpec) if flags.get(spec.name)}
    role_specs = _role_specs(flags.get("roles") or {}, main := ModelSpec(**given))
    role_models = {
        f"{role}.{at}": one for role, each in role_specs.items() for at, one in enumerate(each)
    }
    return {"main": main} | role_models


def _role_specs(roles: Mapping[str, Any], main: ModelSpec) -> dict[str, list[ModelSpec]]:
    listed = {role: each if isinstance(each, list) else [each] for role, each in roles.items()}
    return {role: [_role_spec(one, main) for one in each] for role, each in listed.items()}


def _role_spec(given: Any, main: ModelSpec) -> ModelSpec:
    """A role runs on the main model's engine or server, unless it names another."""
    if not isinstance(given, Mapping):
        served = _SERVED.fullmatch(given) if isinstance(given, str) else None
        given = served.groupdict() if served else {"model": given}
    known = [field.name for field in fields(ModelSpec)]
    if stray := next((key for key in given if key not in known), None):
        raise unknown("setting of a role", stray, known)
    model = given.get("model") or None
    if given.keys() == {"model"} and model == main.model and model is not None:
        return main
    settings: dict[str, Any] = {**given, "model": model}
    if isinstance(main.engine, str) and given.keys().isdisjoint(["engine", "base_url"]):
        connection = {k: v for k, v in main.engine_args.items() if k in _CONNECTION}
        settings |= {"engine": main.engine, "base_url": main.base_url}
        settings["engine_args"] = connection | dict(given.get("engine_args", {}))
    return ModelSpec(**settings)
