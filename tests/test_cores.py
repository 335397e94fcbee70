"""The default number of threads, on trees of files like those of Linux's control groups."""

import pytest
from support import POSIX

from upsweep import _system
from upsweep._run import cores, threads

V1 = "5:memory:/other\n4:cpu,cpuacct:/docker/abc\n0::/\n"


def v1(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": f"{quota}\n", f"{folder}/cpu.cfs_period_us": "100000\n"}


@POSIX
@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/\n", {"cpu.max": "200000 100000\n"}, 2),
        ("0::/\n", {"cpu.max": "max 100000\n"}, 64),
        ("0::/\n", {"cpu.max": "150000 100000\n"}, 2),
        ("0::/\n", {"cpu.max": "10000 100000\n"}, 1),
        ("0::/\n", {"cpu.max": "9900000 100000\n"}, 64),
        ("0::/a/b:c\n", {"a/cpu.max": "300000 100000", "a/b:c/cpu.max": "800000 100000"}, 3),
        ("0::/a\n", {"b/cpu.max": "100000 100000"}, 64),
        (V1, v1("cpu", 200_000), 2),
        (V1, v1("cpu", -1) | v1("cpu/docker/abc", 400_000), 4),
        (V1, v1("cpu", -1), 64),
        (None, {}, 64),
    ],
)
def test_a_quota_limits_the_cores(groups, files, expected, tmp_path, monkeypatch):
    tree = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (tree | {"proc/self/cgroup": groups} if groups else {}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(_system, "allowed_cores", lambda: 64)
    monkeypatch.setattr(cores, "ROOT", tmp_path)
    monkeypatch.setattr(threads, "_count", None)
    for name in ("UPSWEEP_NUM_THREADS", "OMP_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    assert threads.get_num_threads() == expected
