"""MLIR functions in today's spelling, each with what numpy says it computes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tests.support.jitted import ramp


class Case(NamedTuple):
    text: str
    expected: Callable
    calls: list[tuple]


def packed(array, order, axes, tiles, fill=0):
    widths = [(0, -n % tiles[axes.index(k)] if k in axes else 0) for k, n in enumerate(array.shape)]
    array = np.pad(array, widths, constant_values=fill)
    for axis, tile in zip(axes, tiles, strict=True):
        shape = array.shape
        array = array.reshape(*shape[:axis], shape[axis] // tile, tile, *shape[axis + 1 :])
        array = np.moveaxis(array, axis + 1, -1)
    return array.transpose(*order, *range(len(order), array.ndim))


def _inserted(row, whole, i, j, step):
    result = whole.copy()
    result[i, j::step][: row.size] = row
    return result


def _assembled(a, n):
    result = np.empty((2, 6), a.dtype)
    result[:] = a[n : n + 2]
    result.reshape(2, 2, 3)[:, 1] = a[:2, :3]
    return result.ravel()


CASES = {
    "strided_slice": Case(
        """
        func.func @window(%a: tensor<?x?xf32>, %at: index, %n: index, %step: index) -> tensor<?x2xf32> {
          %0 = tensor.extract_slice %a[%at, 1] [%n, 2] [%step, 3] : tensor<?x?xf32> to tensor<?x2xf32>
          return %0 : tensor<?x2xf32>
        }""",
        lambda a, at, n, step: a[at + step * np.arange(n)][:, [1, 4]],
        [(ramp(9, 5), 1, 3, 2), (ramp(7, 8), 0, 7, 1), (ramp(4, 5), 4, 0, 1)],
    ),
    "rank_reducing_slice": Case(
        """
        func.func @plane(%a: tensor<3x?x4x5xi16>, %k: index, %n: index) -> tensor<?x1xi16> {
          %0 = tensor.extract_slice %a[%k, 0, 2, %k] [1, %n, 1, 1] [1, 1, 1, 1]
              : tensor<3x?x4x5xi16> to tensor<?x1xi16>
          return %0 : tensor<?x1xi16>
        }""",
        lambda a, k, n: a[k, :n, 2, k : k + 1],
        [(ramp(3, 6, 4, 5, dtype="int16"), 2, 4), (ramp(3, 2, 4, 5, dtype="int16"), 0, 1)],
    ),
    "insert_slice": Case(
        """
        func.func @put(%row: tensor<3xf32>, %a: tensor<?x?xf32>, %i: index, %j: index, %step: index)
            -> tensor<?x?xf32> {
          %0 = tensor.insert_slice %row into %a[%i, %j] [1, 3] [1, %step] : tensor<3xf32> into tensor<?x?xf32>
          return %0 : tensor<?x?xf32>
        }""",
        _inserted,
        [(-ramp(3), ramp(4, 9), 1, 2, 3), (-ramp(3), ramp(1, 3), 0, 0, 1)],
    ),
    "reshapes": Case(
        """
        func.func @regroup(%a: tensor<?x?x6xf32>) -> (tensor<?x6xf32>, tensor<?x?x2x3xf32>) {
          %c0 = arith.constant 0 : index
          %c1 = index.constant 1
          %rows = tensor.dim %a, %c0 : tensor<?x?x6xf32>
          %columns = tensor.dim %a, %c1 : tensor<?x?x6xf32>
          %0 = tensor.collapse_shape %a [[0, 1], [2]] : tensor<?x?x6xf32> into tensor<?x6xf32>
          %1 = tensor.expand_shape %0 [[0, 1], [2, 3]] output_shape [%columns, %rows, 2, 3]
              : tensor<?x6xf32> into tensor<?x?x2x3xf32>
          return %0, %1 : tensor<?x6xf32>, tensor<?x?x2x3xf32>
        }""",
        lambda a: (a.reshape(-1, 6), a.reshape(a.shape[1], a.shape[0], 2, 3)),
        [(ramp(2, 5, 6),), (ramp(6, 4, 3).T,), (ramp(3, 0, 6),)],
    ),
    "rank_zero": Case(
        """
        func.func @only(%a: tensor<?xi64>) -> (tensor<i64>, tensor<1x1xi64>) {
          %0 = tensor.cast %a : tensor<?xi64> to tensor<1xi64>
          %1 = tensor.collapse_shape %0 [] : tensor<1xi64> into tensor<i64>
          %2 = tensor.expand_shape %1 [] output_shape [1, 1] : tensor<i64> into tensor<1x1xi64>
          return %1, %2 : tensor<i64>, tensor<1x1xi64>
        }""",
        lambda a: (a.reshape(()), a.reshape(1, 1)),
        [(np.array([7]),)],
    ),
    "pad_with_constant": Case(
        """
        func.func @frame(%a: tensor<?x3xi8>, %n: index) -> tensor<?x6xi8> {
          %0 = tensor.pad %a nofold low[%n, 1] high[0, 2] {
          ^bb0(%i: index, %j: index):
            %fill = arith.constant -7 : i8
            tensor.yield %fill : i8
          } {note = "a } in a string // and no comment"} : tensor<?x3xi8> to tensor<?x6xi8>
          return %0 : tensor<?x6xi8>
        }""",
        lambda a, n: np.pad(a, ((n, 0), (1, 2)), constant_values=-7),
        [(ramp(4, 3, dtype="int8"), 2), (ramp(0, 3, dtype="int8"), 1)],
    ),
    "pad_with_argument": Case(
        """
        func.func @extend(%a: tensor<?x?xf32>, %fill: f32) -> tensor<?xf32> {
          %0 = tensor.collapse_shape %a [[0, 1]] : tensor<?x?xf32> into tensor<?xf32>
          %1 = tensor.pad %0 low[2] high[1] {
          ^bb0(%i: index):
            tensor.yield %fill : f32
          } : tensor<?xf32> to tensor<?xf32>
          return %1 : tensor<?xf32>
        }""",
        lambda a, fill: np.pad(a.ravel(), (2, 1), constant_values=fill),
        [(ramp(2, 3), 0.1), (ramp(3, 0), -0.0)],
    ),
    "transpose": Case(
        """
        func.func @rotate(%a: tensor<2x?x4xf32>) -> tensor<?x4x2xf32> {
          %c1 = arith.constant 1 : index
          %n = tensor.dim %a, %c1 : tensor<2x?x4xf32>
          %e = tensor.empty(%n) : tensor<?x4x2xf32>
          %0 = linalg.transpose ins(%a : tensor<2x?x4xf32>) outs(%e : tensor<?x4x2xf32>)
              permutation = [1, 2, 0]
          return %0 : tensor<?x4x2xf32>
        }""",
        lambda a: a.transpose(1, 2, 0),
        [(ramp(2, 3, 4),), (ramp(2, 5, 4),)],
    ),
    "pack": Case(
        """
        func.func @panels(%a: tensor<5x2x7xf32>) -> tensor<2x2x3x4x2xf32> {
          %low = arith.constant 0xFF800000 : f32
          %e = tensor.empty() : tensor<2x2x3x4x2xf32>
          %0 = linalg.pack %a padding_value(%low : f32) outer_dims_perm = [1, 2, 0] inner_dims_pos = [2, 0]
              inner_tiles = [4, 2] into %e : tensor<5x2x7xf32> -> tensor<2x2x3x4x2xf32>
          return %0 : tensor<2x2x3x4x2xf32>
        }""",
        lambda a: packed(a, [1, 2, 0], [2, 0], [4, 2], -np.inf),
        [(ramp(5, 2, 7),)],
    ),
    "pack_with_dynamic_tile": Case(
        """
        func.func @strips(%a: tensor<?x3xf32>, %count: index, %tile: index) -> tensor<?x3x?xf32> {
          %e = tensor.empty(%count, %tile) : tensor<?x3x?xf32>
          %0 = linalg.pack %a inner_dims_pos = [0] inner_tiles = [%tile] into %e
              : tensor<?x3xf32> -> tensor<?x3x?xf32>
          return %0 : tensor<?x3x?xf32>
        }""",
        lambda a, count, tile: packed(a, [0, 1], [0], [tile]),
        [(ramp(6, 3), 2, 3), (ramp(8, 3), 4, 2)],
    ),
    "unpack": Case(
        """
        func.func @plain(%p: tensor<?x?x?x4x2xf32>, %like: tensor<?x?x?xf32>) -> tensor<?x?x?xf32> {
          %0 = linalg.unpack %p outer_dims_perm = [1, 2, 0] inner_dims_pos = [2, 0] inner_tiles = [4, 2]
              into %like : tensor<?x?x?x4x2xf32> -> tensor<?x?x?xf32>
          return %0 : tensor<?x?x?xf32>
        }""",
        lambda p, like: ramp(*like.shape),
        [
            (packed(ramp(*shape), [1, 2, 0], [2, 0], [4, 2]), np.zeros(shape, np.float32))
            for shape in [(5, 2, 7), (4, 3, 8)]
        ],
    ),
    "concat": Case(
        """
        func.func @join(%a: tensor<?x?xf32>, %b: tensor<2x3xf32>) -> tensor<2x?xf32> {
          %0 = tensor.concat dim(1) %a, %b, %a
              : (tensor<?x?xf32>, tensor<2x3xf32>, tensor<?x?xf32>) -> tensor<2x?xf32>
          return %0 : tensor<2x?xf32>
        }""",
        lambda a, b: np.hstack([a, b, a]),
        [(ramp(2, 4), -ramp(2, 3)), (ramp(2, 0), ramp(2, 3))],
    ),
    "splat_fill_and_copy": Case(
        """
        func.func @uniform(%a: tensor<?x2xi32>, %x: i32, %n: index)
            -> (tensor<?x3xi32>, tensor<?x2xi32>, tensor<?x2xi32>) {
          %seven = arith.constant -7 : i32
          %0 = tensor.splat %x[%n] : tensor<?x3xi32>
          %e = tensor.empty(%n) : tensor<?x2xi32>
          %1 = linalg.fill ins(%seven : i32) outs(%e : tensor<?x2xi32>) -> tensor<?x2xi32>
          %2 = linalg.copy ins(%a : tensor<?x2xi32>) outs(%1 : tensor<?x2xi32>) -> tensor<?x2xi32>
          return %0, %1, %2 : tensor<?x3xi32>, tensor<?x2xi32>, tensor<?x2xi32>
        }""",
        lambda a, x, n: (np.full((n, 3), x, "int32"), np.full((n, 2), -7, "int32"), a),
        [(ramp(4, 2, dtype="int32"), 5, 4), (ramp(0, 2, dtype="int32"), 1, 0)],
    ),
    "writes_through_a_transpose": Case(
        """
        !turned = memref<3x?x2xf32, strided<[1, 6, 3]>>
        func.func @turn(%t: tensor<3x?x2xf32>, %n: index, %x: f32) -> tensor<?x2x3xf32> {
          %a = bufferization.to_buffer %t read_only : tensor<3x?x2xf32> to memref<3x?x2xf32>
          %new = memref.alloc(%n) : memref<?x2x3xf32>
          %turned = memref.transpose %new (i, j, k) -> (k, i, j) : memref<?x2x3xf32> to !turned
          linalg.copy ins(%a : memref<3x?x2xf32>) outs(%turned : !turned)
          %row = memref.subview %turned[1, 0, 0] [1, %n, 1] [1, 1, 1]
              : !turned to memref<?xf32, strided<[6], offset: 1>>
          linalg.fill ins(%x : f32) outs(%row : memref<?xf32, strided<[6], offset: 1>>)
          %0 = bufferization.to_tensor %new restrict writable : memref<?x2x3xf32> to tensor<?x2x3xf32>
          return %0 : tensor<?x2x3xf32>
        }""",
        lambda t, n, x: np.where([[0, 1, 0], [0, 0, 0]], np.float32(x), t.transpose(1, 2, 0)),
        [(ramp(3, 4, 2), 4, -1.0), (ramp(3, 1, 2), 1, 0.5)],
    ),
    "computed_tile": Case(
        """
        #rest = affine_map<(d0)[s0, s1] -> (s1, -d0 + s0)>
        func.func @tile(%a: tensor<?xf32>, %k: i32, %parts: index) -> tensor<?xf32> {
          %c0 = arith.constant 0 : index
          %n = tensor.dim %a, %c0 : tensor<?xf32>
          %size = arith.ceildivsi %n, %parts : index
          %i = arith.index_cast %k : i32 to index
          %at = arith.muli %i, %size overflow<nsw> : index
          %count = affine.min #rest(%at)[%n, %size]
          %0 = tensor.extract_slice %a[%at] [%count] [1] : tensor<?xf32> to tensor<?xf32>
          return %0 : tensor<?xf32>
        }""",
        lambda a, k, parts: a[k * -(-a.size // parts) :][: -(-a.size // parts)],
        [(ramp(10), 2, 3), (ramp(10), 0, 3), (ramp(7), 1, 2)],
    ),
    "memrefs": Case(
        """
        !rows = memref<2x6xf32, strided<[6, 1], offset: ?>>
        #half = affine_map<(d0, d1) -> (d0 * 6 + d1 + 3)>
        module @outer attributes {test.flag} {
          func.func private @elsewhere(memref<?xf32>) -> index
          func.func @assemble(%t: tensor<?x6xf32> {test.role = "input"} loc("f.py":1:2), %n: index)
              -> (tensor<12xf32> {test.role = "output"}) attributes {llvm.emit_c_interface} {
            %a = bufferization.to_buffer %t read_only : tensor<?x6xf32> to memref<?x6xf32>
            %new = memref.alloc() alignment = 128 {test.note} : memref<2x6xf32> loc(#here)
            %flat = memref.collapse_shape %new [[0, 1]] : memref<2x6xf32> into memref<12xf32>
            %rows = memref.subview %a[%n, 0] [2, 6] [1, 1] : memref<?x6xf32> to !rows  // a comment
            memref.copy %rows, %new : !rows to memref<2x6xf32>
            %split = memref.expand_shape %flat [[0, 1, 2]] output_shape [2, 2, 3]
                : memref<12xf32> into memref<2x2x3xf32>
            %half = memref.subview %split[0, 1, 0] [2, 1, 3] [1, 1, 1]
                : memref<2x2x3xf32> to memref<2x3xf32, strided<[6, 1], offset: 3>>
            %same = memref.cast %half : memref<2x3xf32, strided<[6, 1], offset: 3>> to memref<2x3xf32, #half>
            %corner = memref.subview %a[0, 0] [2, 3] [1, 1]
                : memref<?x6xf32> to memref<2x3xf32, strided<[6, 1]>>
            memref.copy %corner, %same : memref<2x3xf32, strided<[6, 1]>> to memref<2x3xf32, #half>
            %0 = bufferization.to_tensor %flat restrict writable : memref<12xf32> to tensor<12xf32>
            func.return %0 : tensor<12xf32> loc(fused["f.py":1:1, "g.py":3:4])
          }
          func.func private @later()
        }
        #here = loc("f.py":2:1)""",
        _assembled,
        [(ramp(5, 6), 3), (ramp(2, 6), 0)],
    ),
}
