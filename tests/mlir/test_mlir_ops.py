"""Each op against numpy: through the callable, and through the one function for every size."""

import pickle

import numpy as np
import pytest

import jittir
from jittir.mlir import read
from tests.support.jitted import assert_same, ramp
from tests.support.mlir_cases import CASES

WINDOW = CASES["strided_slice"].text

OVERWRITE = """
func.func @shift(%a: memref<?xf32>, %out: memref<?xf32>, %n: index) -> tensor<?xf32> {
  %before = bufferization.to_tensor %out : memref<?xf32>
  %head = memref.subview %out[0] [%n] [1] : memref<?xf32> to memref<?xf32>
  %tail = memref.subview %out[%n] [%n] [1] : memref<?xf32> to memref<?xf32, strided<[1], offset: ?>>
  memref.copy %head, %tail : memref<?xf32> to memref<?xf32, strided<[1], offset: ?>>
  memref.copy %a, %head : memref<?xf32> to memref<?xf32>
  return %before : tensor<?xf32>
}"""


def owned(result):
    return tuple(map(owned, result)) if isinstance(result, tuple) else np.array(result)


@pytest.mark.parametrize("name", CASES)
def test_ops_equal_numpy(name):
    text, expected, calls = CASES[name]
    function, general = jittir.from_mlir(text), read(text)
    kernel = jittir.compile(general)
    assert jittir.parse(general.script()) == general
    for args in calls:
        before = [np.array(arg) for arg in args]
        assert_same(function(*args), owned(expected(*args)))
        assert_same(kernel(*args), owned(expected(*args)))
        assert_same([np.array(arg) for arg in args], before)


@pytest.mark.parametrize(
    ("name", "args", "message"),
    [
        ("strided_slice", (ramp(9, 5), 1, 5, 2), "line 3: offset 1, size 5 and stride 2 are out of range"),
        ("strided_slice", (ramp(9, 5), -1, 1, 1), "offset -1"),
        ("strided_slice", (ramp(9, 5), 10, 0, 1), "offset 10"),
        ("strided_slice", (ramp(9, 5), 1, 3, -1), "stride -1"),
        ("strided_slice", (ramp(9, 4), 0, 1, 1), "axis 1 of size 4"),
        ("rank_reducing_slice", (ramp(3, 2, 4, 5, dtype="int16"), 3, 1), "axis 0 of size 3"),
        ("rank_reducing_slice", (ramp(3, 2, 4, 6, dtype="int16"), 0, 1), "argument %?a: expected"),
        ("insert_slice", (ramp(3), ramp(2, 4), 0, 0, 2), "out of range"),
        ("insert_slice", (ramp(3), ramp(2, 4), 0, 0, 0), "must be at least 1, got 0"),
        (
            "rank_zero",
            (np.arange(2),),
            "tensor.cast on line 3: expected size 1 on axis 0 of the result, got 2",
        ),
        ("pad_with_constant", (ramp(4, 3, dtype="int8"), -1), "a padding must be at least 0, got -1"),
        ("pack_with_dynamic_tile", (ramp(7, 3), 3, 3), "3 tiles of 3 do not make up axis 0 of size 7"),
        ("pack_with_dynamic_tile", (ramp(0, 3), 3, 0), "a tile size must be at least 1"),
        ("concat", (ramp(3, 4), ramp(2, 3)), "expected size 3 on axis 0 of source 1, got 2"),
        ("splat_fill_and_copy", (ramp(4, 2, dtype="int32"), 5, 3), "expected size 4 on axis 0 of the dest"),
        ("computed_tile", (ramp(10), 0, 0), "division by zero"),
        ("unpack", (ramp(2, 2, 3, 4, 2), ramp(5, 2, 9)), "2 tiles of 4 do not cover axis 2 of size 9"),
    ],
)
def test_bad_sizes_raise(name, args, message):
    text, _, calls = CASES[name]
    function = jittir.from_mlir(text)
    function(*calls[0])
    for each in function, jittir.compile(read(text)):
        with pytest.raises(ValueError, match=message):
            each(*args)


@pytest.mark.parametrize(
    ("args", "error", "message"),
    [
        ((ramp(9, 5), 1, 2), TypeError, "window takes 4 arguments, got 3"),
        ((ramp(9, 5, dtype="int32"), 1, 2, 1), TypeError, "%a: expected dtype float32"),
        ((ramp(9), 1, 2, 1), ValueError, "%a: expected rank 2, got rank 1"),
        (("text", 1, 2, 1), TypeError, "%a"),
        ((ramp(9, 5), 1.0, 2, 1), TypeError, "%at: expected an integer, got float"),
        ((ramp(9, 5), 2**63, 2, 1), ValueError, "%at: expected an integer from"),
        ((ramp(9, 5), 0, -1, 1), ValueError, "a size must be at least 0, got -1"),
        ((ramp(9, 5), 0, 2**62, 2**62), ValueError, "overflows"),
    ],
)
def test_bad_calls_name_the_argument(args, error, message):
    with pytest.raises(error, match=message):
        jittir.from_mlir(WINDOW)(*args)


