"""An engine in each of several Ray actors, on this machine or on a cluster.

An actor decodes on its own, and its stand-in here collects what has been decoded. Strategies and
graders stay in this process, so whatever works on one engine works on replicas.
"""

import logging
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib.util import find_spec
from queue import Empty, SimpleQueue
from typing import Any

from ptts.core.engine import Engine, Output, Request, Trainable
from ptts.core.errors import (
    EngineLostError,
    ModelError,
    PttsError,
    UsageError,
    describe,
    install_hint,
)
from ptts.engines.loading import ModelSpec, explained
from ptts.engines.ray.start import private_ray
from ptts.engines.selection import load_engine
from ptts.scheduler.driver import MOST_FAILURES, Driver

log = logging.getLogger("ptts")

# How long an actor may keep its stand-in from the next command.
_PATIENCE = 0.01
_PLACEMENT_SECONDS = 300


class _Actor:
    def __init__(self, spec: ModelSpec) -> None:
        self._spec = spec
        self._decoded: SimpleQueue[list[Output]] = SimpleQueue()

    def placed(self) -> None:
        pass

    def load(self) -> dict[str, Any]:
        # Or on a CPU each vLLM would pin its threads to all the cores.
        os.environ.setdefault("VLLM_CPU_OMP_THREADS_BIND", "nobind")
        self._driver = Driver(partial(load_engine, self._spec), self._decoded.put)
        engine = self._driver.engine
        return {key: getattr(engine, key) for key in ("name", "features", "capacity", "format")}

    def exchange(self, requests: Sequence[Request], aborts: Sequence[int]) -> list[Output]:
        """What has been decoded since the last call, with the last output of each abort."""
        if self._driver.failures >= MOST_FAILURES:
            raise EngineLostError("a replica's engine keeps failing")
        if requests:
            self._driver.submit([(request, None) for request in requests])
        if aborts:
            self._driver.abort(aborts)
            self._driver.call(lambda: None).result()
        outputs: list[Output] = []
        try:
            while True:
                outputs += self._decoded.get(block=not (outputs or aborts), timeout=_PATIENCE)
        except Empty:
            return outputs

    def call(self, method: str, *arguments: Any) -> Any:
        engine = self._driver.engine
        if method != "preemptions" and not isinstance(engine, Trainable):
            raise UsageError(f"the {engine.name} engine has no weights that ptts could change")
        return self._driver.call(lambda: getattr(engine, method)(*arguments)).result()


class Replica:
    """The engine in one actor, as this process sees it."""

    def __init__(self, actor: Any, loading: Any) -> None:
        self._actor = actor
        self._lost: EngineLostError | None = None
        self._unsent: list[Request] = []
        self._unreported: dict[int, Output] = {}
        loaded = self._result(loading)
        self.name, self.features = loaded["name"], loaded["features"]
        self.capacity, self.format = loaded["capacity"], loaded["format"]

    def add(self, request: Request) -> None:
        self._unsent.append(request)

    def abort(self, ids: Sequence[int]) -> list[Output]:
        self._exchange(ids)
        return [self._unreported.pop(id_) for id_ in ids if id_ in self._unreported]

    def step(self) -> list[Output]:
        self._exchange(())
        outputs, self._unreported = self._unreported, {}
        return list(outputs.values())

    def preemptions(self) -> int | None:
        try:
            count: int | None = self._result(self._actor.call.remote("preemptions"))
        except EngineLostError:
            return None
        return count

    def load_weights(self, weights: Any) -> None:
        self._result(self._actor.call.remote("load_weights", weights))

    def sleep(self, discard_weights: bool) -> None:
        self._result(self._actor.call.remote("sleep", discard_weights))

    def wake(self) -> None:
        self._result(self._actor.call.remote("wake"))

    def close(self) -> None:
        pass  # `started` ends the actors

    def _exchange(self, aborts: Sequence[int]) -> None:
        requests, self._unsent = self._unsent, []
        for output in self._result(self._actor.exchange.remote(requests, aborts)):
            if (earlier := self._unreported.setdefault(output.id, output)) is not output:
                earlier.absorb(output)

    def _result(self, call: Any) -> Any:
        import ray

        try:
            return ray.get(call)
        except ray.exceptions.RayTaskError as error:
            cause = error.cause
            raise (cause if isinstance(cause, PttsError) else ModelError(describe(cause))) from None
        except ray.exceptions.RayError as error:
            if self._lost is None:
                log.warning("A replica was lost.")
                self._lost = EngineLostError(f"a replica was lost ({type(error).__name__})")
            raise self._lost from None


@contextmanager
def started(spec: ModelSpec, replicas: int) -> Iterator[list[Callable[[], Engine]]]:
    """For each replica, what waits until it has loaded. They all load at once."""
    if spec.is_loaded or not isinstance(spec.engine, str):
        raise UsageError("replicas load their own models: name one by its id or folder")
    if spec.entry.remote:
        raise UsageError("a server has replicas of its own: --replicas is for local engines")
    if find_spec("ray") is None:
        raise ModelError(f"replicas need Ray: {install_hint('ray')}")
    with ExitStack() as stack:
        with explained("cannot start Ray"):
            ray = stack.enter_context(_cluster())
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        kind = ray.remote(_Actor).options(**_share(nodes, spec, replicas))
        actors = [kind.remote(spec) for _ in range(replicas)]
        for actor in actors:
            stack.callback(ray.kill, actor)
        placing = [actor.placed.remote() for actor in actors]
        if ray.wait(placing, num_returns=replicas, timeout=_PLACEMENT_SECONDS)[1]:
            raise ModelError(f"Ray has found no room for {replicas} replicas: is its cluster busy?")
        yield [partial(Replica, actor, actor.load.remote()) for actor in actors]


@contextmanager
def _cluster() -> Iterator[Any]:
    """The cluster that this process is in, or that `RAY_ADDRESS` names, or else a local one."""
    address = os.environ.get("RAY_ADDRESS") or "local"
    with private_ray(local=address == "local"):
        import ray

        if ours := not ray.is_initialized():
            ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    try:
        yield ray
    finally:
        if ours:
            ray.shutdown()


def _share(nodes: Sequence[Mapping[str, float]], spec: ModelSpec, replicas: int) -> dict[str, int]:
    """What each actor asks of the cluster. It must fit on one node."""

    def room(resource: str, each: int) -> int:
        return sum(int(node.get(resource, 0)) // each for node in nodes)

    if room("GPU", 1):
        if (most := room("GPU", spec.gpus)) < replicas:
            raise UsageError(f"Ray has GPUs for {most} replicas of this size, not {replicas}")
        return {"num_gpus": spec.gpus, "num_cpus": 0}
    if (cores := room("CPU", 1)) < replicas:
        raise UsageError(f"{replicas} replicas need a core each, and Ray has {cores}")
    return {"num_cpus": max(each for each in range(1, cores + 1) if room("CPU", each) >= replicas)}
