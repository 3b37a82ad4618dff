"""`jittir.hoist_layout` lists the stages of a function, and splits it into three that run in turn."""

import numpy as np
import pytest

import jittir
from jittir.layout import Crop, Pad, TransformLayout
from tests.layout.reference_chain import chain, elementwise, mixing
from tests.support.kernels import filled, function


def in_turn(parts, *arrays, run=jittir.interpret):
    for part in (parts.pre, parts.compute, parts.post):
        assert jittir.parse(part.script()) == part
        arrays = run(part, *arrays)
        arrays = arrays if isinstance(arrays, tuple) else (arrays,)
    return arrays


def native(func, *arrays):
    return jittir.compile(func, check_assumptions=True)(*arrays)


def test_the_reference_chain_is_listed_as_six_stages():
    parts = jittir.hoist_layout(chain(("0", elementwise("$ * T.float32(2)"), "0")))
    assert [str(stage) for stage in parts.stages] == [
        "long0 : Tensor[28] = pad(x, paddings = [(0, 3)], pad_value = 0)",
        "rows0 : Tensor[4, 7] = transform_layout(long0, index_map = lambda i: [i // 7, i % 7])",
        "x0 : Tensor[4, 8] = pad(rows0, paddings = [(0, 0), (0, 1)], pad_value = 0)",
        "cropped0 : Tensor[4, 7] = crop(y0, start_indices = [0, 0], slice_sizes = [4, 7], cropped_value = 0)",
        "flat0 : Tensor[28] = transform_layout(cropped0, index_map = lambda i, j: i * 7 + j)",
        "y : Tensor[25] = crop(flat0, start_indices = [0], slice_sizes = [25], cropped_value = 0)",
    ]
    assert [type(stage) for stage in parts.pre_stages] == [Pad, TransformLayout, Pad]
    assert parts.stages[1].index_map(23) == (3, 2)
    assert [buffer.name for buffer in parts.compute.params] == ["x0", "y0"]
    np.testing.assert_array_equal(in_turn(parts, filled(25), run=native)[0], filled(25) * 2)


def test_compute_keeps_what_pre_guarantees():
    func = chain(("3", mixing, None))
    parts = jittir.hoist_layout(func)
    assert parts.stages[-1].cropped_value is None
    np.testing.assert_array_equal(in_turn(parts, filled(25))[0], jittir.interpret(func, filled(25)))
    packed = jittir.interpret(parts.pre, filled(25))
    packed[3, 5] = 0
    with pytest.raises(AssertionError, match=r"at x0\[3, 5\]"):
        native(parts.compute, packed)


def replayed(stages, array):
    """What the listing says, done by numpy."""
    for stage in stages:
        if isinstance(stage, Pad):
            array = np.pad(array, stage.paddings, constant_values=stage.pad_value)
        elif isinstance(stage, Crop):
            array = array[
                tuple(slice(a, a + n) for a, n in zip(stage.start_indices, stage.slice_sizes, strict=True))
            ]
        else:
            moved = np.full(stage.shape, -1, array.dtype)
            for index in np.ndindex(array.shape):
                moved[stage.index_map(*index)] = array[index]
            array = moved
        assert array.shape == stage.shape
    return array