def test_one_kernel_serves_every_offset_size_and_stride():
    function = jittir.from_mlir(WINDOW, copy=True)
    for rows in range(7, 12):
        for at, n, step in [
            (0, 3, 1),
            (np.int64(rows - 5), np.uint8(2), 4),
            (6, 3, -2),
            (2, 4, 0),
            (1, 0, 1),
        ]:
            args = ramp(rows, rows), at, n, step
            assert_same(function(*args), CASES["strided_slice"].expected(*args))
    assert function.compilations == 1


def test_views_take_any_stride_but_zero():
    function, a = jittir.from_mlir(WINDOW), ramp(9, 5)
    for step in (2, -2, 0):
        result = function(a, 4, 3, step)
        assert_same(result, CASES["strided_slice"].expected(a, 4, 3, step))
        assert np.shares_memory(result, a) == (step != 0)


def test_out_kernel_and_pickling():
    function, a, out = jittir.from_mlir(WINDOW), ramp(9, 5), np.zeros((2, 3), np.float32).T
    assert function(a, 1, 3, 2, out=out) is out
    assert_same(out, a[1:7:2, 1::3])
    assert_same(function.kernel(a, 1, 3, 2)(a, 0, 2, 1), a[:2, 1::3])
    assert_same(pickle.loads(pickle.dumps(function))(a, 0, 2, 1), a[:2, 1::3])
    with pytest.raises(ValueError, match="argument out: expected shape"):
        function(a, 1, 2, 2, out=out)


def test_a_memref_argument_is_written_in_place():
    for function in jittir.from_mlir(OVERWRITE), jittir.compile(read(OVERWRITE)):
        for _ in range(3):
            out = ramp(5)
            assert_same(function(-ramp(2), out, 2), ramp(5))
            assert out.tolist() == [-1, -2, 1, 2, 5]
        with pytest.raises(ValueError, match="expected size 2"):
            function(ramp(3), out, 2)
        assert out.tolist() == [-1, -2, 1, 2, 5]
        out.flags.writeable = False
        with pytest.raises(ValueError, match=r"argument %?out.*writable"):
            function(ramp(2), out, 2)


def test_results_may_be_numbers_or_none():
    sizes = jittir.from_mlir("""
    func.func @sizes(%a: memref<?x3xi1>, %x: f64) -> (index, index, f64, i1) {
      %c0 = arith.constant 0 : index
      %true = arith.constant true
      %n = memref.dim %a, %c0 : memref<?x3xi1>
      return %n, %c0, %x, %true : index, index, f64, i1
    }""")
    assert_same(sizes(np.zeros((4, 3), bool), 2), (4, 0, np.float64(2), np.True_))
    assert jittir.from_mlir("func.func @nothing() { return }")() is None


def test_a_call_inside_jit_joins_its_kernel():
    window = jittir.from_mlir(WINDOW)
    doubled = jittir.jit(lambda a, at: window(a, at, 3, 2) * 2)
    for at in range(3):
        assert_same(doubled(ramp(9, 5), at), ramp(9, 5)[at : at + 6 : 2, 1::3] * 2)
    assert window.compilations == 0
    assert "alloc" not in doubled.kernel(ramp(9, 5), 1).script()


@pytest.mark.parametrize(
    ("element", "literal", "expected"),
    [
        ("i8", "255", np.int8(-1)),
        ("ui16", "0x10", np.uint16(16)),
        ("index", "-3", np.int64(-3)),
        ("f16", "1.5e+01", np.float16(15)),
        ("f32", "-0.000000e+00", np.float32(-0.0)),
        ("f64", "0x7FF0000000000000", np.float64(np.inf)),
        ("bf16", "2.5", 2.5),
    ],
)
def test_constants_keep_their_bits(element, literal, expected):
    if element == "bf16":
        expected = pytest.importorskip("ml_dtypes").bfloat16(expected)
    function = jittir.from_mlir(f"""
    func.func @f(%a: tensor<1x{element}>) -> tensor<2x{element}> {{
      %c = arith.constant {literal} : {element}
      %0 = tensor.pad %a low[1] high[0] {{ ^bb0(%i: index): tensor.yield %c : {element} }}
          : tensor<1x{element}> to tensor<2x{element}>
      return %0 : tensor<2x{element}>
    }}""")
    assert_same(function(np.ones(1, expected.dtype)), np.array([expected, 1], expected.dtype))
