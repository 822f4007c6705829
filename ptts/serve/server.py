"""Listening, and choosing what to offer."""

import socket
from contextlib import suppress
from ipaddress import ip_address

import uvicorn

from ptts.core.errors import UsageError
from ptts.serve.app import Service
from ptts.solver.plan import Plan, make_plan
from ptts.solver.runner import Runner
from ptts.strategies import STRATEGIES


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
    """The default, with its models loaded, and each built-in strategy that the engine can serve."""
    runner.prepare(default)
    runner.dispatcher.helpers.sealed = True  # no request may make it load a model
    plans = {default.name: default}
    for name in STRATEGIES.builtin:
        with suppress(UsageError):
            runner.models.check(plan := make_plan(name))
            plans.setdefault(name, plan)
    return plans


def server(service: Service) -> uvicorn.Server:
    config = uvicorn.Config(
        service.app(), log_level="warning", lifespan="off", timeout_graceful_shutdown=5
    )
    return uvicorn.Server(config)
