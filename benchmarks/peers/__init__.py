"""The contenders. Each takes a case, and gives a call that fills its output or returns a fresh one.

Where a name has a colon, what stands before it is the peer, and the fastest of its spellings counts.
"""

from importlib import import_module
from typing import NamedTuple

import numpy as np
import pytest

import jittir
from benchmarks.pipelines import PIPELINES
from benchmarks.programs import lowered, program
from benchmarks.workloads import LARGE, LOOPS
from jittir.harness.timing import Contender

_ARRAY_CODE = frozenset(workload.kind for workload in LARGE.values())
_ALL = _ARRAY_CODE | {workload.kind for workload in LOOPS.values()}
_PARTITIONED = _ALL - {"blocked_chain"}
_IN_OPENCV = frozenset({"pad", "reflect", "transpose", "letterbox", "blur", "convolve"})
_PIPELINES = frozenset(workload.kind for workload in PIPELINES.values())
_WINDOWS = frozenset({"gaussian", "box_mean", "dilation", "median"})
"""numpy takes up to seconds on these, so it is left out."""


def with_jittir(case, threads=1, **options):
    source = program(case.workload)
    if isinstance(source, jittir.PrimFunc):
        return with_kernel(case, threads, **options)
    function, out = jittir.jit(source, threads=threads, **options), case.out
    if case.workload.arguments:
        return Contender(lambda *inputs: function(*inputs, out=out), case.inputs)
    return Contender(lambda x: function(x, out=out), case.inputs)


def with_kernel(case, threads=1, **options):
    func, _, arguments = lowered(case)
    return Contender(jittir.compile(func, threads=threads, **options), tuple(arguments))


def with_numpy(case):
    source = case.workload.source(np)
    return Contender(lambda *inputs: np.ascontiguousarray(source(*inputs)), case.inputs)


def with_jax(case):
    jax = require("jax")
    arrays = [jax.numpy.asarray(each) if np.ndim(each) else each for each in case.inputs]
    flags = [position for position, each in enumerate(case.inputs) if not np.ndim(each)]
    function = jax.jit(case.workload.source(jax.numpy), static_argnums=flags)
    return Contender(lambda: function(*arrays).block_until_ready())


def with_torch(case):
    torch = require("torch")
    torch.set_num_threads(1)
    x, out = torch.from_numpy(case.x), torch.from_numpy(case.out)
    if case.workload.kind == "softmax":
        return Contender(lambda: x.softmax(0))
    return Contender(lambda: out.copy_(x.permute(case.workload.constants["order"])))


def require(package):
    return pytest.importorskip(package, reason=f"{package} is not installed; `make bench` installs it")


class Peer(NamedTuple):
    """One whose module can be imported only if its package is installed."""

    package: str
    module: str
    function: str

    def __call__(self, case):
        require(self.package)
        return getattr(import_module(f"benchmarks.peers.{self.module}"), self.function)(case)


_PEERS = [
    ("numpy", with_numpy, _ALL | _PIPELINES - _WINDOWS),
    ("OpenCV", Peer("cv2", "opencv_calls", "contender"), _IN_OPENCV),
    ("OpenCV", Peer("cv2", "opencv_filters", "contender"), _PIPELINES - {"softmax", "decibels"}),
    ("JAX", with_jax, _ALL),
    ("numba: obvious", Peer("numba", "numba_obvious", "contender"), _ALL),
    ("numba: partitioned", Peer("numba", "numba_partitioned", "contender"), _PARTITIONED),
    ("TVM: default", Peer("tvm", "tvm_computes", "default"), _ARRAY_CODE),
    ("TVM: scheduled", Peer("tvm", "tvm_computes", "scheduled"), _ARRAY_CODE),
    ("Halide", Peer("halide", "halide_schedules", "contender"), _ARRAY_CODE | {"convolve"}),
    ("Halide", Peer("halide", "halide_chains", "contender"), {"gaussian", "harris", "diffusion", "softmax"}),
    ("torch", with_torch, {"softmax", "permuted"}),
]
"""Each with the kinds of workload that it can do."""


def field(workload, *only):
    """jittir, and the peers that can do `workload`; with `only`, those whose names start so."""
    able = {
        name: peer for name, peer, kinds in _PEERS if name.startswith(only or "") and workload.kind in kinds
    }
    return {"jittir": with_jittir, **able}
