"""A reduction runs on into padding that cannot change it, and into no other."""

import numpy as np
import pytest

import jittir
from jittir.ir.node import Trait
from tests.support.kernels import assert_matches_interpreter, filled, function, loads, loops, lowered, stores

FORMS = {
    "short loop": "for j in range({used}):\n        y[i] = {update}",
    "guard": "for j in range({width}):\n        if j < {used}:\n            y[i] = {update}",
    "choice": "for j in range({width}):\n        y[i] = T.if_then_else(j < {used}, {update}, y[i])",
}
SUM, MAX = "y[i] + x[i, j]", "T.max(y[i], x[i, j])"


def reduction(update, pad, start, form="short loop", dtype="float32", used=7, width=8):
    inner = FORMS[form].format(update=update, used=used, width=width)
    first = f"    y[i] = T.{dtype}({start})\n" if start else ""
    body = f"T.assume(j < {used} or x[i, j] == T.{dtype}({pad}))\nfor i in range(9):\n{first}    {inner}"
    return function(f"x: {dtype}[9, {width}]; y: {dtype}[9]", body)


def is_unguarded(func, pad, used=7):
    """After checking the bits of the result, on rows that show any change of order or of a zero's sign."""
    shape, dtype = (9, func.buffers[0].shape[1].value), str(func.buffers[0].dtype)
    x = (np.random.default_rng(0).standard_normal(shape) * 100).astype(dtype)
    x[0], x[1] = -0.0, -abs(x[1])
    x[:, used:] = float(pad.strip('"'))
    kernel, outputs = jittir.compile(func), [np.full(9, -0.0).astype(dtype) for _ in range(2)]
    jittir.interpret(func, x, outputs[0])
    kernel(x, outputs[1])
    assert outputs[0].tobytes() == outputs[1].tobytes()
    after = jittir.passes.hoist_layout(func)
    reduces = [loop for loop in loops(after) if loop.writes]
    is_whole = not any(loop.traits & Trait.TEST or loop.stop.value == used for loop in reduces)
    assert ("with no guard or tail" in kernel.explain()) == is_whole
    return is_whole


@pytest.mark.parametrize("form", FORMS)
def test_each_way_to_skip_the_padding(form):
    assert is_unguarded(reduction(SUM, "0", "0", form), "0")


@pytest.mark.parametrize(
    ("update", "pad", "start", "is_neutral"),
    [
        (MAX, '"-inf"', None, True),
        (MAX, "-1000", "-1000", True),
        (SUM, "-0.0", None, True),
        ("y[i] + x[i, j] * x[i, j]", "0", "5", True),
        (MAX, "0", '"-inf"', False),
        (MAX, "-1", None, False),
        (SUM, "1", "0", False),
        (SUM, "0", "-0.0", False),
        (SUM, "0", None, False),
        ("x[i, j] - y[i]", "0", "1", False),
    ],
)
def test_the_padding_has_to_be_neutral(update, pad, start, is_neutral):
    assert is_unguarded(reduction(update, pad, start), pad) == is_neutral


@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_long_rows_are_read_by_whole_vectors(dtype):
    func = reduction(SUM, "0", "0", dtype=dtype, used=29, width=32)
    assert is_unguarded(func, "0", used=29)
    reads = [store for store in stores(lowered(func)) if func.buffers[0].storage in store.free]
    assert reads[0].value.dtype.lanes == 8


def test_a_reduction_of_a_crop():
    body = """
        T.assume(j < 7 or x[i, j] == 0)
        cropped = T.alloc_buffer((9, 7), "float32")
        for i, j in T.grid(9, 7):
            cropped[i, j] = x[i, j]
        for i in range(9):
            y[i] = T.float32(0)
            for j in range(7):
                y[i] += cropped[i, j]
        """
    func = function("x: float32[9, 8]; y: float32[9]", body)
    x = np.pad(filled(9, 7), ((0, 0), (0, 1)))
    assert_matches_interpreter(jittir.compile(func), func, x, filled(9))
    assert [load.indices[1].value for load in loads(lowered(func, after="simplify"))] == list(range(8))
    assert any(store.value.dtype.lanes == 8 for store in stores(lowered(func)))


def test_an_assumption_licenses_no_address():
    func = function(
        "x: int32[8]; z: int32[7]; y: int32[1]",
        """
        T.assume(j < 7 or x[j] == 0)
        for j in range(8):
            if j < 7:
                y[0] += T.if_then_else(x[j] == 0, 0, 1)
                y[0] += x[j] * z[j]
        """,
    )
    x, y = np.array([*range(7), 0], "int32"), np.zeros(1, "int32")
    jittir.compile(func)(x, filled(7, dtype="int32"), y)
    assert y[0] == 6 + x[:7] @ filled(7, dtype="int32")


def test_tiles_of_any_length():
    func = function(
        "x: int32[m, 8]; n: int64; y: int32[1]",
        """
        T.assume(t * 8 + j < n or x[t, j] == 0)
        y[0] = 0
        for t, j in T.grid(m, 8):
            if t * 8 + j < n:
                y[0] += x[t, j]
        """,
    )
    kernel, y = jittir.compile(func), np.ones(1, "int32")
    kernel(np.pad(filled(21, dtype="int32"), (0, 3)).reshape(3, 8), 21, y)
    assert y[0] == filled(21).sum()
    assert "if" not in kernel.script(after="simplify")
