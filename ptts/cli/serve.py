from importlib.util import find_spec
from typing import Any

import click

from ptts.cli.options import (
    Flags,
    model_options,
    open_ended_option,
    plugin_options,
    strategy_options,
    verbose_option,
)
from ptts.core.errors import UsageError, install_hint

_POSITIVE: dict[str, Any] = {"type": click.IntRange(min=1), "show_default": True}


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True)
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True)
@click.option(
    "--api-key",
    envvar="PTTS_API_KEY",
    show_envvar=True,
    help="What clients must send. Without one, only loopback is served.",
)
@click.option("--alias", "aliases", multiple=True, help="Another model name for the default.")
@click.option("--max-n", default=128, help="Traces that a request may ask for.", **_POSITIVE)
@click.option("--max-queue", default=1024, help="Requests open at once.", **_POSITIVE)
@click.option("--max-body", default=2**21, help="Bytes in a request.", **_POSITIVE)
@click.option(
    "--grace",
    type=click.FloatRange(0, 86_400),
    default=25.0,
    show_default=True,
    metavar="SECONDS",
    help="For open requests to finish, after SIGTERM.",
)
@strategy_options
@plugin_options
@open_ended_option
@model_options
@verbose_option
def serve(
    host: str,
    port: int,
    api_key: str | None,
    aliases: tuple[str, ...],
    max_n: int,
    max_queue: int,
    max_body: int,
    grace: float,
    plugins: Flags,
    open_ended: bool,
    **model: Any,
) -> None:
    """Serve the strategies behind OpenAI's chat API. --strategy and its options set the default."""
    if not all(map(find_spec, ["fastapi", "uvicorn", "prometheus_client"])):
        raise UsageError(
            f"serving needs FastAPI, uvicorn and prometheus_client: {install_hint('serve')}"
        )

    from ptts.core.needs import n_of
    from ptts.engines import entry_of
    from ptts.serve.app import Service
    from ptts.serve.gate import Gate
    from ptts.serve.requests import RequestParser
    from ptts.serve.server import Server, bound, offered
    from ptts.solver.models import checked_models
    from ptts.solver.plan import make_plan
    from ptts.solver.runner import Runner

    if entry_of(model["engine"]).recorded:
        raise UsageError("a recording cannot answer new questions: serve needs a live engine")
    plan = make_plan(**plugins)
    if (traces := n_of(plan.strategy)) > max_n:
        raise UsageError(f"{plan.name} starts {traces} traces, and --max-n is {max_n}")
    model = checked_models(model, [plan], open_to_all=True)
    with bound(host, port, has_key=bool(api_key)) as listener, Runner(**model) as runner:
        names = [*aliases, *filter(None, [runner.models.name]), "ptts"]
        parser = RequestParser(
            plans=offered(runner, plan),
            aliases=names,
            max_n=max_n,
            max_tokens=model["max_tokens"] or runner.models.max_tokens,
            open_ended=open_ended,
        )
        address, port, *_ = listener.getsockname()
        shown = f"[{address}]" if ":" in address else address
        click.echo(f"Serving {plan.name} at http://{shown}:{port}/v1", err=True)
        gate = Gate(max_queue, grace)
        service = Service(runner, parser, api_key, max_body, gate, hosts=[host, shown])
        Server(service).run([listener])
