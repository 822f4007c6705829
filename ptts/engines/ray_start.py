"""Starting Ray so that it talks to nobody but its own cluster."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from unittest.mock import patch

_LOCAL = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # keeps a local cluster's ports on loopback
}


@contextmanager
def private_ray(*, local: bool) -> Iterator[None]:
    """For around `ray.init`. The dashboard's process would ask cloud metadata addresses where it
    is, whatever is set, so it is not started."""
    with patch.dict(os.environ, {**(_LOCAL if local else {}), **os.environ}):
        from ray._private.node import Node

        with patch.object(Node, "start_api_server", lambda *_, **__: None):
            yield
