"""Which loops become vectors, and with how many shuffles."""

import numpy as np
import pytest

import jittir
from jittir.analysis.coverage import fully_written
from jittir.ir.node import Trait
from jittir.limits import MAX_RAGGED_PIECES, MAX_SUMMED_SIZES, MAX_VERSIONED_LOOPS
from tests.support.kernels import (
    assert_matches_interpreter,
    filled,
    function,
    innermost_loops,
    is_clean,
    loads,
    loops,
    lowered,
    shuffles,
    stores,
)
from tests.support.memory import guarded


def has_clean_vector_copy(func, lanes=8):
    return any(
        is_clean(loop)
        and {access.dtype.lanes for access in loads(loop) + [s.value for s in stores(loop)]} == {lanes}
        for loop in innermost_loops(func)
        if loads(loop)
    )


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32", "float64"])
def test_every_tail_is_right(dtype):
    for operator in ("=", "+="):
        func = function(
            f"A: {dtype}[n]; B: {dtype}[n]", f"for i in range(n):\n    B[i] {operator} A[n - 1 - i]"
        )
        widest = max(store.value.dtype.lanes for loop in loops(lowered(func)) for store in stores(loop))
        assert widest * np.dtype(dtype).itemsize == 32
        kernel = jittir.compile(func)
        for n in [*range(19), 31, 32, 33, 63, 64, 65, 100]:
            assert_matches_interpreter(kernel, func, filled(n, dtype=dtype), filled(n, dtype=dtype, seed=1))


def test_contiguous_loops_merge():
    func = function(
        "A: uint8[n, m, 3]; B: uint8[n, m, 3]", "for i, j, k in T.grid(n, m, 3):\n    B[i, j, k] = A[i, j, k]"
    )
    assert len(loops(lowered(func, "merge_loops"))) == 1


def test_loops_follow_the_output():
    func = function(
        "A: int32[90, 70]; B: int32[90, 70]", "for j, i in T.grid(70, 90):\n    B[i, j] = A[i, j]"
    )
    assert [loop.stop.value for loop in loops(lowered(func, "arrange_loops"))] == [90, 70]


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32", "float64"])
@pytest.mark.parametrize(
    ("rows", "columns"), [(2, 101), (3, 101), (101, 3), (6, 77), (77, 7), (8, 40), (75, 83)]
)
def test_interleaves_and_transposes_move_whole_vectors(dtype, rows, columns):
    body = f"for i, j in T.grid({columns}, {rows}):\n    B[i, j] = A[j, i]"
    func = function(f"A: {dtype}[{rows}, {columns}]; B: {dtype}[{columns}, {rows}]", body)
    assert all(store.value.dtype.lanes >= 4 for store in stores(innermost_loops(lowered(func))[0]))
    for side in ("start", "end"):
        source = guarded(filled(rows, columns, dtype=dtype), side)
        np.testing.assert_array_equal(jittir.compile(func)(source), source.T)


def test_an_eight_by_eight_transpose_takes_sixteen_shuffles():
    func = function(
        "A: float32[8, 800]; B: float32[800, 8]", "for i, j in T.grid(800, 8):\n    B[i, j] = A[j, i]"
    )
    [loop] = loops(lowered(func))
    assert (len(stores(loop)), len(shuffles(loop))) == (8, 16)


def test_padding_inside_a_tile_is_blended_into_one_store():
    body = "for i, j in T.grid(100, 8):\n    B[i, j] = T.if_then_else(j < 7, A[i * 7 + j], T.float32(0))"
    func = function("A: float32[700]; B: float32[100, 8]", body)
    assert [store.value.dtype.lanes for store in stores(lowered(func))] == [8]
    assert_matches_interpreter(jittir.compile(func), func, filled(700), filled(100, 8))


