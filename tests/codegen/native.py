"""Builds small functions by hand and runs them through the back end alone, with no pass in between."""

import ctypes

import numpy as np

from jittir.codegen.backend import object_code
from jittir.codegen.failure import MAX_DETAILS
from jittir.codegen.module import generate
from jittir.codegen.target import resolve_target
from jittir.ir.buffer import new_buffer
from jittir.ir.dtype import parse_dtype
from jittir.ir.expr import Load
from jittir.ir.func import PrimFunc
from jittir.ir.index import IndexVar, as_index
from jittir.ir.stmt import For, Store, seq
from jittir.options import Options
from jittir.runtime.linker import link
from jittir.runtime.services import service_imports

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
FLOATS = ["float16", "float32", "float64"]
BASELINE = resolve_target().baseline_cpu


class Native:
    def __init__(self, params, body, sizes=(), target=None, **options):
        self.func = PrimFunc("f", tuple(params), seq(body) if isinstance(body, list) else body, tuple(sizes))
        self.target, self.options = resolve_target(target), Options(**options)
        self.module = generate(self.func, self.target, self.options)
        code = object_code(self.module, self.target, self.options)
        self.library = link(code, ["kernel", "kernel_detail"], service_imports(code))

    def code(self, *arguments, entry="kernel"):
        passed = [_to_c(argument) for argument in arguments]
        return ctypes.CFUNCTYPE(ctypes.c_int, *map(type, passed))(self.library.address(entry))(*passed)

    def __call__(self, *arguments):
        details = np.zeros(MAX_DETAILS, np.int64)
        if code := self.code(*arguments, details, entry="kernel_detail"):
            raise self.module.failures[code - 1].exception(details.tolist())


def _to_c(argument):
    if isinstance(argument, np.ndarray):
        return ctypes.c_void_p(argument.ctypes.data)
    return ctypes.c_int64(argument) if isinstance(argument, int) else argument


def array(name, dtype, *shape):
    return new_buffer(name, parse_dtype(dtype), shape)


def load(buffer, *indices, lanes=1):
    return Load(buffer, tuple(map(as_index, indices)), lanes)


def store(buffer, *indices_then_value, streaming=False):
    *indices, value = indices_then_value
    return Store(buffer, tuple(map(as_index, indices)), value, streaming)


def loop(stop, body, start=0, step=1):
    """`body` makes a statement, or a list of them, from the loop's index."""
    var = IndexVar("i")
    made = body(var.index)
    return For(
        var, as_index(stop), seq(made) if isinstance(made, list) else made, *map(as_index, (start, step))
    )


def elementwise(compute, *inputs, lanes=1, **options):
    """The arrays of the expressions that `compute` lists, given one load from each input."""
    count = len(inputs[0])
    padded = -(-count // lanes) * lanes
    sources = [array("x", data.dtype.name, padded) for data in inputs]
    i = IndexVar("i")
    values = compute(*[load(source, i.index * lanes, lanes=lanes) for source in sources])
    results = [array("y", str(value.dtype.scalar), padded) for value in values]
    body = seq(store(result, i.index * lanes, value) for result, value in zip(results, values, strict=True))
    outputs = [np.empty(padded, str(result.dtype)) for result in results]
    kernel = Native([*sources, *results], For(i, as_index(padded // lanes), body), **options)
    kernel(*[np.resize(data, padded) for data in inputs], *outputs)
    return [output[:count] for output in outputs]


def edge_values(dtype):
    if dtype == "bool":
        return np.array([False, True])
    if dtype in INTEGERS:
        info = np.iinfo(dtype)
        near = [0, 1, 2, 3, 7, 8, 15, 16, 31, 32, 33, 63, 64, 100, 2**24 + 1, 2**53 + 1, 2**60 + 2**36 + 1]
        values = {*near, *[-value for value in near], info.min, info.min + 1, info.max - 1, info.max}
        return np.array(sorted(value for value in values if info.min <= value <= info.max), dtype)
    info = np.finfo(dtype)
    sizes = [0, 0.1, 0.5, 1, 1.5, 2.5, 3, 7, 255.9, 300, 65519, 2.0**31, 2.0**32, 2.0**63, 1e19, 2.0**64]
    sizes += [info.smallest_subnormal, info.tiny, info.max, np.inf]
    with np.errstate(over="ignore"):
        return np.array([*sizes, *[-float(size) for size in sizes], np.nan], dtype)


def assert_same_bits(actual, expected, what=""):
    """Any NaN matches any other."""
    assert actual.dtype == expected.dtype, what
    if actual.dtype.kind == "f":
        bits = f"u{actual.itemsize}"
        actual, expected = (
            np.where(np.isnan(x), np.nan, x).astype(x.dtype).view(bits) for x in (actual, expected)
        )
    np.testing.assert_array_equal(actual, expected, err_msg=what)