@pytest.mark.parametrize(
    ("source", "target", "value", "kinds"),
    [
        (
            (25,),
            (4, 8),
            "T.if_then_else(j < 7 and i * 7 + j < 25, x[i * 7 + j], 5)",
            "Pad TransformLayout Pad",
        ),
        ((10, 3), (3, 3, 4), "T.if_then_else(i * 4 + k >= 10, 5, x[i * 4 + k, j])", "Pad TransformLayout"),
        ((3, 5, 4), (10, 5), "x[i // 4, j, i % 4]", "TransformLayout Crop"),
        ((4, 4), (9,), "x[(i + 6) // 4, (i + 6) % 4]", "Crop TransformLayout Crop"),
        ((9, 9), (3, 4), "x[i + 2, j + 5]", "Crop"),
        ((9,), (8,), "T.if_then_else(2 <= i < 7, x[i + 1], 5)", "Crop Pad"),
        ((3, 4), (4, 3), "x[2 - j, i]", "TransformLayout"),
        ((4, 6), (3, 8), "x[(i * 8 + j) // 6, (i * 8 + j) % 6]", "TransformLayout"),
        ((2, 3, 4), (24,), "x[i // 12, i // 4 % 3, i % 4]", "TransformLayout"),
        ((5,), (1, 8), "T.if_then_else(i * 8 + j < 5, x[i * 8 + j], 5)", "TransformLayout Pad"),
        ((5,), (3, 5), "x[j]", ""),
        ((5,), (9,), "x[T.min(i, 4)]", ""),
        ((9,), (4,), "x[2 * i]", ""),
    ],
)
def test_a_listing_means_what_the_loops_do(source, target, value, kinds):
    axes, shapes = (
        ", ".join("ijk"[: len(target)]),
        [str(shape)[1:-1].rstrip(",") for shape in (source, target)],
    )
    body = f"for {axes} in T.grid({shapes[1]}):\n    y[{axes}] = {value}"
    func = function(f"x: int32[{shapes[0]}]; y: int32[{shapes[1]}]", body)
    parts, x = jittir.hoist_layout(func), filled(*source, dtype="int32")
    assert [type(stage).__name__ for stage in parts.stages] == kinds.split()
    np.testing.assert_array_equal(in_turn(parts, x)[0], jittir.interpret(func, x))
    if kinds:
        np.testing.assert_array_equal(replayed(parts.stages, x), jittir.interpret(func, x))


def test_arrays_without_layout_stages_are_handed_on_in_order():
    func = function(
        "a: int32[5]; b: int32[8]; total: int32[1]; y: int32[5]",
        """
        p = T.alloc_buffer((8,), "int32")
        q = T.alloc_buffer((8,), "int32")
        for i in range(8):
            if i < 5:
                p[i] = a[i]
            else:
                p[i] = 1
        total[0] = p[7] + b[0]
        for i in range(1, 8):
            q[i] = q[i - 1] + p[i] * b[i]
        for i in range(5):
            y[i] = q[i + 2]
        """,
    )
    parts, arrays = jittir.hoist_layout(func), [filled(5, dtype="int32"), filled(8, dtype="int32")]
    assert [type(stage) for stage in parts.stages] == [Pad, Crop]
    for got, want in zip(in_turn(parts, *arrays), jittir.interpret(func, *arrays), strict=True):
        np.testing.assert_array_equal(got, want)


def test_a_size_that_no_shape_tells_becomes_a_parameter():
    func = function(
        "x: float32[n]; y: float32[n]",
        """
        p = T.alloc_buffer(((n + 7) // 8, 8), "float32")
        q = T.alloc_buffer(((n + 7) // 8, 8), "float32")
        for i, j in T.grid((n + 7) // 8, 8):
            p[i, j] = T.if_then_else(i * 8 + j < n, x[i * 8 + j], T.float32(0))
        for i, j in T.grid((n + 7) // 8, 8):
            q[i, j] = p[i, j] + p[i, 7 - j]
        for i in range(n):
            y[i] = q[i // 8, i % 8]
        """,
    )
    parts, x, y = jittir.hoist_layout(func), filled(13), np.zeros(13, "float32")
    assert [type(stage) for stage in parts.stages] == [Pad, TransformLayout, TransformLayout, Crop]
    assert parts.stages[-1].slice_sizes == ("n",)
    native(parts.post, native(parts.compute, native(parts.pre, x), 13), y)
    np.testing.assert_array_equal(y, jittir.interpret(func, x))


def test_an_array_that_is_updated_stays_with_the_computation():
    func = function(
        "x: float32[5]; y: float32[8]",
        """
        p = T.alloc_buffer((8,), "float32")
        for i in range(8):
            p[i] = T.if_then_else(i < 5, x[i], T.float32(1))
        for i in range(8):
            y[i] += p[i]
        """,
    )
    parts, y = jittir.hoist_layout(func), filled(8)
    jittir.interpret(parts.compute, jittir.interpret(parts.pre, filled(5)), y)
    np.testing.assert_array_equal(y, filled(8) + np.pad(filled(5), (0, 3), constant_values=1))
    assert parts.post.params == ()
