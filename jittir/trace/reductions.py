"""Sums, products, minima and maxima over axes, as loops in the IR.

The passes may regroup integers, minima and maxima, so those are plain loops. They keep the order of a float
sum, so that is chosen here, to suit vectors. The rounding error of a running sum grows with its length. So a
long sum adds short runs in pairs, and their total is kept in float64, or compensated if the terms are.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np

from jittir.analysis import reductions
from jittir.analysis.reductions import pairwise
from jittir.analysis.windows import Formula, Window, behind_views, looked_through, slides_of, windows_in
from jittir.ir.expr import BinaryOp, Expr
from jittir.ir.index import Index, IndexVar, as_index, ceil_div, product
from jittir.ir.logic import ge, le, lt, select
from jittir.ir.stmt import Stmt, loop_nest, seq
from jittir.ir.traverse import loads_of
from jittir.ir.values import binary, cast, unary
from jittir.trace.dtypes import NumpyType, ir_type
from jittir.trace.movement import astype
from jittir.trace.program import ArrayValue, Point, block, store
from jittir.trace.views import Transpose

Reduction = Literal["add", "mul", "min", "max"]

# These decide how floats are rounded, which must not depend on the CPU. So they are not in `Tuning`.
FEW_TERMS = 128
"""A float sum of up to this many terms is accurate enough as a plain running sum in its own type."""
WRITTEN_OUT = 32
"""Up to this many terms are best added for one result at a time, whichever way they lie in memory."""
LANE_BYTES = 64
"""A sum along a row is split among so many bytes of independent accumulators, which fill vectors."""
SHORT_AXIS = 16
"""A shorter axis does not fill a vector."""
SMALL_STEP = 3
"""Windows up to so far apart share a vector. Beyond this, lanes along each window cost fewer shuffles."""
RUN = 8
"""Terms that a long sum adds in pairs before they join the total, which makes an accurate total cheap."""
STORE_COST = 4
"""Of keeping a partial sum for other windows, where taking a term costs 1."""

_FLOAT64 = np.dtype("float64")


def reduce(
    value: ArrayValue, op: Reduction, axes: Sequence[int], dtype: NumpyType, may_be_empty: bool = False
) -> ArrayValue:
    """The result has `dtype`, or a wider float type that the caller is to round from."""
    program, axes = value.program, sorted(axes)
    if not all(program.guards.holds(ge(value.shape[axis], 1)) for axis in axes):
        if op in ("min", "max") and not may_be_empty:
            raise ValueError(f"zero-size array to reduction operation {op}imum which has no identity")
        return program.uniform(_without(value.shape, axes), dtype, neutral(op, dtype))
    key = program.scope.var, value.source, value.shape, value.dtype, op, *axes, dtype
    if key not in program.reductions:
        method = _rounded if dtype.kind == "f" and op in ("add", "mul") else _exact
        order = _memory_order(value)
        kept = [axis for axis in order if axis not in axes]
        ordered = astype(_transposed(value, order), dtype)
        result = method(ordered, op, sorted(order.index(axis) for axis in axes))
        program.reductions[key] = _transposed(result, [kept.index(axis) for axis in sorted(kept)])
    return program.reductions[key]


def _memory_order(value: ArrayValue) -> list[int]:
    """The axes as they lie in an array that `value` is computed from, as far as a transpose hides that."""
    variables = [IndexVar(f"v{axis}") for axis in range(value.ndim)]
    source = looked_through(value.at([var.index for var in variables]), value.program.stages, lambda _: True)
    for load in loads_of(source):
        found = [[axis for axis, var in enumerate(variables) if var in index.free] for index in load.indices]
        order = [axes[0] for axes in found if axes]
        # In a window, two axes share an index.
        if any(len(axes) > 1 for axes in found) or len(set(order)) < len(order):
            continue
        missing = [value.shape[axis] for axis in range(value.ndim) if axis not in order]
        if order != sorted(order) and value.program.guards.prefers(le(product(missing), 1)):
            places = iter(order)
            return [next(places) if axis in order else axis for axis in range(value.ndim)]
        if not missing:
            break
    return list(range(value.ndim))


def _transposed(value: ArrayValue, order: Sequence[int]) -> ArrayValue:
    return value if list(order) == sorted(order) else Transpose(tuple(order)).of(value)


def _exact(value: ArrayValue, op: Reduction, axes: Sequence[int]) -> ArrayValue:
    terms = math.prod(value.shape[axis].value or FEW_TERMS for axis in axes)
    if terms <= WRITTEN_OUT or _Terms(value, axes).window(op) or _is_along_rows(value, axes):
        return _one_result_at_a_time(value, op, axes)
    return _in_input_order(value, op, axes)


def _is_along_rows(value: ArrayValue, axes: Sequence[int]) -> bool:
    return list(axes) == list(range(value.ndim - len(axes), value.ndim))


def _rounded(value: ArrayValue, op: Reduction, axes: Sequence[int]) -> ArrayValue:
    """Each choice of method is guarded, so that no result depends on earlier calls."""
    guards, count = value.program.guards, _count_terms(value, axes)
    value = astype(value, np.dtype("float32")) if value.dtype.itemsize < 4 else value
    terms = _Terms(value, axes)
    if op == "add" and (window := terms.window(op)) and window.is_worth_factoring:
        return _factored_sum(value, window)
    is_long = not guards.prefers(le(count, FEW_TERMS))
    if is_long and op == "mul":
        value, is_long = astype(value, _FLOAT64), False
    if guards.prefers(le(count, WRITTEN_OUT)) or terms.are_beside_their_neighbours:
        return _sum_of_runs(*_moved_last(value, axes)) if is_long else _one_result_at_a_time(value, op, axes)
    if (along := _axis_for_lanes(value, axes)) is not None:
        lanes = _split_into_lanes(value, op, along)
        outer = [axis for axis in axes if axis <= along]
        partial = _sum_of_runs(lanes, outer) if is_long else _in_input_order(lanes, op, outer)
        value = _combine_lanes(partial, op, along + 1 - len(outer))
        axes = [axis - len(outer) for axis in axes if axis > along]
    elif is_long and len(axes) > 1 and axes[-1] == value.ndim - 1:
        # The rows are too short for lanes of their own, so they serve as the lanes.
        value = _sum_of_runs(value, axes[:-1])
        axes = [value.ndim - 1]
    if not axes:
        return value
    if is_long:
        return _sum_of_runs(value, axes)
    return (_one_result_at_a_time if axes[-1] == value.ndim - 1 else _in_input_order)(value, op, axes)


class _Terms:
    """What a reduction really reads, if its input is a view such as `sliding_window_view`."""

    def __init__(self, value: ArrayValue, axes: Sequence[int]) -> None:
        variables = [IndexVar(f"v{axis}") for axis in range(value.ndim)]
        self._guards = value.program.guards
        self._kept = {var: value.shape[axis] for axis, var in enumerate(variables) if axis not in axes}
        self._reduced = {variables[axis]: value.shape[axis] for axis in axes}
        self._term = value.at([var.index for var in variables])
        self._source = behind_views(self._term, list(self._reduced), value.program.stages)

    def window(self, op: Reduction) -> Window | None:
        """The reduction as one over overlapping windows. Their lengths become constants."""
        slides, guards = slides_of(self._source, list(self._kept), list(self._reduced)), self._guards
        if not slides or not all(guards.holds(ge(self._kept[slide.position], 1)) for slide in slides):
            return None
        lengths = {slide: guards.pin(self._reduced[slide.offset]) for slide in slides}
        if any(slide.stride > length for slide, length in lengths.items()):
            return None
        return Window(op, self._term, self._kept, lengths, STORE_COST)

    @property
    def are_beside_their_neighbours(self) -> bool:
        """Whether the windows of neighbouring results lie side by side, so that vectors can hold several."""
        for load in loads_of(self._source):
            if windows_in(load, self._kept, self._reduced):
                for index in reversed(load.indices):
                    steps = {var: abs(index.terms[var]) for var in self._kept if var in index.terms}
                    if any(self._guards.prefers(ge(self._kept[var], SHORT_AXIS)) for var in steps):
                        return min(steps.values()) <= SMALL_STEP
                    if not self._reduced.keys().isdisjoint(index.free):
                        break
        return False


def _factored_sum(value: ArrayValue, window: Window) -> ArrayValue:
    """Every stage adds in pairs, so this is as accurate as a long sum has to be."""

    def define(shape: Point, formula: Formula) -> Formula:
        return value.program.stage("add_part", shape, value.dtype, formula).at

    return value.program.stage("add", window.axes.values(), value.dtype, window.factored(define))


def _count_terms(value: ArrayValue, axes: Sequence[int]) -> Index:
    return product(value.shape[axis] for axis in axes)


def _without(items: Sequence[Index], axes: Sequence[int]) -> list[Index]:
    return [item for axis, item in enumerate(items) if axis not in axes]


def _moved_last(value: ArrayValue, axes: Sequence[int]) -> tuple[ArrayValue, Sequence[int]]:
    kept = [axis for axis in range(value.ndim) if axis not in axes]
    return _transposed(value, [*kept, *axes]), range(len(kept), value.ndim)


def _one_result_at_a_time(value: ArrayValue, op: Reduction, axes: Sequence[int]) -> ArrayValue:
    """The accumulator stays in a register. This suits windows."""
    value, axes = _moved_last(value, axes)
    result = value.program.temporary(op, _without(value.shape, axes), value.dtype)

    def update(point: Point) -> Stmt:
        return _accumulate(result, point[: result.ndim], op, value.at(point))

    def init(point: Point) -> Stmt:
        return store(result, point[: result.ndim], neutral(op, value.dtype))

    value.program.emit(block(op, value.shape, update, axes, init))
    return result


def _in_input_order(value: ArrayValue, op: Reduction, axes: Sequence[int]) -> ArrayValue:
    """The input is read once, from first to last. This suits long reductions."""
    program = value.program
    result = program.stage(op, _without(value.shape, axes), value.dtype, lambda _: neutral(op, value.dtype))
    program.emit(
        block(op, value.shape, lambda p: _accumulate(result, _without(p, axes), op, value.at(p)), axes)
    )
    return result


def _sum_of_runs(value: ArrayValue, axes: Sequence[int]) -> ArrayValue:
    """A float64 sum whose error does not grow with the number of terms.

    for each run along one of `axes`:
        partial = the pairwise sum of the run
        error += (total - (total + partial)) + partial      Kahan's compensation, for float64 terms only
        total += partial
    result = total + error
    """
    program, shape = value.program, value.shape
    first, along = axes[0], _run_axis(value, axes)
    total = program.temporary("total", _without(shape, axes), _FLOAT64)
    error = program.temporary("error", total.shape, _FLOAT64) if value.dtype == _FLOAT64 else None

    def add_run(outer: Point, start: Index, length: int) -> Stmt:
        def update(inner: Point) -> Stmt:
            partial = pairwise("add", [value.at((*outer, start + k, *inner)) for k in range(length)])
            at = _without((*outer, start, *inner), axes)
            if error is None:
                return _accumulate(total, at, "add", cast(ir_type(_FLOAT64), partial))
            rounded = binary("add", total.at(at), partial)
            lost = binary("add", binary("sub", total.at(at), rounded), partial)
            return seq([_accumulate(error, at, "add", lost), store(total, at, rounded)])

        return _loops(shape[along + 1 :], update)

    def add_line(outer: Point) -> Stmt:
        # The last term is always left to the tail, since only it can hold the filling of a row of lanes.
        runs = (shape[along] - 1) // RUN
        done, left = runs * RUN, shape[along] - runs * RUN
        whole = _loops([runs], lambda p: add_run(outer, p[0] * RUN, RUN))
        return seq([whole, _loops([left], lambda p: add_run(outer, done + p[0], 1))])

    def add_all(outer: Point) -> Stmt:
        def clear(inner: Point) -> Stmt:
            return seq(
                [store(each, outer + inner, neutral("add", _FLOAT64)) for each in (total, error) if each]
            )

        def correct(inner: Point) -> Stmt:
            assert error
            rounded, lost = total.at(outer + inner), error.at(outer + inner)
            # Once the total is infinite, the error is NaN.
            corrected = select(unary("isfinite", rounded), binary("add", rounded, lost), rounded)
            return store(total, outer + inner, corrected)

        lines, own = _loops(shape[first:along], lambda p: add_line(outer + p)), total.shape[first:]
        return seq([_loops(own, clear), lines, *([_loops(own, correct)] if error else [])])

    program.emit(block("add", shape[:first], add_all))
    return total


def _run_axis(value: ArrayValue, axes: Sequence[int]) -> int:
    """The innermost axis with several runs, since the terms that are left over after them cost more."""
    long = (axis for axis in axes[::-1] if value.program.guards.prefers(ge(value.shape[axis], 4 * RUN)))
    return next(long, axes[-1]) if len(axes) > 1 else axes[0]


def _loops(extents: Sequence[Index], body: Callable[[Point], Stmt]) -> Stmt:
    variables = [IndexVar(f"k{axis}") for axis in range(len(extents))]
    return loop_nest(variables, extents, body(tuple(var.index for var in variables)))


def _axis_for_lanes(value: ArrayValue, axes: Sequence[int]) -> int | None:
    """The innermost axis that is long, if it is reduced and those after it do not fill a vector."""
    guards = value.program.guards
    for axis in reversed(range(value.ndim)):
        if not guards.prefers(lt(product(value.shape[axis + 1 :]), SHORT_AXIS)):
            break
        if axis in axes and not guards.prefers(le(value.shape[axis], WRITTEN_OUT)):
            return axis
    return None


def _split_into_lanes(value: ArrayValue, op: Reduction, axis: int) -> ArrayValue:
    """With `axis` as rows of lanes, the last row filled up with the neutral element."""
    length, lanes = value.shape[axis], LANE_BYTES // value.dtype.itemsize

    def formula(point: Point) -> Expr:
        position = point[axis] * lanes + point[axis + 1]
        term = value.at((*point[:axis], position, *point[axis + 2 :]))
        return select(lt(position, length), term, neutral(op, value.dtype))

    shape = (*value.shape[:axis], ceil_div(length, lanes), as_index(lanes), *value.shape[axis + 1 :])
    return value.program.stage("lanes", shape, value.dtype, formula)


def _combine_lanes(value: ArrayValue, op: Reduction, axis: int) -> ArrayValue:
    def formula(point: Point) -> Expr:
        lanes = map(as_index, range(value.shape[axis].constant))
        return pairwise(op, [value.at((*point[:axis], lane, *point[axis:])) for lane in lanes])

    return value.program.stage(op, _without(value.shape, [axis]), value.dtype, formula)


def _accumulate(result: ArrayValue, point: Sequence[Index], op: Reduction, term: Expr) -> Stmt:
    on_bools: dict[Reduction, BinaryOp] = {"add": "or", "max": "or", "mul": "and", "min": "and"}
    combined = binary(on_bools[op] if result.dtype.kind == "b" else op, result.at(point), term)
    return store(result, point, combined)


def neutral(op: Reduction, dtype: NumpyType) -> Expr:
    return reductions.neutral(op, ir_type(dtype))
