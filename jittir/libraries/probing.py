"""Checks that the installed library computes what a traced form does, before the form stands in for it.

A library's last bits may change with its version, its build and the processor. So each variant of a form is
compiled and compared with the real call on a few small inputs, once in a process. Where they differ, the call
is refused, and runs as a host step.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextvars import Context
from typing import Any, TypeAlias

import numpy as np

from jittir.calling.arguments import Array
from jittir.codegen.target import resolve_target
from jittir.dispatch import jit
from jittir.options import Options
from jittir.runtime.cache import cached
from jittir.trace.refusals import refusal

Cases: TypeAlias = Callable[[], Iterable[Sequence[Any]]]

_verdicts: dict[str, bool] = {}


def agrees(
    name: str, real: Callable[..., Any], form: Callable[..., Any], cases: Cases, tolerance: float = 0
) -> bool:
    """Whether `form(*case)`, compiled, gives `real(*case)` for each of `cases()`.

    `name` identifies the variant, in the user's terms. Arrays and numbers reach `form` as stand-ins, so cases
    that differ only in sizes share a kernel. Floats may differ by `tolerance` times the largest magnitude.
    """
    if name not in _verdicts:
        # In an empty context the trace in progress is out of sight, so `form` runs instead of joining it.
        _verdicts[name] = Context().run(_compare, name, real, form, cases, tolerance)
    return _verdicts[name]


def require_agreement(
    name: str, real: Callable[..., Any], form: Callable[..., Any], cases: Cases, tolerance: float = 0
) -> None:
    if not agrees(name, real, form, cases, tolerance):
        raise refusal(
            f"the installed version of {name} gives other values than jittir's form of it",
            "call it outside the jitted function",
        )


def noise(*shape: int, dtype: Any = np.uint8) -> Array:
    """Values below 256 for a probe, the same in every run."""
    return np.random.default_rng(shape).integers(0, 256, shape).astype(dtype)


def _compare(
    name: str, real: Callable[..., Any], form: Callable[..., Any], cases: Cases, tolerance: float
) -> bool:
    """The library always runs. Only the comparison with what it gave this time comes from the disk cache."""
    pairs = [(case, np.asarray(real(*case))) for case in cases()]
    seen = [[_as_plain_data(each) for each in (*case, result)] for case, result in pairs]
    return cached(lambda: _matches(form, pairs, tolerance), Options(), name, seen, resolve_target())


def _as_plain_data(value: Any) -> object:
    return (value.dtype.str, value.shape, value.tobytes()) if isinstance(value, np.ndarray) else repr(value)


def _matches(
    form: Callable[..., Any], pairs: Sequence[tuple[Sequence[Any], Array]], tolerance: float
) -> bool:
    # No option changes a result, and without these two the kernel compiles several times as fast.
    compiled = jit(form, dynamic=True, strict=True, vectorize=False, partition=False)
    for case, theirs in pairs:
        ours = compiled(*case)
        if (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
            return False
        if not np.allclose(ours, theirs, rtol=0, atol=tolerance * float(np.abs(theirs).max(initial=0))):
            return False
    return True
