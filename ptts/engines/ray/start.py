"""Starting Ray so that it talks to nobody but its own cluster, and obeys nobody but us."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from secrets import token_hex

from ptts.core.errors import ModelError
from ptts.engines.overrides import environment_defaults, replaced

_REACHABLE = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"  # without it, ports stay on loopback
_LOCAL = {"RAY_USAGE_STATS_ENABLED": "0", _REACHABLE: "0"}
_TOKENS_SINCE = (2, 52)


@contextmanager
def private_ray(*, local: bool) -> Iterator[None]:
    """For around `ray.init`. The dashboard's process would ask cloud metadata addresses where it
    is, whatever is set, so it is not started."""
    import ray
    from ray._private import ray_constants
    from ray._private.node import Node
    from ray._private.services import get_ray_address_from_environment as cluster_found

    if not ray.is_initialized() and (local or cluster_found(None, None) in (None, "local")):
        _require_token(ray.__version__)
    reachable = ray_constants.ENABLE_RAY_CLUSTER and (not local or _REACHABLE in os.environ)
    with (
        environment_defaults(_LOCAL if local else {}),
        replaced(ray_constants, "ENABLE_RAY_CLUSTER", reachable),  # it was read on import
        replaced(Node, "start_api_server", lambda *_, **__: None),
    ):
        yield


def _require_token(version: str) -> None:
    """Without one, any user of this machine could run code in the cluster."""
    if os.environ.get("RAY_AUTH_MODE") == "disabled":
        return
    if tuple(map(int, version.split(".")[:2])) < _TOKENS_SINCE:
        raise ModelError(f'Ray {version} would be open to anyone: run pip install "ray>=2.52"')
    from ray._raylet import Config  # type: ignore[attr-defined]

    # These stay set, as Ray keeps the first token that it reads for the life of the process.
    os.environ.setdefault("RAY_AUTH_MODE", "token")
    Config.initialize("")  # it may have read the mode already
    named = os.environ.get("RAY_AUTH_TOKEN") or os.environ.get("RAY_AUTH_TOKEN_PATH")
    if not (named or (Path.home() / ".ray" / "auth_token").exists()):
        os.environ["RAY_AUTH_TOKEN"] = token_hex(32)  # or Ray would leave one in the home folder
