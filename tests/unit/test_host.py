import os

import pytest

from cubake import host
from helpers import write

V2 = {"ci/cpu.max": "300000 100000", "ci/job/cpu.max": "max 100000"}
V2 |= {"ci/memory.max": "max", "ci/job/memory.max": "1000000"}
V1 = {"cpu/a/cpu.cfs_quota_us": "300000", "cpu/a/cpu.cfs_period_us": "100000"}
V1 |= {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}
V1 |= {"memory/b/memory.limit_in_bytes": "1000000", "memory/memory.limit_in_bytes": str(2**63)}
# A container sees its own group at the top, under the name that it has outside.
CONTAINER = {name.replace("/a/", "/").replace("/b/", "/"): V1[name] for name in reversed(V1)}


@pytest.mark.parametrize(
    ("membership", "limits"),
    [
        ("0::/ci/job", V2),
        ("5:memory:/b\n3:cpu,cpuacct:/a\n1:name=systemd:/c\n0::/c", V1),
        ("5:memory:/docker/1\n3:cpu,cpuacct:/docker/1", CONTAINER),
    ],
)
def test_the_tightest_cgroup_limit_counts(tmp_path, monkeypatch, membership, limits):
    write(tmp_path, {"proc/self/cgroup": membership})
    write(tmp_path / "sys/fs/cgroup", limits)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    assert (host.cores(tmp_path), host.memory(tmp_path)) == (3, 1_000_000)
