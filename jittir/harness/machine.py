"""Describes the machine and the software versions that a measurement was made with."""

from __future__ import annotations

import platform
import re
from contextlib import suppress
from pathlib import Path

import numpy as np

from jittir.codegen.llvm import binding
from jittir.codegen.target import resolve_target
from jittir.version import __version__


def describe_machine(target: str | None = None) -> dict[str, str]:
    with binding() as llvm:
        llvm_version = ".".join(map(str, llvm.llvm_version_info))
    resolved = resolve_target(target)
    return {
        "cpu": _cpu_name(),
        "target": f"{resolved.triple} {resolved.cpu}",
        "system": platform.platform(),
        "python": platform.python_version(),
        "jittir": __version__,
        "numpy": np.__version__,
        "llvm": llvm_version,
    }


def _cpu_name() -> str:
    with suppress(OSError):
        if found := re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE):
            return found[1]
    return platform.processor() or platform.machine()
