"""The one thread that owns an engine: it takes commands from a queue and never waits otherwise."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from threading import Thread
from typing import Literal, TypeVar

from ptts.core.engine import Engine, Output, Request
from ptts.core.errors import EngineLostError, ModelError, UnavailableError, describe
from ptts.core.tokens import Tokens, Watch
from ptts.runtime.conditions import first_hit
from ptts.scheduler.garbage import seldom_collected

T = TypeVar("T")

# One failed step may be a problem's fault. So many in a row are the engine's.
MOST_FAILURES = 3


class Stops:
    """A request's stop conditions. They are checked between steps, so none is overshot."""

    def __init__(self, watches: dict[Literal["end", "halt"], Watch], lead_in: Tokens) -> None:
        self._watches = watches
        self._tokens = lead_in

    def apply(self, output: Output) -> None:
        start = len(self._tokens.ids)
        self._tokens.extend(output.tokens, output.statistics)
        end = start + len(output.tokens)
        stop = end - output.surplus
        for finish, watch in self._watches.items():
            hit = first_hit(watch, self._tokens, start, stop)
            # A trace that ends on the very token that would halt it has ended.
            if hit is not None and (hit < stop or output.finish != "end"):
                stop, output.finish, output.surplus = hit, finish, end - hit


class Driver:
    """Every request that is submitted gets exactly one output with a finish or an error."""

    def __init__(self, load: Callable[[], Engine], deliver: Callable[[list[Output]], None]) -> None:
        self.lost = False
        self.failures = 0
        """How often the engine has failed since its last token."""
        self.last_failure = ""
        self._deliver = deliver
        self._commands: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._live: dict[int, Stops | None] = {}
        self._outbox: list[Output] = []
        self._thread = Thread(target=self._serve, name="ptts-engine", daemon=True)
        self._thread.start()
        # Loaded there too: CUDA's device and OpenMP's pool belong to a thread.
        loading = self.call(load)
        try:
            self.engine = loading.result()
        except BaseException:
            self.call(lambda: loading.result().close())  # after Ctrl-C the load still goes on
            self._commands.put(None)
            raise

    def submit(self, requests: Sequence[tuple[Request, Stops | None]]) -> None:
        self._commands.put(partial(self._add, requests))

    def abort(self, ids: Sequence[int]) -> None:
        self._commands.put(partial(self._abort, ids))

    def call(self, function: Callable[[], T]) -> Future[T]:
        """Run a function on the engine's thread, between two steps."""
        future: Future[T] = Future()

        def command() -> None:
            try:
                future.set_result(function())
            except BaseException as error:
                self.lost |= isinstance(error, EngineLostError)
                future.set_exception(error)

        self._commands.put(command)
        return future

    def close(self) -> None:
        closed = self.call(self._close_engine)
        self._commands.put(None)
        self._thread.join()
        closed.result()

    def _serve(self) -> None:
        while (command := self._commands.get()) is not None:
            self._guarded(command)
            with seldom_collected():
                while self._live:
                    if self._commands.empty():
                        self._guarded(self._step)
                    elif (command := self._commands.get()) is None:
                        return
                    else:
                        self._guarded(command)

    def _guarded(self, action: Callable[[], None]) -> None:
        try:
            action()
        except EngineLostError as error:
            self.lost = True
            self._fail_all(error)
        except BaseException as error:
            failure = ModelError(f"the {self.engine.name} engine failed: {describe(error)}")
            failure.__cause__ = error
            self._fail_all(failure)
        if self._outbox:
            outputs, self._outbox = self._outbox, []
            self._deliver(outputs)

    def _add(self, requests: Sequence[tuple[Request, Stops | None]]) -> None:
        for request, stops in requests:
            try:
                self.engine.add(request)
            except Exception as error:
                self._outbox.append(Output(request.id, error=error))
                if not isinstance(error, ValueError):  # which would be the request's own fault
                    self._count(error)
            else:
                self._live[request.id] = stops

    def _abort(self, ids: Sequence[int]) -> None:
        live = [id_ for id_ in ids if id_ in self._live]
        late = self._late(live)
        for id_ in live:
            del self._live[id_]
            self._outbox.append(_with_surplus(Output(id_, finish="abort"), late))

    def _late(self, ids: Sequence[int]) -> dict[int, Output]:
        """Abort, and say what the requests had decoded that no step had reported."""
        return {output.id: output for output in self.engine.abort(ids) or ()} if ids else {}

    def _step(self) -> None:
        stopped, live = [], self._live
        self._outbox = self.engine.step()
        if any(output.tokens for output in self._outbox):
            self.failures = 0
        elif down := [o.error for o in self._outbox if isinstance(o.error, UnavailableError)]:
            self._count(down[0])
        for output in self._outbox:
            if stops := live[output.id]:
                running = not (output.finish or output.error)
                try:
                    stops.apply(output)
                except Exception as error:
                    output.error = error
                if running and (output.finish or output.error):
                    stopped.append(output)
            if output.finish or output.error:
                del live[output.id]
        late = self._late([output.id for output in stopped])
        for output in stopped:
            _with_surplus(output, late)

    def _count(self, failure: BaseException) -> None:
        self.failures, self.last_failure = self.failures + 1, describe(failure)

    def _fail_all(self, failure: ModelError) -> None:
        self._count(failure)
        lost, self._live = list(self._live), {}
        self._outbox += [Output(id_, error=failure) for id_ in lost]
        # The engine may be beyond even this, and its first failure is the one to report.
        with suppress(Exception):
            self.engine.abort(lost)

    def _close_engine(self) -> None:
        self._abort(list(self._live))
        self.engine.close()


def _with_surplus(output: Output, late: dict[int, Output]) -> Output:
    if more := late.get(output.id):
        output.tokens += more.tokens
        output.surplus += len(more.tokens)
        output.prefilled += more.prefilled
        output.drafted += more.drafted
        output.accepted += more.accepted
    return output
