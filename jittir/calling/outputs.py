"""Checks the `out=` argument of jitted functions, ops and tilings, inside a trace or outside one."""

from __future__ import annotations

from typing import Any

import numpy as np

from jittir.calling.arguments import as_array, check_writable


def as_output(
    out: Any, dtype: np.dtype[Any] | None = None, shape: tuple[Any, ...] | None = None, name: str = "out"
) -> Any:
    """The writable array behind `out`, or `out` itself if it is traced. None allows any dtype or shape."""
    is_traced = type(out) is not np.ndarray and hasattr(type(out), "__jittir_call__")
    array = out if is_traced else as_array(name, out)
    if dtype is not None and array.dtype != dtype:
        raise TypeError(f"argument {name}: expected dtype {dtype}, got {array.dtype}")
    if shape is not None and array.shape != shape:
        raise ValueError(f"argument {name}: expected shape {shape}, got {array.shape}")
    if not is_traced:
        check_writable(name, array)
    return array


def one_for_each_result(out: Any, count: int) -> dict[str, Any]:
    """What `out` gives for each of `count` results, under the name that error messages use for it."""
    given = out if isinstance(out, tuple) else (out,)
    if len(given) != count:
        expected = "one array" if count == 1 else f"a tuple of {count} arrays"
        got = f"a tuple of {len(given)}" if given is out else f"one {type(out).__name__}"
        raise ValueError(f"argument out: expected {expected}, one for each result, got {got}")
    return {"out": given[0]} if count == 1 else {f"out[{k}]": value for k, value in enumerate(given)}
