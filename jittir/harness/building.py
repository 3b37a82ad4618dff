"""One variant of a kernel: compiled, run once, and described from its own IR and machine code."""

from __future__ import annotations

import time
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from jittir.analysis.nests import count_bodies
from jittir.codegen.backend import object_code
from jittir.codegen.llvm import binding
from jittir.driver.caller import Executable
from jittir.driver.family import PLAIN
from jittir.harness.counting import Count, Events, conditions, count
from jittir.harness.workspace import Workspace
from jittir.ir.buffer import Buffer, Storage
from jittir.ir.expr import Load
from jittir.ir.func import PrimFunc
from jittir.ir.index import IndexVar
from jittir.ir.node import Name, Node
from jittir.ir.stmt import Store
from jittir.options import Options


class Build:
    """The constructor compiles the variant and runs it once, which leaves its results in the workspace."""

    def __init__(self, func: PrimFunc, options: Options, workspace: Workspace) -> None:
        self._func, self._workspace = func, workspace
        start = time.perf_counter()
        self.kernel = Executable(func, options)
        self.compile_seconds = time.perf_counter() - start
        workspace.reset()
        self.kernel(*workspace.values)

        # For strided or overlapping arrays the call compiled another variant. That is the one to report.
        family = self.kernel._family
        route = next(reversed(family._variants))
        if route != PLAIN:
            del family._variants[route]
            start = time.perf_counter()
            family.entry(route)
            self.compile_seconds = time.perf_counter() - start
        self._variant = family._variants[route]
        self.threads = family.options.threads or 1
        self.llvm_ran = options.llvm_opt and self._variant.module.worth_optimizing
        self.code = object_code(self._variant.module, family.target, family.options)

    def code_bytes(self) -> int:
        with binding() as llvm, llvm.ObjectFileRef.from_data(self.code) as parsed:
            return sum(section.size() for section in parsed.sections() if section.is_text())

    def bodies(self) -> int:
        """The number of loop bodies, counted before vectorizing unrolls them."""
        return count_bodies(self._variant.stages["hoist"].body)

    def conditions(self) -> Count | None:
        return self._count(conditions)

    def traffic(self) -> int:
        """Bytes of the arguments that are read, plus those written, each at most once."""
        total = 0.0
        for param, value in zip(self._func.params, self._workspace.values, strict=True):
            if isinstance(param, Buffer):
                for kind in (Load, Store):
                    moved = self._count(partial(_bytes_moved, kind, param.storage))
                    total += min(moved.total, value.nbytes) if moved else value.nbytes
        return round(total)

    def _count(self, events: Events) -> Count | None:
        func, workspace = self._func, self._workspace
        variables: dict[Name, Any] = dict(zip(func.sizes, map(np.int64, workspace.sizes), strict=True))
        inputs = {}
        for param, value in zip(func.params, workspace.values, strict=True):
            if not isinstance(param, Buffer):
                variables[param] = np.int64(value) if isinstance(param, IndexVar) else value
            elif param.storage not in func.body.writes and value.flags.c_contiguous:
                inputs[param.storage] = value
        return count(self._variant.lowered.body, events, variables, inputs)


def _bytes_moved(kind: type[Load] | type[Store], storage: Storage, node: Node) -> Mapping[Node, int]:
    if not isinstance(node, kind) or node.buffer.storage is not storage:
        return {}
    dtype = (node.value if isinstance(node, Store) else node).dtype
    return {node: dtype.itemsize * dtype.lanes}