def test_a_reduction_is_vectorized_across_its_outputs():
    body = "for j in range(m):\n    for i in range(n):\n        B[j] += A[i, j]"
    func = function("A: float32[n, m]; B: float32[m]", body)
    assert has_clean_vector_copy(lowered(func))
    assert_matches_interpreter(jittir.compile(func), func, filled(5, 77) / 7, filled(77))


def test_a_hint_that_would_change_the_result_is_explained():
    func = function("B: int32[n]", "for i in T.vectorized(n - 1):\n    B[i + 1] = B[i] + 1")
    assert not lowered(func).body.traits & Trait.VECTOR
    assert "T.vectorized on loop i is not applied: an iteration may depend" in jittir.compile(func).explain()


def test_the_switch_really_is_off():
    func = function("A: float32[n]; B: float32[n]", "for i in range(n):\n    B[i] = A[i] + A[i]")
    assert " x float>" in jittir.compile(func).llvm_ir()
    assert " x float>" not in jittir.compile(func, vectorize=False).llvm_ir()


@pytest.mark.parametrize("symbolic", [False, True])
def test_what_topi_prints_for_pads_has_a_clean_vector_interior(symbolic):
    te, topi = pytest.importorskip("tvm.te"), pytest.importorskip("tvm.topi")
    x = filled(37, 101)
    source = te.placeholder((te.var("n"), te.var("m")) if symbolic else x.shape, "float32")
    for padded, mode in [
        (topi.nn.pad(source, [2, 3]), "constant"),
        (topi.nn.mirror_pad(source, [2, 3], [2, 3], "REFLECT"), "reflect"),
        (topi.nn.mirror_pad(source, [2, 3], [2, 3], "SYMMETRIC"), "symmetric"),
    ]:
        text = te.create_prim_func([source, padded]).script()
        assert has_clean_vector_copy(lowered(jittir.parse(text)))
        np.testing.assert_array_equal(jittir.compile(text)(x), np.pad(x, ((2, 2), (3, 3)), mode))


def test_what_topi_prints_for_layouts_and_convolutions_is_right():
    te, topi = pytest.importorskip("tvm.te"), pytest.importorskip("tvm.topi")
    x, w = filled(2, 16, 11, 45), filled(5, 16, 3, 3)
    source, weights = te.placeholder(x.shape, "float32"), te.placeholder(w.shape, "float32")
    blocked = te.create_prim_func([source, topi.layout_transform(source, "NCHW", "NCHW8c")])
    expected = x.reshape(2, 2, 8, 11, 45).transpose(0, 1, 3, 4, 2)
    np.testing.assert_array_equal(jittir.compile(blocked.script())(x), expected)
    convolved = te.create_prim_func([source, weights, topi.nn.conv2d_nchw(source, weights, 1, 1, 1)])
    windows = np.lib.stride_tricks.sliding_window_view(
        np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 3), (2, 3)
    )
    np.testing.assert_array_equal(
        jittir.compile(convolved.script())(x, w), np.einsum("nchwij,fcij->nfhw", windows, w)
    )


def test_a_ragged_block_of_channels_is_shuffled_like_the_others():
    func = function(
        "A: float32[c, n]; B: float32[m, n, 8]",
        """
        for b, i, k in T.grid(m, n, 8):
            B[b, i, k] = T.if_then_else(b * 8 + k < c, A[b * 8 + k, i], T.float32(0))
        """,
    )
    guarded_loops = [loop for loop in innermost_loops(lowered(func)) if loop.body.traits & Trait.TEST]
    assert any(shuffles(loop) for loop in guarded_loops)
    kernel = jittir.compile(func)
    for channels, length in (1, 8), (7, 21), (8, 3), (13, 40), (0, 9):
        assert_matches_interpreter(kernel, func, filled(channels, length), filled(2, length, 8))


