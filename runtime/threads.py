"""How many threads a kernel may use."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

from jittir.codegen.handwritten.pool import MAX_THREADS


def thread_count(requested: int | None) -> int:
    """The first that is set of `requested`, JITTIR_NUM_THREADS, OMP_NUM_THREADS and the usable CPUs."""
    if requested is not None and (
        isinstance(requested, bool) or not isinstance(requested, int) or requested < 1
    ):
        raise ValueError(f"option threads must be a positive integer or None, got {requested!r}")
    return min(requested or _from_environment() or _usable_cpus(), MAX_THREADS)


def _from_environment() -> int | None:
    if ours := os.environ.get("JITTIR_NUM_THREADS", "").strip():
        if (count := _positive(ours)) is None:
            raise ValueError(f"JITTIR_NUM_THREADS must be a positive integer, got {ours!r}")
        return count
    # This lists a count for each level of nesting. Other libraries read it too, so a bad value is ignored.
    return _positive(os.environ.get("OMP_NUM_THREADS", "").partition(",")[0])


def _positive(text: str) -> int | None:
    try:
        return count if (count := int(text)) > 0 else None
    except ValueError:
        return None


def _usable_cpus() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    # Round down, since threads that exceed a CPU quota are all stopped until its next period.
    return max(1, math.floor(min(allowed, _quota() or allowed)))


@cache
def _quota() -> float | None:
    return min(cpu_quotas(Path("/")), default=None)


def cpu_quotas(root: Path) -> Iterator[float]:
    """The limits, in CPUs, of this process's control groups and their parents, under cgroups v1 or v2."""
    try:
        memberships = (root / "proc/self/cgroup").read_text(errors="replace").splitlines()
    except OSError:
        return
    for line in memberships:
        controllers, _, group = line.partition(":")[2].partition(":")
        if controllers and "cpu" not in controllers.split(","):
            continue
        names = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
        # A container sees its own group at the top, whatever the path says.
        path = PurePosixPath(group.lstrip("/"))
        for level in (path, *path.parents):
            folder = root / "sys/fs/cgroup" / ("cpu" if controllers else "") / level
            with suppress(OSError, ValueError):  # No file, or "max".
                quota, period = map(int, " ".join((folder / name).read_text() for name in names).split())
                if quota > 0 and period > 0:
                    yield quota / period
