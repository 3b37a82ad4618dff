"""Any numpy array is accepted, and gives the result that the loops give when run in order."""

import mmap
from functools import cache

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided, sliding_window_view

import jittir
from jittir.calling.overlap import may_overlap_itself, overlapping
from jittir.ir.buffer import Buffer, new_buffer
from jittir.ir.dtype import FLOAT32, parse_dtype
from jittir.ir.expr import Load
from jittir.ir.func import PrimFunc
from jittir.ir.index import IndexVar, as_index
from jittir.ir.stmt import For, Store
from jittir.ir.values import binary
from jittir.runtime.strides import dense_chain
from tests.support.memory import LAYOUTS, Fenced, guarded

PAD = """
@T.prim_func
def pad(x: T.handle, y: T.handle):
    n = T.int64()
    m = T.int64()
    X = T.match_buffer(x, (n, m), "float32")
    Y = T.match_buffer(y, (n + 2, m + 4), "float32")
    for i, j in T.grid(n + 2, m + 4):
        Y[i, j] = T.if_then_else(1 <= i and i < n + 1 and 2 <= j and j < m + 2, X[i - 1, j - 2], T.float32(0))
"""
ACCUMULATE = """
@T.prim_func
def accumulate(a: T.handle, b: T.handle):
    n = T.int64()
    A = T.match_buffer(a, (n,), "int32")
    B = T.match_buffer(b, (n,), "int32")
    for i in range(n):
        B[i] = B[i] + A[i]
"""
NEGATE = """
@T.prim_func
def negate(A: T.Buffer((3, 5, 19), "int16"), B: T.Buffer((3, 5, 19), "int16")):
    for i, j, k in T.grid(3, 5, 19):
        B[i, j, k] = T.int16(0) - A[i, j, k]
"""

compiled = cache(jittir.compile)


def numbers(*shape, dtype="float32"):
    return np.random.default_rng(0).integers(1, 100, shape).astype(dtype)


def padded(x):
    return np.pad(x, ((1, 1), (2, 2)))


@pytest.mark.parametrize("output_layout", ["contiguous", "fortran", "cropped", "flipped"])
@pytest.mark.parametrize("input_layout", ["unaligned", "fortran", "cropped", "field"])
def test_pad_between_layouts(input_layout, output_layout):
    for shape in [(5, 37), (21, 3)]:
        x = numbers(*shape)
        source, result = Fenced(x, input_layout), Fenced(-np.ones_like(padded(x)), output_layout)
        compiled(PAD)(source.array, result.array)
        np.testing.assert_array_equal(result.array, padded(x))
        result.assert_intact()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_three_axes_in_every_layout(layout):
    x = numbers(3, 5, 19, dtype="int16")
    source, result = Fenced(x, layout), Fenced(x, layout)
    compiled(NEGATE)(source.array, result.array)
    np.testing.assert_array_equal(result.array, -x)
    result.assert_intact()


@pytest.mark.parametrize("side", ["start", "end"])
def test_nothing_is_touched_beyond_either_end(side):
    for shape in [(0, 0), (0, 9), (4, 0), (1, 1), (1, 8), (3, 7), (2, 33)]:
        x = numbers(*shape)
        y = guarded(-np.ones_like(padded(x)), side)
        compiled(PAD)(guarded(x, side), y)
        np.testing.assert_array_equal(y, padded(x))


@pytest.mark.parametrize(
    "x",
    [
        np.broadcast_to(numbers(20), (6, 20)),
        np.broadcast_to(np.float32(7), (6, 20)),
        sliding_window_view(numbers(30), 12),
        numbers(9, 9)[:, 4:5],
        numbers(9, 9)[4:5, ::2],
        numbers(9, 9)[:0, ::2],
    ],
    ids=["rows", "scalar", "windows", "column", "row", "empty"],
)
def test_broadcast_read_only_and_thin_inputs(x):
    np.testing.assert_array_equal(compiled(PAD)(x), padded(x))


def test_rank_zero():
    kernel = jittir.compile("""
@T.prim_func
def twice(A: T.Buffer((), "float64"), B: T.Buffer((), "float64")):
    B[()] = A[()] + A[()]
""")
    result = kernel(np.array(1.5))
    assert (type(result), result.shape, result) == (np.ndarray, (), 3.0)
    assert kernel(np.float64(4)) == 8


@pytest.mark.parametrize(
    "views",
    [
        lambda x: (x[:40], x[:40]),
        lambda x: (x[:40], x[1:41]),
        lambda x: (x[1:41], x[:40]),
        lambda x: (x[:40], x[39::-1]),
        lambda x: (x[:40], x[:80:2]),
        lambda x: (x[:80:2], x[1:80:2]),
        lambda x: (x[:40], as_strided(x[50:], (40,), (0,))),
        lambda x: (x[:40], as_strided(x[50:], (40,), (2,))),
    ],
    ids=["same", "ahead", "behind", "reversed", "stepped", "interleaved", "one cell", "half cells"],
)
def test_overlap_gives_the_result_in_order(views):
    actual, expected = numbers(80, dtype="int32"), numbers(80, dtype="int32")
    compiled(ACCUMULATE)(*views(actual))
    a, b = views(expected)
    for i in range(40):
        b[i : i + 1] += a[i]
    np.testing.assert_array_equal(actual, expected)


