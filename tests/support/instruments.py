"""Changes to the compiler, for one test: fresh memory is poisoned, and the code records the paths it takes.

To count another path, name it in one of the three tables. The run then fails unless some case takes it.
"""

import ctypes
import sys
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

from jittir.analysis.nests import INTERLEAVES
from jittir.codegen.builder import Builder
from jittir.codegen.handwritten.pool import POOL_SYMBOL
from jittir.codegen.memory import MemoryEmitter
from jittir.codegen.saturation import saturated
from jittir.codegen.ssa import POINTER, Value
from jittir.codegen.statements import Statements
from jittir.driver.specialization import pinned_sizes
from jittir.ir.dtype import BOOL, DType
from jittir.ir.expr import Permute
from jittir.ir.index import ToAlignment
from jittir.ir.node import Trait
from jittir.ir.stmt import Allocate, For, Let, Prefetch, Store
from jittir.ir.traverse import walk, walk_statements
from jittir.passes.arrange_loops.jamming import jammed
from jittir.passes.join_time_steps import as_step
from jittir.passes.vectorize.checks import step_checks
from jittir.runtime.allocation import new_array
from jittir.runtime.fastcall.abi import FieldOffset
from jittir.runtime.fastcall.arrays import allocate
from jittir.runtime.fastcall.generate import KERNEL
from jittir.runtime.strides import flipped_axes
from jittir.trace.extremes import block_length
from tests.support.machines import VECTOR_WIDTHS


def _stored_bytes(stmt):
    return stmt.value.dtype.lanes * stmt.value.dtype.itemsize if isinstance(stmt, Store) else 0


def _is_vector_store(stmt):
    return isinstance(stmt, Store) and stmt.value.dtype.lanes > 1


def _streams(stmt):
    return any(isinstance(inner, Store) and inner.streaming for inner in walk_statements(stmt))


def _finds_a_line(stmt):
    return isinstance(stmt, Let) and any(isinstance(node, ToAlignment) for node in walk(stmt.value))


def _accumulates_vectors(stmt):
    return _is_vector_store(stmt) and not stmt.writes.isdisjoint(stmt.free)


def _interleaves(stmt, suffix):
    return isinstance(stmt, For) and stmt.annotations.get(INTERLEAVES) and stmt.var.name.endswith(suffix)


def _vectors_of(width):
    return lambda stmt, machine: _stored_bytes(stmt) == machine.vector_bytes == width


STATEMENTS = {
    "streaming": lambda stmt, machine: isinstance(stmt, Store) and stmt.streaming,
    "aligned rows": lambda stmt, machine: _finds_a_line(stmt) and not _streams(stmt),
    "scratch block": lambda stmt, machine: isinstance(stmt, Allocate) and stmt.buffer.name == "scratch",
    "prefetch": lambda stmt, machine: isinstance(stmt, Prefetch),
    "streamed transpose": lambda stmt, machine: isinstance(stmt, Allocate) and stmt.buffer.name == "runs",
    "permute": lambda stmt, machine: (
        isinstance(stmt, Store) and any(isinstance(n, Permute) for n in walk(stmt))
    ),
    **{f"{width}-byte vectors": _vectors_of(width) for width in VECTOR_WIDTHS},
    "widened vectors": lambda stmt, machine: (
        _stored_bytes(stmt) > machine.vector_bytes and not _accumulates_vectors(stmt)
    ),
    "vector reduction": lambda stmt, machine: _accumulates_vectors(stmt),
    "reduction along its loop": lambda stmt, machine: (
        isinstance(stmt, Allocate) and stmt.buffer.name == "partial"
    ),
    "factored window": lambda stmt, machine: isinstance(stmt, Store) and "_part" in stmt.buffer.name,
    "joined reductions": lambda stmt, machine: (
        isinstance(stmt, For) and len({name for name in stmt.writes if name.name == "partial"}) > 1
    ),
    "gather": lambda stmt, machine: isinstance(stmt, Store) and stmt.traits & Trait.WIDEN,
    "planned gather": lambda stmt, machine: (
        isinstance(stmt, Store) and any(name.name == "window_picks" for name in stmt.free)
    ),
    "scanned table": lambda stmt, machine: isinstance(stmt, Store) and stmt.buffer.name == "greatest",
    "strips": lambda stmt, machine: _interleaves(stmt, "_strip"),
    "strips on threads": lambda stmt, machine: _interleaves(stmt, "_strip") and stmt.kind == "parallel",
    "rolling rows": lambda stmt, machine: _interleaves(stmt, "_step"),
    "rows from a table": lambda stmt, machine: isinstance(stmt, Let) and stmt.var.name == "previous",
    "streaming in a parallel loop": lambda stmt, machine: (
        isinstance(stmt, For) and stmt.kind == "parallel" and _streams(stmt)
    ),
}
"""Taken when a kernel runs such a statement."""

