"""Listening, and choosing what to offer."""

import logging
import socket
from contextlib import suppress
from ipaddress import ip_address
from types import FrameType

import uvicorn

from ptts.core.errors import UsageError
from ptts.serve.app import Service
from ptts.solver.plan import Plan, make_plan
from ptts.solver.runner import Runner
from ptts.strategies import STRATEGIES

log = logging.getLogger("ptts")


def bound(host: str, port: int, *, has_key: bool = False) -> socket.socket:
    """Before a model loads, so that a port that is taken costs no time."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        address = socket.getaddrinfo(host or None, port, family, flags=socket.AI_PASSIVE)[0][4]
        if not (has_key or ip_address(address[0]).is_loopback):
            raise UsageError(f"others could reach {address[0]}: set PTTS_API_KEY to listen there")
        return socket.create_server(address, family=family, backlog=2048)
    except UnicodeError:
        raise UsageError(f"{host!r} is no host name") from None
    except OSError as error:
        raise UsageError(f"cannot listen on {host}, port {port}: {error.strerror}") from error


def offered(runner: Runner, default: Plan) -> dict[str, Plan]:
    """The default, with its models loaded, and each built-in strategy that can run here."""
    runner.prepare(default)
    runner.dispatcher.helpers.sealed = True  # no request may make it load a model
    plans = {default.name: default}
    for name in STRATEGIES.builtin:
        with suppress(UsageError):
            plan = make_plan(name, token_budget=default.token_budget, deadline=default.deadline)
            runner.models.check(plan)
            runner.toolbox.use(plan, runner.model, runner.models.by_role, None)
            plans.setdefault(name, plan)
    return plans


class Server(uvicorn.Server):
    """uvicorn alone would close its port at once, and then cut open requests off unanswered."""

    def __init__(self, service: Service) -> None:
        config = uvicorn.Config(
            service.app(), log_level="warning", lifespan="off", timeout_graceful_shutdown=10
        )
        super().__init__(config)
        self._gate, self._signals = service.gate, 0

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """uvicorn's would raise the signal again afterwards, before the models are closed."""
        self._signals += 1
        self.should_exit = True

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        log.info("Stopping, with %d requests open.", self._gate.open_requests)
        await self._gate.drain(is_urgent=lambda: self._signals > 1)
        await super().shutdown(sockets)
