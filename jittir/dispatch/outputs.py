"""Where a call's results go: `out=`, fresh arrays or views."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from jittir.calling.arguments import Array, as_output, one_for_each_result
from jittir.calling.overlap import may_overlap
from jittir.dispatch.specialization import Existing, Output, Run
from jittir.dispatch.trees import Arguments, map_leaves, parts_of
from jittir.runtime.allocation import dense_copy, new_array
from jittir.trace import Traced
from jittir.trace.graph import is_fortran_result
from jittir.trace.scalars import is_python_number


class Prepared(NamedTuple):
    """A call of the last kernel that has passed every check."""

    arguments: list[Any]
    results: list[Any]
    """For each output: the object that the caller gave for it, or the fresh array."""
    given: Sequence[Any]
    """For each output: the object that the caller gave for it, or None."""
    copied: bool
    """Whether an input overlapped an output, and was copied."""


def prepare(run: Run, out: object) -> Prepared:
    """Raises TypeError or ValueError for a bad `out`, and writes nothing."""
    launch, values = run.trace.launch, run.values
    assert launch is not None
    dtypes = launch.trace.dtypes
    inputs = [values[slot] for slot in launch.inputs]
    if out is None and not any(launch.trace.are_fortran):
        arrays = launch.new_outputs(values)
        return Prepared(inputs + arrays, arrays, (None,) * len(arrays), False)
    given = one_for_each_result((None,) * len(dtypes) if out is None else out, len(dtypes))
    arrays, results, written = [], [], {}
    outputs = zip(
        given.items(), launch.shapes.evaluate(values), dtypes, launch.trace.are_fortran, strict=True
    )
    for (name, value), shape, dtype, is_fortran in outputs:
        if value is None and is_fortran:
            array = value = new_array(shape[::-1], dtype, zeroed=False).T
        elif value is None:
            array = value = new_array(shape, dtype, zeroed=False)
        else:
            array = written[name] = as_output(value, dtype, shape, name)
        arrays.append(array)
        results.append(value)
    _require_apart(written)
    copied = False
    for array in written.values():
        for position, value in enumerate(inputs):
            if type(value) is np.ndarray and may_overlap(value, array):
                inputs[position], copied = dense_copy(value).view(value.dtype), True
    return Prepared(inputs + arrays, results, list(given.values()), copied)


def _require_apart(outputs: Mapping[str, Array]) -> None:
    for left, right in combinations(outputs, 2):
        if may_overlap(outputs[left], outputs[right]):
            raise ValueError(f"arguments {left} and {right} share memory; each output needs its own")


def assemble(run: Run, arguments: Arguments, results: Sequence[Any], given: Sequence[Any]) -> Any:
    """Makes the function's writes to objects and gives what it returns, with `results` for the outputs."""

    def fill(part: Output | Existing) -> Any:
        if isinstance(part, Existing):
            if part.view:
                return part.view(run.values)
            if part.slot < len(arguments.sources):
                return arguments.sources[part.slot]
            value = run.values[part.slot]
            # A step that returns a view of its operand has been given that read-only.
            return value.copy() if type(value) is np.ndarray and not value.flags.writeable else value
        value = results[part.position]
        if part.form == "array" or given[part.position] is not None:
            return value
        return value[()] if part.form == "numpy scalar" else value.item()

    outcome = run.trace.outcome
    return fill(outcome.tree) if type(outcome.tree) is Output else outcome.finish(run.found, fill)


def deliver(result: Any, out: object) -> Any:
    """`result` with its arrays stored in `out`, for a call whose kernel could not write them there."""
    if out is None:
        return result
    arrays: list[Any] = []
    map_leaves(result, lambda part: arrays.append(part) if _is_array(part) else None)
    given = one_for_each_result(out, len(arrays))
    targets = {
        label: as_output(target, array.dtype, array.shape, label)
        for (label, target), array in zip(given.items(), arrays, strict=True)
        if target is not None
    }
    real = {label: target for label, target in targets.items() if type(target) is np.ndarray}
    _require_apart(real)
    if len(arrays) > 1:  # One result may be a view of where another goes.
        result = map_leaves(result, lambda part: _apart_from(part, list(real.values())))
    labels = iter(given)

    def store(part: Any) -> Any:
        if not _is_array(part) or (label := next(labels)) not in targets:
            return part
        targets[label][...] = part
        return given[label]

    return map_leaves(result, store)


def inline(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any], out: object) -> Any:
    """Call a jitted function inside a trace. As outside one, an array it returns is fresh unless written."""
    passed = parts_of((list(args), dict(kwargs)), lambda part: isinstance(part, Traced))
    before = [(array, array.base_array.memory.writes) for array in passed]
    result = function(*args, **kwargs)
    written = {id(array) for array, writes in before if array.base_array.memory.writes != writes}
    # All are copied before any is stored, since `out` may be what another is a view of.
    return deliver(map_leaves(result, lambda part: part if id(part) in written else _fresh(part)), out)


def _apart_from(part: Any, targets: Sequence[Array]) -> Any:
    is_shared = type(part) is np.ndarray and any(may_overlap(part, target) for target in targets)
    return part.copy() if is_shared else part


def _fresh(part: Any) -> Any:
    return part.copy("F" if is_fortran_result(part) else "C") if _is_array(part) else part


def _is_array(value: Any) -> bool:
    return issubclass(type(value), Traced | np.ndarray | np.number | np.bool_) and not is_python_number(value)
