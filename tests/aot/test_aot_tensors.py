"""The checks of the DLPack entry."""

import ctypes

import numpy as np
import pytest

import jittir
from tests.aot.exported import PAD, checked_entry, needs, padded, tensor
from tests.support.kernels import filled, function

pytestmark = needs("cc")

SOLVED = function(
    "a: int32[2 * n + 1, n * m]; b: int32[m]; out: int64[2]", "out[0] = T.int64(n)\nout[1] = T.int64(m)"
)
PRODUCT = function("a: int32[n * m]; b: int32[m]; out: int64[1]", "out[0] = T.int64(n)")
TILES = function("a: int32[(n + 7) // 8]; out: int64[1]", "out[0] = T.int64(n)")
STRIDED = """
@T.prim_func
def f(a_: T.handle, b_: T.handle, n: T.int32):
    s, t, u = T.int64(), T.int64(), T.int64()
    a = T.match_buffer(a_, (n, 3), "float32", strides=(s, 1))
    b = T.match_buffer(b_, (n, 3), "float32", strides=(t, u))
    for i, j in T.grid(n, 3):
        b[i, j] = a[i, j] + T.float32(1)
"""
FILL = ctypes.c_float(7)


@pytest.fixture(scope="module")
def entry(tmp_path_factory):
    path = tmp_path_factory.mktemp("tensors") / "all.so"
    kernels = {"pad": PAD, "solved": SOLVED, "product": PRODUCT, "tiles": TILES, "strided": STRIDED}
    jittir.export(path, kernels)
    return lambda name: checked_entry(path, name)


@pytest.mark.parametrize("shape", [(3, 41), (1, 1), (0, 5), (2, 0)])
def test_good_tensors_run(entry, shape):
    x, y = filled(*shape), np.zeros((shape[0], shape[1] + 4), "float32")
    assert entry("pad")(x, y, FILL) == "no error"
    np.testing.assert_array_equal(y, padded(x, 7))


def test_offsets_and_strides_that_say_nothing(entry):
    x, y = filled(2, 6), np.zeros((1, 10), "float32")
    second_row = tensor(x, shape=(1, 6), strides=(-99, 1), byte_offset=24)
    assert entry("pad")(second_row, tensor(y, strides=None), FILL) == "no error"
    np.testing.assert_array_equal(y, padded(x[1:], 7))
    assert entry("pad")(tensor(x, shape=(1, 0), data=None), y[:, :4], FILL) == "no error"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"data": None}, "x: expected a tensor"),
        ({"shape": None}, "x: expected a tensor"),
        ({"device_type": 2}, "x: expected CPU memory"),
        ({"code": 0}, "x: expected dtype float32"),
        ({"bits": 64}, "x: expected dtype float32"),
        ({"lanes": 4}, "x: expected dtype float32"),
        ({"ndim": 1}, "x: expected rank 2"),
        ({"shape": (3, -5)}, "x: expected a shape that is not negative"),
        ({"shape": (1 << 32, 1 << 32), "strides": None}, "fits in memory"),
        ({"strides": (1, 3)}, "x: expected C-contiguous"),
        ({"strides": (0, 1)}, "x: expected C-contiguous"),
        ({"strides": (5 + (1 << 62), 1)}, "x: expected"),
        ({"shape": (2, 5)}, "y: expected shape (n, m + 4)"),
    ],
)
def test_a_bad_tensor_is_refused_before_any_write(entry, changes, message):
    y = np.zeros((3, 9), "float32")
    assert message in entry("pad")(tensor(filled(3, 5), **changes), y, FILL)
    assert "null pointer" in entry("pad")(None, y, FILL)
    assert not y.any()


def test_overlap_is_exact_to_the_element(entry):
    memory = np.zeros(64, "float32")
    x = memory[20:22].reshape(1, 2)
    refused = [k for k in range(10, 30) if "overlap" in entry("pad")(x, memory[None, k : k + 6], FILL)]
    assert refused == list(range(15, 22))


def test_sizes_are_solved_as_a_kernel_solves_them(entry):
    kernel = jittir.compile(SOLVED)
    for rows, columns, m in np.ndindex(6, 7, 4):
        a, b, out = np.zeros((rows, columns), "int32"), np.zeros(m, "int32"), np.zeros(2, "int64")
        said = entry("solved")(a, b, out)
        try:
            expected = kernel(a, b)
        except ValueError:
            assert said != "no error"
        else:
            assert said == "no error" and out.tolist() == expected.tolist()


def test_sizes_from_a_product_and_from_the_caller(entry):
    out = np.zeros(1, "int64")
    assert entry("product")(np.zeros(12, "int32"), np.zeros(4, "int32"), out) == "no error" and out == 3
    assert "expected shape" in entry("product")(np.zeros(13, "int32"), np.zeros(4, "int32"), out)
    assert "expected shape" in entry("product")(np.zeros(12, "int32"), np.zeros(0, "int32"), out)
    assert entry("tiles")(np.zeros(2, "int32"), out, ctypes.c_int64(9)) == "no error" and out == 9
    assert "expected shape" in entry("tiles")(np.zeros(2, "int32"), out, ctypes.c_int64(17))


def test_declared_strides(entry):
    a, b = filled(4, 9)[::-1, 2:5], np.zeros((3, 8), "float32").T[::2]
    assert entry("strided")(a, b, 4) == "no error"
    np.testing.assert_array_equal(b, a + 1)
    assert "b: expected shape" in entry("strided")(a, b[:3], 4)
    assert "a: expected shape" in entry("strided")(a, b, 3)
    assert "a: expected byte strides" in entry("strided")(filled(4, 6)[:, ::2], b, 4)
    for strides in [(0, 1), (1, 1), (2, 1), (1, 3)]:
        assert "overlap each other" in entry("strided")(a, tensor(b, strides=strides), 4)
    assert "a and b overlap" in entry("strided")(a, a[::-1], 4)