CALLS = {
    "threads": POOL_SYMBOL,
    "heap temporary": "malloc",
    "native entry": KERNEL,
    "GIL released": "PyEval_SaveThread",
}
"""Taken when generated code calls this function."""

DECISIONS = {
    "jamming": jammed,
    "saturation": saturated,
    "checks by the step": step_checks,
    "joined time steps": as_step,
    "argmax by blocks": block_length,
    "short-axis variant": pinned_sizes,
    "flipped variant": flipped_axes,
}
"""Taken when this function of the compiler returns something. For what no test in the kernel decides."""

PATHS = [*STATEMENTS, *CALLS, *DECISIONS]

# Generated code holds the addresses of these flags, so they live as long as the process.
_flags = (ctypes.c_bool * len(PATHS))()


@contextmanager
def recording_paths(taken):
    """Adds 1 or 0 to `taken` for each path. Only code that is compiled inside the context counts."""
    emit, call = Statements.emit, Builder.call

    def mark(builder, path):
        address = ctypes.addressof(_flags) + PATHS.index(path)
        builder.do(f"store atomic i8 1, ptr inttoptr (i64 {address} to ptr) unordered, align 1")

    def marking_emit(self, stmt):
        for path, matches in STATEMENTS.items():
            if self._builder.reachable and matches(stmt, self._memory._target.machine):
                mark(self._builder, path)
        emit(self, stmt)

    def marking_call(self, result, name, *arguments, **keywords):
        for path, callee in CALLS.items():
            if name == callee:
                mark(self, path)
        return call(self, result, name, *arguments, **keywords)

    def marking(path, decide):
        def marking_decide(*arguments, **keywords):
            decision = decide(*arguments, **keywords)
            _flags[PATHS.index(path)] |= isinstance(decision, Value) or bool(decision)
            return decision

        return marking_decide

    _flags[:] = [False] * len(PATHS)
    with (
        patch.object(Statements, "emit", marking_emit),
        patch.object(Builder, "call", marking_call),
        ExitStack() as stack,
    ):
        for path, decide in DECISIONS.items():
            stack.enter_context(replacing(decide, marking(path, decide)))
        yield
    for path, flag in zip(PATHS, _flags, strict=True):
        taken[path] = taken.get(path, 0) + flag


@contextmanager
def poisoning_fresh_memory(byte):
    """Outputs and temporaries start full of `byte`. Otherwise they may hold an earlier right answer."""
    allocate_temporary = MemoryEmitter.allocate

    def fill(address, size):
        builder = address.builder
        arguments = address, builder.constant(DType("uint", 8), byte), size, builder.constant(BOOL, False)
        builder.do(builder.call("void", "llvm.memset.p0.i64", *arguments))

    @contextmanager
    def temporary(self, allocation, extents):
        with allocate_temporary(self, allocation, extents) as address:
            if allocation.contents == "unset":
                fill(address, self._size(allocation.buffer.dtype.itemsize, extents))
            yield address

    def output(shape, dtype, *, zeroed, **keywords):
        array = new_array(shape, dtype, zeroed=zeroed, **keywords)
        if not zeroed:
            ctypes.memset(array.ctypes.data, byte, array.nbytes)
        return array

    def output_of_native_entry(frame, shape, size, output):
        array = allocate(frame, shape, size, output)
        if not output.zeroed:
            fill(frame.load(POINTER, array, FieldOffset.DATA), size)
        return array

    with (
        patch.object(MemoryEmitter, "allocate", temporary),
        replacing(new_array, output),
        replacing(allocate, output_of_native_entry),
    ):
        yield


@contextmanager
def replacing(function, replacement):
    """In each module of jittir that has imported `function`, or imports it inside the context."""

    def rebind(old, new):
        for name, module in list(sys.modules.items()):
            if name.startswith("jittir.") and vars(module).get(function.__name__) is old:
                setattr(module, function.__name__, new)

    rebind(function, replacement)
    try:
        yield
    finally:
        rebind(replacement, function)
