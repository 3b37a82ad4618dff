"""Where a call's results go: `out=`, fresh arrays or views."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from jittir.calling.arguments import Array, as_output, one_for_each_result
from jittir.calling.overlap import may_overlap
from jittir.calling.signature import Call
from jittir.dispatch.specialization import CompiledTrace, Output, Plan, Request
from jittir.dispatch.trees import map_leaves
from jittir.driver.family import Route
from jittir.kernel import Kernel
from jittir.runtime.allocation import dense_copy, new_array


class Launch(NamedTuple):
    """A call of a kernel that has passed every check."""

    arguments: list[Any]
    results: list[Any]
    """For each output: the object that the caller gave for it, or the fresh array."""
    given: Sequence[Any]
    """For each output: the object that the caller gave for it, or None."""
    copied: bool
    """Whether an input overlapped an output, and was copied."""


class Finished(NamedTuple):
    """A call that has run without copies or views, so that a native entry could do the same."""

    plan: Plan
    request: Request
    keywords: Mapping[str, Any]
    """As the caller wrote them, `out` included."""
    kernel: Kernel
    bound: Call
    route: Route
    siblings: Sequence[CompiledTrace]


def prepare(plan: Plan, request: Request, out: object) -> Launch:
    """Raises TypeError or ValueError for a bad `out`, and writes nothing."""
    specialization = plan.specialization
    dtypes = specialization.trace.dtypes
    inputs = [request.leaves[leaf] for leaf in specialization.inputs]
    if out is None:
        own = [request.arguments.sources[leaf] for leaf in specialization.written.values()]
        out = (*own, *[None] * (len(dtypes) - len(own)))
    given = one_for_each_result(out, len(dtypes))
    arrays, results, written = [], [], {}
    outputs = zip(given.items(), plan.shapes, dtypes, specialization.trace.are_fortran, strict=True)
    for (name, value), shape, dtype, is_fortran in outputs:
        if value is None and is_fortran:
            array = value = new_array(shape[::-1], dtype, zeroed=False).T
        elif value is None:
            array = value = new_array(shape, dtype, zeroed=False)
        else:
            array = written[name] = as_output(value, dtype, shape, name)
        arrays.append(array)
        results.append(value)
    for left, right in combinations(written, 2):
        if may_overlap(written[left], written[right]):
            raise ValueError(f"arguments {left} and {right} share memory; each output needs its own")
    copied = False
    for array in written.values():
        for position, value in enumerate(inputs):
            if type(value) is np.ndarray and may_overlap(value, array):
                inputs[position], copied = dense_copy(value).view(value.dtype), True
    return Launch(inputs + arrays, results, list(given.values()), copied)


def views(plan: Plan, request: Request) -> list[Array | None]:
    """For each output, a view of an input that holds it, if there is one."""
    specialization = plan.specialization
    inputs = [request.leaves[leaf] for leaf in specialization.traced]
    return [view.apply(inputs, plan.values) if view else None for view in specialization.trace.views]


def assemble(template: Any, results: Sequence[Any], given: Sequence[Any]) -> Any:
    """What the function returns, with `results` for its outputs."""

    def fill(part: Any) -> Any:
        if type(part) is not Output:
            return part
        value = results[part.position]
        if part.form == "array" or given[part.position] is not None:
            return value
        return value[()] if part.form == "numpy scalar" else value.item()

    return fill(template) if type(template) is Output else map_leaves(template, fill)
