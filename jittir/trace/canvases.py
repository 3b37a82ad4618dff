"""The traced forms of `np.zeros` and its kin, whose results a function goes on to assign to."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from jittir.trace import assembling
from jittir.trace.array import Traced
from jittir.trace.dtypes import is_number
from jittir.trace.forms import traced_form
from jittir.trace.graph import current_graph
from jittir.trace.operands import as_traced


@traced_form(np.full)
def _full(shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C", **keywords: Any) -> Any:
    graph = current_graph()
    assert graph is not None
    is_traced = isinstance(
        fill_value, Traced | int | float | list | tuple | np.ndarray | np.number | np.bool_
    )
    if keywords or not is_traced or (dtype is not None and not is_number(np.dtype(dtype))):
        return NotImplemented
    return assembling.full(as_traced(graph.program, 0), shape, fill_value, dtype, order)


def _filled(value: int, shape: Any, dtype: Any = None, order: Any = "C", **keywords: Any) -> Any:
    dtype = np.dtype(dtype)
    return _full(shape, dtype.type(value), dtype, order, **keywords) if is_number(dtype) else NotImplemented


# No call may show uninitialised memory, so `np.empty` gives zeros. They cost nothing if all are overwritten.
traced_form(np.zeros, np.empty)(partial(_filled, 0))
traced_form(np.ones)(partial(_filled, 1))
