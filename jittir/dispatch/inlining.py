"""A jitted function that is called inside a trace becomes part of that trace."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from jittir.calling.outputs import as_output, one_for_each_result
from jittir.dispatch.tracing import note_inlined
from jittir.dispatch.trees import map_leaves
from jittir.trace import Traced
from jittir.trace.scalars import is_python_number


def inline(
    name: str, function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any], out: object
) -> Any:
    """As outside a trace, each array in the result is a fresh one or the `out` given for it."""
    note_inlined(name, function)
    # All are copied before any is stored, since `out` may be what another is a view of.
    result = map_leaves(function(*args, **kwargs), lambda part: part.copy() if _is_array(part) else part)
    if out is None:
        return result
    arrays: list[Any] = []
    map_leaves(result, lambda part: arrays.append(part) if _is_array(part) else None)
    given = one_for_each_result(out, len(arrays))
    for (label, target), array in zip(given.items(), arrays, strict=True):
        if target is not None:
            as_output(target, array.dtype, array.shape, label)
    targets = list(given.values())

    def store(part: Any) -> Any:
        if not _is_array(part) or (target := targets.pop(0)) is None:
            return part
        target[...] = part
        return target

    return map_leaves(result, store)


def _is_array(value: Any) -> bool:
    return issubclass(type(value), Traced | np.ndarray) and not is_python_number(value)
