"""Compiles an op for calls on plain arrays.

`jit` learns from its calls which sizes vary, and never writes in place. Here the caller says which sizes
vary, so the first kernel serves every image, and an op may update arrays that are far larger than memory.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

from jittir.calling.arguments import Array, as_output
from jittir.calling.overlap import may_overlap
from jittir.cost.tuning import current_tuning
from jittir.ir.stmt import Stmt
from jittir.kernel import Kernel
from jittir.options import Options
from jittir.runtime.allocation import dense_copy, new_array
from jittir.trace import Graph
from jittir.trace.dtypes import NumpyType

Op: TypeAlias = Callable[..., Iterable[Stmt]]
"""Builds a kernel's statements from its compile-time settings and a value for each array."""


class ArraySpec(NamedTuple):
    """An array parameter. Each size is a constant, or the name of a symbol."""

    name: str
    dtype: NumpyType
    shape: tuple[int | str, ...] = ()


@lru_cache(maxsize=256)
def kernel_for(op: Op, settings: Hashable, *specs: ArraySpec) -> Kernel:
    graph = Graph()
    names = dict.fromkeys(size for form in specs for size in form.shape if isinstance(size, str))
    symbols: dict[int | str, Any] = {name: graph.symbol(name, example=1024) for name in names}
    arrays = [graph.array(name, [symbols.get(n, n) for n in shape], dtype) for name, dtype, shape in specs]
    with graph.tracing():
        for stmt in op(settings, *[array.value for array in arrays]):
            graph.program.emit(stmt, may_raise=True)
    return Kernel(graph.finish(op.__name__.strip("_"), []).func, Options())


def sizes_of(shape: Sequence[int], tiled: Collection[int]) -> tuple[int | str, ...]:
    """A symbol for each size. Short axes after the tiled ones, such as channels, stay constant."""
    sizes: list[int | str] = [f"n{k}" for k in range(len(shape))]
    elements = 1
    for k in reversed(range(max(tiled) + 1, len(shape))):
        if current_tuning().is_short(elements := elements * shape[k]):
            sizes[k] = shape[k]
    return tuple(sizes)


def output(out: Any, shape: tuple[int, ...], dtype: NumpyType) -> Array:
    """The array behind `out`, or a new one."""
    return new_array(shape, dtype, zeroed=False) if out is None else as_output(out, dtype, shape)


def unaliased(array: Array, target: Array) -> Array:
    """`array`, or a copy if writing to `target` might change it."""
    return dense_copy(array).view(array.dtype) if may_overlap(array, target) else array
