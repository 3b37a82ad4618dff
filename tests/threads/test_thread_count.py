import os

import pytest

from jittir.codegen.handwritten.pool import MAX_THREADS
from jittir.runtime import threads
from jittir.runtime.threads import cpu_quotas, thread_count


@pytest.fixture(autouse=True)
def _six_cpus(monkeypatch):
    monkeypatch.delenv("JITTIR_NUM_THREADS", raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(6)), raising=False)
    monkeypatch.setattr(threads, "_quota", lambda: None)


def test_each_source_gives_way_to_the_one_before(monkeypatch):
    assert thread_count(None) == 6
    monkeypatch.setattr(threads, "_quota", lambda: 2.5)
    assert thread_count(None) == 2
    monkeypatch.setattr(threads, "_quota", lambda: 0.2)
    assert thread_count(None) == 1
    monkeypatch.setenv("OMP_NUM_THREADS", "5,2")
    assert thread_count(None) == 5
    monkeypatch.setenv("JITTIR_NUM_THREADS", " 3 ")
    assert thread_count(None) == 3
    assert thread_count(7) == 7
    assert thread_count(10**9) == MAX_THREADS


@pytest.mark.parametrize("text", ["0", "-2", "two", "1.5"])
def test_nonsense_is_refused_only_in_our_own_variable(monkeypatch, text):
    monkeypatch.setenv("OMP_NUM_THREADS", text)
    assert thread_count(None) == 6
    monkeypatch.setenv("JITTIR_NUM_THREADS", text)
    with pytest.raises(ValueError, match=f"JITTIR_NUM_THREADS must be a positive integer, got '{text}'"):
        thread_count(None)


@pytest.mark.parametrize("requested", [0, -1, True, 2.0, "2"])
def test_a_bad_request(requested):
    with pytest.raises(ValueError, match="option threads"):
        thread_count(requested)


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "250000 100000"}, [2.5]),
        ("0::/not/mounted/here", {"cpu.max": "50000 100000"}, [0.5]),
        (
            "3:memory:/\n2:cpu,cpuacct:/a",
            {"cpu/a/cpu.cfs_quota_us": "300", "cpu/a/cpu.cfs_period_us": "100"},
            [3],
        ),
        ("2:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, []),
        ("0::/", {"cpu.max": ""}, []),
        (None, {}, []),
    ],
)
def test_cgroup_quotas(tmp_path, membership, files, expected):
    contents = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (contents | ({"proc/self/cgroup": membership} if membership else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert list(cpu_quotas(tmp_path)) == expected
