"""Quantities as short text, to three figures."""

from __future__ import annotations

from jittir.harness.estimates import Speedup

_TIME_UNITS = ((1.0, "s"), (1e-3, "ms"), (1e-6, "us"), (1e-9, "ns"))
_SIZE_UNITS = ((1e9, "GB"), (1e6, "MB"), (1e3, "kB"), (1.0, "B"))


def figure(value: float) -> str:
    return f"{value:.{0 if value >= 99.95 else 1 if value >= 9.995 else 2}f}"


def time_unit(seconds: float) -> tuple[float, str]:
    return next((unit for unit in _TIME_UNITS if seconds >= unit[0]), _TIME_UNITS[-1])


def duration(seconds: float) -> str:
    scale, name = time_unit(seconds)
    return f"{figure(seconds / scale)} {name}"


def size(count: float) -> str:
    scale, name = next((unit for unit in _SIZE_UNITS if count >= unit[0]), _SIZE_UNITS[-1])
    return f"{figure(count / scale) if scale > 1 else round(count)} {name}"


def change(speedup: Speedup) -> str:
    if speedup.verdict == "no difference":
        return speedup.verdict
    return f"{figure(max(speedup.median, 1 / speedup.median))}x {speedup.verdict}"
