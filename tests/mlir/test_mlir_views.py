"""Copies are made only where the strides of a call need one."""

import numpy as np
import pytest

import jittir
from tests.support.jitted import assert_same, ramp

_ANY = "memref<?x?x?x?xf32>"
_LAYOUT = "affine_map<(d0, d1, d2, d3)[s0, s1, s2, s3] -> (s0 + d0 * s1 + d1 * s2 + d2 * s3 + d3)>"
_HEAD = f"func @squares(%x: {_ANY}, %o: index, %s: index, %t: index) -> memref<2x?x?xf32> {{"
_SLICE = "[0, 0, %o, %o] [%s, %s, %t, %t] [1, 1, 1, 1]"

DUMP = f"""
// -----// IR Dump After One //----- //
module {{
  {_HEAD}
    %in = bufferization.to_tensor %x : {_ANY}
    %cut = tensor.extract_slice %in{_SLICE} : tensor<?x?x?x?xf32> to tensor<?x?x?x?xf32>
    %two = tensor.cast %cut : tensor<?x?x?x?xf32> to tensor<2x?x?x?xf32>
    %rows = tensor.collapse_shape %two [[0], [1, 2], [3]] : tensor<2x?x?x?xf32> into tensor<2x?x?xf32>
    %result = bufferization.to_memref %rows : memref<2x?x?xf32>
    return %result : memref<2x?x?xf32>
  }}
}}
Load new dialect in Context <"memref, it's {{ unbalanced
// -----// IR Dump After Two //----- //
{_HEAD}
  %cut = memref.subview %x{_SLICE} : {_ANY} to memref<?x?x?x?xf32, {_LAYOUT}>
  %two = memref.cast %cut : memref<?x?x?x?xf32, {_LAYOUT}> to memref<2x?x?x?xf32, {_LAYOUT}>
  %one = arith.constant 1 : index
  %n = memref.dim %two, %one : memref<2x?x?x?xf32, {_LAYOUT}>
  %dense = memref.alloc(%n, %t, %t) {{alignment = 128 : i64}} : memref<2x?x?x?xf32>
  memref.copy %two, %dense : memref<2x?x?x?xf32, {_LAYOUT}> to memref<2x?x?x?xf32>
  %rows = memref.collapse_shape %dense [[0], [1, 2], [3]] : memref<2x?x?x?xf32> into memref<2x?x?xf32>
  return %rows : memref<2x?x?xf32>
}}
done: 2 passes )
"""


def squares(a, o, s, t):
    return a[:s, :s, o : o + t, o : o + t].reshape(2, -1, t)


@pytest.mark.parametrize(("index", "may_share"), [(0, True), (-2, True), (1, False), (None, False)])
def test_both_stages_of_a_dump(index, may_share):
    function, a = jittir.from_mlir(DUMP, index=index), ramp(3, 4, 9, 9)
    for o, t, is_dense in [(1, 3, False), (0, 9, True), (4, 1, True), (2, 7, False)]:
        result = function(a, o, 2, t)
        assert_same(result, squares(a, o, 2, t))
        assert np.shares_memory(result, a) == (may_share and is_dense)
    assert function.compilations == 1
    assert "alloc" not in function.kernel(a, 1, 2, 3).script()
    for o, s, t in [(0, 1, 3), (0, 3, 3), (7, 2, 3), (-1, 2, 1), (0, 2, 10)]:
        with pytest.raises(ValueError, match=r"expected size 2|out of range"):
            function(a, o, s, t)


@pytest.mark.parametrize("make", [lambda: jittir.jit(squares, copy=None), lambda: jittir.from_mlir(DUMP, 0)])
def test_each_call_gets_a_view_or_one_aligned_copy(make):
    function, a = make(), ramp(2, 2, 200, 200)
    for _ in range(4):
        assert np.shares_memory(function(a, 0, 2, 200), a)
        for array, o, t in [(a, 3, 190), (a.swapaxes(2, 3), 0, 200)]:
            copy = function(array, o, 2, t)
            assert_same(copy, squares(array, o, 2, t))
            assert not np.shares_memory(copy, a)
            assert copy.flags.c_contiguous and copy.ctypes.data % 128 == 0
    assert "alloc" not in function.kernel(a, 3, 2, 190).script()


@pytest.mark.parametrize("make", [lambda: jittir.jit(squares), lambda: jittir.from_mlir(DUMP, 0, copy=True)])
def test_otherwise_results_are_fresh(make):
    a = ramp(2, 2, 4, 4)
    assert not np.shares_memory(make()(a, 0, 2, 4), a)


def test_a_consumer_reads_through_the_chain():
    a = ramp(3, 3, 9, 9)
    for chain in jittir.jit(squares, copy=None), jittir.from_mlir(DUMP):
        consumer = jittir.jit(lambda a, chain=chain: chain(a, 1, 2, 5).transpose(0, 2, 1) + 1, copy=None)
        assert_same(consumer(a), squares(a, 1, 2, 5).transpose(0, 2, 1) + 1)
        assert "alloc" not in consumer.kernel(a).script()


def test_a_view_of_a_read_only_array_is_read_only():
    a = ramp(2, 2, 4, 4)
    a.flags.writeable = False
    assert not jittir.from_mlir(DUMP, 0)(a, 0, 2, 4).flags.writeable


def test_bench_takes_the_arguments_of_a_call():
    flatten = jittir.from_mlir("""
    func.func @f(%a: tensor<4x3xf32>) -> tensor<12xf32> {
      %0 = tensor.collapse_shape %a [[0, 1]] : tensor<4x3xf32> into tensor<12xf32>
      return %0 : tensor<12xf32>
    }""")
    result = flatten.bench(np.ones((4, 3), np.float32), rounds=8, quiet=True)
    assert result.kernel == "f" and result["full pipeline"].code_bytes > 0
