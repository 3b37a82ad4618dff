"""Layout stages whose loops run over the source, as in `P[i // 8, i % 8] = X[i]`."""

import random

import numpy as np
import pytest

import jittir
from tests.layout.test_layout_parts import in_turn, native, replayed
from tests.support.kernels import filled, function

PACK = "for i in range(25):\n    y[i // 8, i % 8] = x[i]\n"
FILL = "for t, r in T.grid(4, 8):\n    y[t, r] = 5\n"


def kinds_of(parts):
    return " ".join(type(stage).__name__ for stage in parts.stages)


@pytest.mark.parametrize(
    ("source", "target", "body", "kinds"),
    [
        ("32", "4, 8", PACK.replace("25", "32"), "TransformLayout"),
        ("25", "4, 8", FILL + PACK, "Pad TransformLayout"),
        ("25", "4, 8", PACK + "for r in range(1, 8):\n    y[3, r] = 5", "Pad TransformLayout"),
        ("25", "4, 8", FILL + PACK.replace("8", "7"), "Pad TransformLayout Pad"),
        (
            "25",
            "4, 8",
            "for i in range(32):\n    y[i // 8, i % 8] = T.if_then_else(i < 25, x[i], 5)",
            "Pad TransformLayout",
        ),
        (
            "4, 8",
            "25",
            "for t, r in T.grid(4, 8):\n    if t * 8 + r < 25:\n        y[t * 8 + r] = x[t, r]",
            "TransformLayout Crop",
        ),
        ("5", "9", "for i in range(9):\n    y[i] = 5\nfor i in range(5):\n    y[i + 1] = x[i]", "Pad"),
        (
            "8, 3",
            "2, 3, 4",
            "for i, j in T.grid(8, 3):\n    y[i // 4, j, i % 4] = x[i, j]",
            "TransformLayout",
        ),
        ("6", "6", "for i in range(6):\n    y[5 - i] = x[i]", "TransformLayout"),
        # Cells that are written twice, or never.
        ("8", "4", "for i in range(8):\n    y[i // 2] = x[i]", ""),
        ("8", "4", "for i in range(8):\n    y[i % 4] = x[i]", ""),
        ("25", "4, 8", PACK, ""),
    ],
)
def test_a_scatter_is_listed_as_what_it_does(source, target, body, kinds):
    func = function(f"x: int32[{source}]; y: int32[{target}]", body)
    parts, x = jittir.hoist_layout(func), filled(*map(int, source.split(",")), dtype="int32")
    assert kinds_of(parts) == kinds
    if kinds:
        np.testing.assert_array_equal(in_turn(parts, x)[0], jittir.interpret(func, x))
        np.testing.assert_array_equal(replayed(parts.stages, x), jittir.interpret(func, x))


def blocked(size, between=""):
    return function(
        f"x: float32[{size}]; y: float32[{size}]",
        f"""
        p = T.alloc_buffer((({size} + 7) // 8, 8), "float32")
        q = T.alloc_buffer((({size} + 7) // 8, 8), "float32")
        for i0 in range({size}):
            with T.block("pack"):
                i = T.axis.spatial({size}, i0)
                p[i // 8, i % 8] = x[i]
        {between}
        for t, k, r in T.grid(({size} + 7) // 8, 8, 8):
            q[t, r] += p[t, k] * r + 1
        for t, r in T.grid(({size} + 7) // 8, 8):
            with T.block("unpack"):
                T.where(t * 8 + r < {size})
                i = T.axis.spatial({size}, t * 8 + r)
                y[i] = q[i // 8, i % 8]
        """,
    )


@pytest.mark.parametrize("size", ["25", "n"])
def test_a_temporary_is_padded_with_its_zeros(size):
    parts = jittir.hoist_layout(blocked(size))
    assert kinds_of(parts) == "Pad TransformLayout TransformLayout Crop"
    assert parts.stages[0].pad_value == 0
    x, sizes = filled(25), [25] * (size == "n")
    y = np.zeros_like(x)
    native(parts.post, native(parts.compute, native(parts.pre, x), *sizes), y)
    np.testing.assert_array_equal(y, jittir.interpret(blocked(size), x))


def test_a_fill_after_a_read_keeps_its_place():
    func = blocked(25, "q[0, 0] = p[3, 7]; p[3, 7] = 9")
    np.testing.assert_array_equal(
        in_turn(jittir.hoist_layout(func), filled(25))[0], jittir.interpret(func, filled(25))
    )


def test_a_scatter_out_of_range_still_raises():
    parts = jittir.hoist_layout(function("x: int32[25]; y: int32[3, 8]", PACK))
    assert not parts.stages
    with pytest.raises(IndexError):
        jittir.interpret(parts.compute, filled(25, dtype="int32"), np.zeros((3, 8), "int32"))


def test_bind_packs_once():
    bound = jittir.compile(blocked(25)).bind(x=filled(25))
    assert "p was computed when the kernel was bound" in bound.explain()
    np.testing.assert_array_equal(bound(), jittir.interpret(blocked(25), filled(25)))


def random_scatter(source):
    """Any splits, joins, shifts and flips, with guards and fills. Most are no stage, and some trap."""
    pick = source.choice
    rows, columns, tile = pick([1, 2, 3, 4]), pick([1, 3, 4, 6]), pick([2, 3, 4])
    flat = f"(i * {columns} + j + {pick([0, 0, 1, 5])})"
    indices = pick(
        [
            f"{flat} // {tile}, {flat} % {tile}",
            f"{flat} % {tile}, {flat} // {tile}",
            f"(j + {pick([0, 1, 5])}) // {tile}, i * {tile} + (j + {pick([0, 1, 5])}) % {tile}",
            f"j // {tile}, j % {tile} * {rows} + i",
            f"{pick([3, 5])} - i, j + {pick([0, 2])}",
            f"j + {pick([0, 1])}, {pick(['i', '2 * i', 'i // 2', 'i + j'])}",
        ]
    )
    shape = f"{pick([6, 8, 15])}, {pick([tile, 8, 16])}"
    guard = pick(["True", "True", "j < 2", "i + j < 4", "i > 0", "j % 2 == 0"])
    regions = ["False", "True", "r > 1", "t == 2"]
    fills = [f"for t, r in T.grid({shape}):\n    if {pick(regions)}:\n        p[t, r] = {k}" for k in (5, 7)]
    fills = [pick(["", fill]) for fill in fills]
    lines = [
        f'p = T.alloc_buffer(({shape}), "int32")',
        fills[0],
        f"for i, j in T.grid({rows}, {columns}):\n    if {guard}:\n        p[{indices}] = x[i, j]",
        fills[1],
        f"for t, r in T.grid({shape}):\n    y[t, r] = p[t, r] + x[0, 0]",
    ]
    return function(f"x: int32[4, 6]; y: int32[{shape}]", "\n".join(lines))


def test_random_scatters_keep_their_meaning():
    listed, x = 0, filled(4, 6, dtype="int32")
    for seed in range(120):
        func = random_scatter(random.Random(seed))
        parts = jittir.hoist_layout(func)
        try:
            expected = jittir.interpret(func, x)
        except IndexError:
            assert not parts.stages
            continue
        np.testing.assert_array_equal(in_turn(parts, x)[0], expected, f"seed {seed}")
        if parts.stages:
            listed += 1
            np.testing.assert_array_equal(replayed(parts.stages, x) + x[0, 0], expected, f"seed {seed}")
    assert listed > 8
