"""Assignments to canvases and arguments: numpy's values, few passes over memory, and few kernels."""

import copy

import numpy as np
import pytest

import jittir
from jittir.ir.expr import Select
from jittir.ir.stmt import Allocate, Store
from jittir.ir.traverse import walk, walk_statements
from tests.support.jitted import ramp
from tests.trace.numpy_oracle import agree, assert_equal, cases, function_of, interpreted

strided = np.lib.stride_tricks.as_strided

CANVASES = """
y = np.full((9, 11), 7); y[2:8, 1:9] = x; y  |  y = np.ones((3, 4, 2), 'u1'); y[1, ::-2] = x[:2, :2]; y
y = np.zeros((6, 8), order='F'); y.T[1] = x[:, 0]; y.ravel('K')
y = np.zeros(48); y.reshape(6, 8)[1:] += x[1:]; y
y = x + 0; y[1:] = y[:-1]; y  |  y = x + 0; y[:, 1:] += y[:, :-1]; y  |  y = x + 0; y[:, :6] = y[:, :6].T; y
y = x + 0; v = y[2]; s = y[2, 2]; c = v.copy(); y[2] = 0; v + s + c
y = x + 0; y[y > 9] *= 2; y  |  y = x + 0; y[x % 2 > 0] = y[x % 2 > 0] - x[x % 2 > 0]; y
y = x + 0; y[:, x[0] > 2] = 0; y  |  y = x + 0; y[x[:, 0] > 9] = x[0]; y  |  y = x + 0; y[x[0] > 2] = 0; y
y = x + 0; y[i] = x[:4]; y
y = x + 0; y[i, i] += 1; y
y = x + 0; y[i + 5] = 0; y
y = x + 0; y[6] = 0; y
y = np.zeros(6); np.add.at(y, i, x[0, :4]); y  |  y = x + 0; np.minimum.at(y, (i, slice(2)), 3); y
y = x / 2; m = x > 9; y[~m] = y[m].mean() + y[m].min(); y[m] = np.clip(y[m] - x[m].max(), -9, 0); y
m = x[:, 0] > 9; x[m].sum(axis=0), x[m].any(), np.where(x[m] > 20, x[m], 0).sum()
m = x[0] > 2; x[None][0, :, m].sum(axis=0), x[None][0, ..., m].max(axis=0), x[:, None][:, 0, m].sum(axis=1)
y = x[None] + 0; y[0, :, x[0] > 2] *= 2; y
y = x + 0; np.putmask(y, x % 3, x * 2); np.fill_diagonal(y, 7.5); np.put_along_axis(y, x[:, :1] % 8, -1, 1); y
y = x + 0; y[:, [0, 2]] = y[:, [2, 0]]; y  |  y = x + 0; y[:2] = x[:3]; y
np.concatenate(x.reshape(2, 3, 8), 1), np.stack(x, 1), np.hstack(x), np.vstack(x), np.dstack(x)
"""

STRIDES = """
x.strides, x.T.strides, x[::2, ::-1].strides, (x + 1).T.copy().strides
x.flags.c_contiguous, x.T.flags['F'], x[:, 1:].flags.forc
strided(x, (4, 6, 3, 3), x.strides * 2) + 0
strided(x[1:, ::2], (2, 3), (x.strides[0] * 2, x.strides[1])) + 0
strided(x, (9, 12), (4 * x.itemsize, x.itemsize)) + 0
strided(x[3], (3, 8), (-x.strides[0], x.strides[1])) + 0
strided(x[0], (5, 8), (0, x.strides[1])) + 0
y = x + 0; v = strided(y, (3, 4, 2), (2 * y.strides[0], 2 * y.itemsize, y.strides[0])); v += 1; y
v = strided(x, (2, 2), x.strides); v.flags.writeable = False; v + 0
"""

ARGUMENTS = """
x[1:] = x[:-1]; x  |  x[:] = x[::-1]; x + 1  |  y = x + 1; x[2:4] *= y[:2]; y  |  y = x[2]; x -= 1; y + 0
x[x > 9] = 0; i[0] = x[0, 3]; None  |  np.add.at(x, i, 1); None  |  x.T[1] = x[1, :6]; x.sum()
x[i[0]:i[1], int(i[2]):] = 5; x  |  a, b, c, d = i.tolist(); x[a:b] += x[a:b, c:c + 1]; x
"""

SIZES_FROM_ARRAYS = """
x[i[0]:i[1], i[2]:] * 2  |  np.pad(x, (i[:2], i[2:]), 'edge')  |  x[:, :i.max()] + 1
a, b = (i[:2] * 0.9).round().astype(int); x[a:b] + 1  |  np.full((i[1], 3), x[0, 0])
y = x + 0; y[i[0]:i[1], i[2]:i[3]] = 0; y  |  x[:i[1]].sum(0)
"""


def arguments():
    return ramp(6, 8, dtype="i8"), np.array([1, 4, 1, 3])


@pytest.mark.parametrize("source", cases(CANVASES + STRIDES.lstrip()))
def test_as_in_numpy(source):
    agree(function_of("x, i", source, strided=strided), *arguments(), dynamic=True)


