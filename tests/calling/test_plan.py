"""The plan's formulas against numpy, and its users against each other."""

import random

import numpy as np
import pytest
from numpy.lib.array_utils import byte_bounds
from numpy.lib.stride_tricks import as_strided

import jittir
from jittir.calling.plan import Geometry
from jittir.ir.buffer import new_buffer
from jittir.ir.dtype import INT32
from jittir.ir.index import as_index
from jittir.ir.logic import TRUE
from tests.support.kernels import filled, function


def test_spans_contiguity_and_distinct_elements_agree_with_numpy():
    rng, memory, verdicts = random.Random(0), np.arange(400, dtype="int32"), set()
    for _ in range(400):
        shape = [rng.randrange(4) for _ in range(rng.randrange(1, 4))]
        view = as_strided(memory[200:], shape, [4 * rng.choice([0, 1, 1, 2, 3, 9, -1, -4]) for _ in shape])
        numbers = [*map(as_index, shape)], [*map(as_index, view.strides)], as_index(view.ctypes.data)
        array = Geometry(new_buffer("A", INT32, shape), *numbers)
        assert tuple(end.value for end in array.byte_span) == (byte_bounds(view) if view.size else (0, 0))
        assert (array.is_contiguous == TRUE) == view.flags.c_contiguous
        verdicts.add((array.has_distinct_elements == TRUE, np.unique(view).size == view.size))
    # The test of strides may refuse distinct elements, but never accepts repeated ones.
    assert verdicts - {(False, True)} == {(True, True), (False, False)}


def outcome(call, *arguments):
    try:
        return call(*arguments).tolist()
    except (ValueError, TypeError) as error:
        return type(error)


@pytest.mark.parametrize("shape", ["n + 4", "2 * n + m", "n * m"])
def test_an_inlined_kernel_takes_the_sizes_that_a_called_one_takes(shape):
    body = "for i in range(n):\n    B[i] = A[i] + T.float32(1)"
    func = function(f"A: float32[{shape}]; M: float32[m]; B: float32[n]", body)
    kernel = jittir.compile(func)
    inlined = jittir.jit(lambda a, m: kernel(a, m), dynamic=True)
    for a, m in [(8, 2), (12, 4), (7, 2), (3, 5), (0, 0)]:
        arguments = filled(a), filled(m)
        assert outcome(inlined, *arguments) == outcome(jittir.interpret, func, *arguments)


def test_a_native_entry_declines_sizes_that_only_fit_by_wrapping():
    kernel = jittir.compile("""
@T.prim_func
def f(a: T.handle, n: T.int64, k: T.int64, B: T.Buffer((1,), "uint8")):
    A = T.match_buffer(a, (n * k,), "uint8")
    B[0] = T.uint8(1)
""")
    for _ in range(3):
        assert kernel(filled(0, dtype="uint8"), 0, 5) == 1
    with pytest.raises(ValueError, match="argument A: expected shape"):
        kernel(filled(0, dtype="uint8"), 2**32, 2**32)
