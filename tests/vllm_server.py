"""A real vLLM server on loopback, for the tests and the benchmarks."""

import os
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress

import httpx

from tests.served import eventually


@contextmanager
def vllm_server(model, **arguments):
    """Yields its address. On a CPU it has all the cores, and the settings that ptts would use."""
    from ptts.engines.vllm import setup as vllm_setup

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    address = f"http://127.0.0.1:{port}"
    command = [sys.executable, "-m", "vllm.entrypoints.openai.api_server", "--model", model]
    command += ["--host", "127.0.0.1", "--port", str(port), "--uvicorn-log-level", "warning"]
    for name, value in vllm_setup.with_device_defaults(arguments).items():
        flag = f"--{'no-' * (value is False)}{name.replace('_', '-')}"
        command += [flag] if isinstance(value, bool) else [flag, str(value)]
    environment = os.environ | {"VLLM_CPU_NUM_OF_RESERVED_CPU": "0"}
    server = subprocess.Popen(command, env=environment, stdout=sys.stderr, start_new_session=True)

    def ready():
        assert server.poll() is None, "the server has ended"
        with suppress(httpx.HTTPError):
            return httpx.get(f"{address}/health", trust_env=False).is_success

    try:
        eventually(ready, seconds=400)
        yield address
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()