@pytest.mark.parametrize("source", cases(ARGUMENTS))
def test_arguments_are_left_as_numpy_leaves_them(source):
    function, ours, theirs = function_of("x, i", source), arguments(), arguments()
    result = interpreted(jittir.jit(function, dynamic=True), *ours)
    assert_equal([result, *ours], [function(*theirs), *theirs])


@pytest.mark.parametrize("source", cases(SIZES_FROM_ARRAYS))
def test_one_trace_takes_any_sizes_from_an_array(source):
    jitted, x = jittir.jit(function_of("x, i", source), strict=True), arguments()[0]
    for box in ([1, 4, 1, 3], [2, 5, 2, 4], [1, 3, 3, 5]):
        agree(jitted, x, np.array(box), compiled=True)
    assert jitted.compilations == 1


@pytest.mark.parametrize(
    "source",
    ["x[None][0, :, x[0] > 2].sum(axis=1)", "y = x[None] + 0; m = x[0] > 0; y[0, :, m] = x[:, m]; y"],
)
@pytest.mark.filterwarnings("ignore::jittir.FallbackWarning")
def test_a_mask_apart_from_an_integer_gives_the_first_axis(source):
    function = function_of("x", source)
    np.testing.assert_array_equal(jittir.jit(function)(ramp(6, 6)), function(ramp(6, 6)))


def test_as_strided_may_not_leave_its_array():
    with pytest.raises(jittir.TraceError, match="reaches outside"):
        jittir.jit(lambda x: strided(x, (5, 4), (8, 4)) + 0, strict=True)(ramp(10, dtype="f4"))


def test_windows_that_overlap_are_not_written():
    with pytest.raises(jittir.TraceError, match="overlap"):
        jittir.jit(lambda x: strided(x, (5, 4), (4, 4)).fill(0), strict=True)(ramp(10, dtype="f4"))


def traced(function, *args):
    return jittir.jit(function, dynamic=True)._lowering(*args).func


def stores_in(func):
    return [stmt for stmt in walk_statements(func.body) if isinstance(stmt, Store)]


def test_a_canvas_with_a_few_stores_needs_no_memory():
    source = "y = np.zeros((len(x) + 4, 12), 'f4'); y[2:-2, 2:-2] = x; y[0] = 1; y[::-1] * 2"
    func = jittir.passes.fuse(traced(function_of("x", source), ramp(40, 8)))
    assert len(stores_in(func)) == 1


def test_many_stores_write_only_their_regions_and_the_result_is_the_canvas():
    lines = [f"y[{k}:{k + 2}] += x[:2] * {k}" for k in range(12)]
    func = jittir.passes.fuse(traced(function_of("x", "; ".join(["y = x + 0", *lines, "y"])), ramp(40, 8)))
    assert len(stores_in(func)) == 13
    assert not any(isinstance(node, Select | Allocate) for node in walk(func.body))


@pytest.mark.parametrize(("gap", "stores"), [(0, 1), (1, 2)])
def test_a_fill_stays_only_if_tiles_leave_a_gap(gap, stores):
    def untile(tiles):
        rows, columns, size, _ = tiles.shape
        y = np.empty((rows * size, columns * size + gap), tiles.dtype)
        for i in range(rows):
            for j in range(columns):
                y[i * size : (i + 1) * size, j * size : (j + 1) * size] = tiles[i, j]
        return y

    tiles = ramp(5, 6, 4, 4)
    assert len(stores_in(jittir.passes.fuse(traced(untile, tiles)))) == stores
    result = jittir.jit(untile)(tiles, out=np.full((20, 24 + gap), 77, tiles.dtype))
    np.testing.assert_array_equal(result, np.pad(np.block(list(map(list, tiles))), ((0, 0), (0, gap))))


def test_a_list_of_tiles_is_stored_straight_into_the_result():
    def patches(x):
        return np.stack([x[i : i + 4, j : j + 4] for i in range(len(x) - 3) for j in range(x.shape[1] - 3)])

    assert len(stores_in(jittir.passes.fuse(traced(patches, ramp(9, 10))))) == 1


def test_a_kernel_allocates_a_result_that_its_loop_reads():
    def smooth(x):
        for _ in range(20):
            x = (x + np.roll(x, 1)) / 2
        return x

    x = ramp(9, dtype="f8")
    np.testing.assert_allclose(jittir.jit(smooth).kernel(x)(x), smooth(x))


def test_a_bad_index_in_a_loop_leaves_out_alone():
    @jittir.jit(strict=True)
    def rows(x, i):
        y = np.zeros((len(i), x.shape[1]), x.dtype)
        for k in range(len(i)):
            y[k] = x[i[k]]
        return y

    out = np.full((6, 3), 77, "f4")
    with pytest.raises(IndexError):
        rows(ramp(5, 3, dtype="f4"), np.array([0, 1, 2, 3, 4, 5]), out=out)
    assert (out == 77).all()


def test_windows_that_turn_out_to_be_clipped_are_still_compiled():
    def darken(x, corners):
        for row, column in corners:
            x[row : row + 3, column : column + 3] -= 1

    jitted = jittir.jit(darken, strict=True)
    for last in ([1, 1], [5, 7], [-2, 9]):
        theirs = copy.deepcopy(ours := (arguments()[0], np.array([[0, 0], [2, 1]] * 3 + [last])))
        jitted(*ours), darken(*theirs)
        assert_equal(ours, theirs)
    assert jitted.compilations == 2