def test_unpacking_a_symbolic_number_of_channels_shuffles_the_whole_blocks():
    func = function(
        "A: float32[m, n, 8]; B: float32[c, n]",
        "for k, i in T.grid(c, n):\n    B[k, i] = A[k // 8, i, k % 8]",
    )
    assert max(len(stores(loop)) for loop in innermost_loops(lowered(func)) if shuffles(loop)) == 8
    kernel = jittir.compile(func)
    for channels, length in (1, 8), (16, 21), (13, 40):
        assert_matches_interpreter(kernel, func, filled(2, length, 8), filled(channels, length))


@pytest.mark.parametrize("channel", ["c", "2 - c"])
def test_a_sum_in_a_local_variable_has_a_lane_for_each_output(channel):
    body = f"""
    for i, c in T.grid(n, 3):
        total = T.alloc_buffer((), "int32")
        total[()] = 7
        for k in range(m):
            total[()] = total[()] + T.Cast("int32", A[k, i, {channel}]) * W[k]
        B[i, c] = T.Cast("uint8", T.min(total[()] >> 6, 255))
    """
    func = function("A: uint8[m, n, 3]; W: int32[m]; B: uint8[n, 3]", body)
    sums = [store for store in stores(lowered(func)) if store.buffer.name == "total"]
    assert max(store.value.dtype.lanes for store in sums) >= 8
    assert all(store.buffer.size.value for store in sums)
    kernel = jittir.compile(func)
    for n in 1, 7, 101:
        arrays = filled(4, n, 3, dtype="uint8"), filled(4, dtype="int32"), filled(n, 3, dtype="uint8")
        assert_matches_interpreter(kernel, func, *arrays)


def test_numpy_joins_very_many_ragged_pieces_between_kernels():
    pieces = [filled(k + 2, 5) for k in range(MAX_RAGGED_PIECES + 1)]
    jitted = jittir.jit(lambda xs: np.concatenate(xs) * 2, dynamic=True)
    np.testing.assert_array_equal(jitted(pieces), np.concatenate(pieces) * 2)
    assert "np.concatenate" in jitted.explain(pieces)


def test_rows_merge_when_their_lengths_are_asserted_equal():
    func = function(
        "A: float32[n, m]; B: float32[n, c]",
        "assert m == c\nfor i, j in T.grid(n, m):\n    B[i, j] = A[i, j]",
    )
    assert len(loops(lowered(func, "merge_loops"))) == 1
    assert_matches_interpreter(jittir.compile(func), func, filled(5, 7), filled(5, 7, seed=1))


@pytest.mark.parametrize(("count", "axis"), [(10, 1), (41, 0)])
def test_each_piece_of_a_long_concatenation_is_little_code(count, axis):
    pieces = [filled(*[(k * 5 % 13, 19), (3, k * 5 % 23)][axis], seed=k) for k in range(count)]
    jitted = jittir.jit(lambda xs: np.concatenate(xs, axis), dynamic=True, strict=True, threads=1)
    np.testing.assert_array_equal(jitted(pieces), np.concatenate(pieces, axis))
    kernel = jitted.kernel(pieces)
    source = jittir.parse(kernel.script("normalize"))
    assert source.buffers[-1].storage in fully_written(source)
    final = jittir.parse(kernel.script())
    assert max(len(store.indices[-1].terms) for store in stores(final)) <= MAX_SUMMED_SIZES + 3
    assert count <= MAX_VERSIONED_LOOPS or len(stores(final)) == 2 * count


def test_planes_of_a_size_that_went_through_floats_are_stored_as_vectors():
    def planes(image):
        return np.moveaxis(
            image[: round(len(image) * 0.5), : round(image.shape[1] * 0.7)], -1, 0
        ) * np.float32(2)

    jitted, image = jittir.jit(planes), filled(50, 130, 3, dtype="uint8")
    jitted(filled(40, 100, 3, dtype="uint8"))
    np.testing.assert_array_equal(jitted(guarded(image)), planes(image))
    assert "x float32" in jitted.explain(image)
