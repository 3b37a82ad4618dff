"""One member of a kernel's family: the function compiled for one arrangement of its arrays in memory."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import NamedTuple

from jittir.codegen.backend import object_code
from jittir.codegen.module import Module, generate
from jittir.codegen.target import Target
from jittir.errors import InternalError, JittirError
from jittir.ir.buffer import Buffer
from jittir.ir.expr import Load
from jittir.ir.func import PrimFunc
from jittir.ir.stmt import Store
from jittir.ir.traverse import replace_nodes, walk
from jittir.limits import deep_recursion
from jittir.options import Options
from jittir.passes.pipeline import lower
from jittir.runtime.entry import Entry
from jittir.runtime.layout import DenseChain, with_chain


class Arrangement(NamedTuple):
    """What a variant is compiled for. The default is the fast one: contiguous and disjoint."""

    strided: tuple[tuple[int, DenseChain], ...] = ()
    """The position and the dense axes of each array that does not lie as its buffer says."""
    overlapping: bool = False


@dataclass(frozen=True, slots=True)
class Variant:
    stages: dict[str, PrimFunc]
    """The function after each pass, in order."""
    module: Module
    entry: Entry | None
    """None if the target is another machine."""

    @property
    def lowered(self) -> PrimFunc:
        return next(reversed(self.stages.values()))


@deep_recursion()
def build_variant(func: PrimFunc, arrangement: Arrangement, target: Target, options: Options) -> Variant:
    options = replace(options, overlapping=arrangement.overlapping)
    with reporting_bugs("lowering", func):
        stages = lower(_with_strides(func, arrangement), options)
    *_, lowered = stages.values()
    with reporting_bugs("code generation", lowered):
        module = generate(lowered, target, options)
        if not target.runs_here:
            return Variant(stages, module, None)
        entry = Entry(lowered, object_code(module, target, options), module.symbol, module.failures)
    return Variant(stages, module, entry)


@contextmanager
def reporting_bugs(step: str, func: PrimFunc) -> Iterator[None]:
    """Turn whatever `step` was not meant to raise into an InternalError that carries `func`."""
    try:
        yield
    except InternalError as error:
        if error.ir:
            raise
        raise InternalError(error.message, func.script()) from error
    except (JittirError, MemoryError):
        raise
    except Exception as error:
        raise InternalError(f"{step} failed: {error!r}", func.script()) from error


@deep_recursion()
def needing_dense_memory(func: PrimFunc) -> frozenset[int]:
    """The positions of the parameters that are viewed or moved as vectors, which strides would break."""
    storages = set()
    for node in walk(func.body):
        if isinstance(node, Load | Store):
            moved = node.value if isinstance(node, Store) else node
            if moved.dtype.lanes > 1 or node.buffer not in func.params:
                storages.add(node.buffer.storage)
    return frozenset(k for k, p in enumerate(func.params) if isinstance(p, Buffer) and p.storage in storages)


def _with_strides(func: PrimFunc, arrangement: Arrangement) -> PrimFunc:
    if not arrangement.strided:
        return func
    params, sizes = list(func.params), list(func.sizes)
    swaps: dict[Buffer, Buffer] = {}
    for position, chain in arrangement.strided:
        dense = params[position]
        assert isinstance(dense, Buffer)
        swaps[dense], symbols = with_chain(dense, chain)
        params[position] = swaps[dense]
        sizes += symbols
    return replace(func, params=tuple(params), sizes=tuple(sizes), body=replace_nodes(func.body, swaps))
