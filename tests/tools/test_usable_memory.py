import pytest

from ptts.sandbox.memory import usable_bytes


@pytest.mark.parametrize(
    ("groups", "limits"),
    [
        ("0::/", {"memory.max": 1000}),
        ("0::/job/step", {"job/memory.max": 1000, "job/step/memory.max": "max"}),
        ("4:memory:/docker/a\n0::/", {"memory/memory.limit_in_bytes": 1000}),
        ("4:cpu,memory:/job", {"memory/job/memory.limit_in_bytes": 1000}),
    ],
)
def test_a_containers_limit_counts(tmp_path, groups, limits):
    assert usable_bytes(tmp_path) > 2**28
    files = {f"sys/fs/cgroup/{name}": limit for name, limit in limits.items()}
    for name, content in (files | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    assert usable_bytes(tmp_path) == 1000