def test_overlap_is_not_fused_away():
    kernel = jittir.compile("""
@T.prim_func
def reverse(A: T.Buffer((40,), "float32"), B: T.Buffer((40,), "float32")):
    C = T.alloc_buffer((40,), "float32")
    for i in range(40):
        C[i] = A[i]
    for i in range(40):
        B[i] = C[39 - i]
""")
    x = numbers(40)
    kernel(x, x)
    np.testing.assert_array_equal(x, numbers(40)[::-1])


def test_only_real_overlap_counts():
    x = np.zeros((8, 8, 3))
    assert not overlapping({0: x[..., 0], 1: x[..., 1]}, [1])
    assert not overlapping({0: x[:, :4], 1: x[:, 4:]}, [0, 1])
    assert not overlapping({0: x[:4], 1: x[:4], 2: x[4:]}, [2])
    assert overlapping({0: x[:, :5], 1: x[:, 4:], 2: x.copy()}, [1]) == {0, 1}
    assert not may_overlap_itself(x[::-2, 1:, None].T)
    assert may_overlap_itself(sliding_window_view(x, 2, 0))


def test_dense_chains():
    x = np.zeros((4, 5, 6), "float32")
    assert dense_chain(x[1:3]) == (2, 1, 0)
    assert dense_chain(x[:, 1:]) == (2, 1)
    assert dense_chain(x[..., 1:]) == (2,)
    assert dense_chain(x.transpose(2, 0, 1)) == (0, 2, 1)
    assert dense_chain(x[0, :, None]) == (2, 0)
    assert dense_chain(x[..., ::-1]) == ()


def sum_of_rows():
    """Adds the second row of A to its first, through a flat view."""
    A, B, i = new_buffer("A", FLOAT32, (2, 12)), new_buffer("B", FLOAT32, (12,)), IndexVar("i")
    flat = Buffer("flat", FLOAT32, (as_index(24),), A.storage)
    total = binary("add", Load(flat, (i.index + 12,)), Load(B, (i.index,)))
    return PrimFunc("f", (A, B), For(i, as_index(12), Store(flat, (i.index,), total)))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_viewed_parameter_is_seen_as_dense(layout):
    a, b = numbers(2, 12), numbers(12)
    fenced = Fenced(a, layout)
    jittir.compile(sum_of_rows())(fenced.array, b)
    np.testing.assert_array_equal(fenced.array, [a[1] + b, a[1]])
    fenced.assert_intact()


def test_a_viewed_parameter_may_be_strided_and_overlap():
    a = np.asfortranarray(numbers(2, 12))
    expected = a.copy()
    for i in range(12):
        expected[0, i] = expected[1, i] + expected[0, 11 - i]
    jittir.compile(sum_of_rows())(a, a[0, ::-1])
    np.testing.assert_array_equal(a, expected)


@pytest.mark.parametrize("dtype", ["complex64", ">i8", "datetime64[s]", "S8", "U2", "i4,f4"])
def test_opaque_buffers_move_any_dtype_of_their_size(dtype):
    opaque, i = parse_dtype("opaque64"), IndexVar("i")
    A, B = new_buffer("A", opaque, (21,)), new_buffer("B", opaque, (21,))
    flip = PrimFunc("flip", (A, B), For(i, as_index(21), Store(B, (i.index,), Load(A, (20 - i.index,)))))
    x = np.arange(42, dtype="int64").view(dtype)[::2]
    for result in jittir.compile(flip)(x), jittir.interpret(flip, x):
        assert result.dtype == x.dtype
        assert result.tobytes() == x[::-1].tobytes()


def test_beyond_two_to_the_31_elements():
    kernel = jittir.compile("""
@T.prim_func
def last_row(a: T.handle, B: T.Buffer((8,), "uint8")):
    rows = T.int32()
    columns = T.int32()
    A = T.match_buffer(a, (rows, columns), "uint8")
    for i in range(8):
        B[i] = A[rows - 1, i]
""")
    huge = np.frombuffer(mmap.mmap(-1, 33000 << 16), np.uint8).reshape(33000, -1)
    huge[-1, :16] = np.arange(16)
    np.testing.assert_array_equal(kernel(huge), np.arange(8))
    np.testing.assert_array_equal(kernel(huge[:, ::2]), np.arange(0, 16, 2))
    np.testing.assert_array_equal(kernel(huge.reshape(1, -1)[:, -(1 << 16) :]), np.arange(8))
