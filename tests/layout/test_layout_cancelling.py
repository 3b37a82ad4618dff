"""The hoist_layout pass removes conversions between computations, and never changes a bit of the result."""

import os
import random

import numpy as np
import pytest

import jittir
from jittir.ir.dtype import parse_dtype
from jittir.ir.expr import Const, Unary
from jittir.ir.values import const
from jittir.passes.hoist_layout.contents import EXACT_AT_ZERO, fold
from tests.layout.reference_chain import chain, elementwise, mixing, opaque
from tests.support.kernels import filled, function, stores, temporaries

ROUNDS = int(os.environ.get("JITTIR_FUZZ_ROUNDS", "1"))
DOUBLE, INCREMENT = "$ * T.float32(2)", "$ + T.float32(1)"
IN_PLACE = "only the padding of y0 is rewritten, in place"


def hoisted(func, *arrays, **options):
    """The function after the pass, checked bit for bit."""
    result = jittir.passes.hoist_layout(func, **options)
    arrays = arrays or [filled(25)]
    assert jittir.parse(result.script()) == result
    assert jittir.interpret(result, *arrays).tobytes() == jittir.interpret(func, *arrays).tobytes()
    return result


@pytest.mark.parametrize(
    ("computation", "assumed", "pad", "is_rewritten"),
    [
        (elementwise(DOUBLE), None, "0", False),
        (elementwise(INCREMENT), None, "1", False),
        (elementwise("T.exp($)"), None, "1", False),
        (elementwise("T.if_then_else($ > T.float32(0), $, T.float32(5))"), None, "5", False),
        (opaque(DOUBLE), "0", "0", False),
        (elementwise(INCREMENT), None, "0", True),
        (elementwise("-$"), None, "0", True),
        (elementwise(DOUBLE), None, "-0.0", True),
        (opaque(DOUBLE), None, "0", True),
        (opaque(DOUBLE), "0", "-0.0", True),
        (opaque(INCREMENT), "1", "0", True),
    ],
)
def test_padding_is_rewritten_only_where_it_differs(computation, assumed, pad, is_rewritten):
    func = chain(("0", computation, assumed), (pad, mixing, None))
    result = hoisted(func, fuse=False)
    assert temporaries(result) == ["long0", "rows0", "x0", "y0", "y1", "cropped1", "flat1"]
    assert result.notes[0] == "layout: six stages cancelled, one pack and one unpack left"
    assert (IN_PLACE in result.notes) == is_rewritten
    assert "between1" not in temporaries(hoisted(func))


def test_a_rewrite_visits_only_the_padding():
    result = hoisted(chain(("0", opaque(INCREMENT), None), ("0", mixing, None)))
    text = result.script()
    assert "y0[i, 7] = T.float32(0)" in text
    assert "y0[3, j + 4] = T.float32(0)" in text
    assert sum(store.buffer.name == "y0" for store in stores(result)) == 3


def test_undefined_padding_is_left_as_it_is():
    result = hoisted(chain(("0", opaque(INCREMENT), None), ("undef", opaque(DOUBLE), None)))
    assert "x1" not in temporaries(result)
    assert IN_PLACE not in result.notes


@pytest.mark.parametrize(
    ("formula", "why"), [(INCREMENT, "is provably false"), ("-$", "has the wrong sign of zero")]
)
def test_an_assumption_that_the_program_contradicts_is_dropped(formula, why):
    func = chain(("0", elementwise(formula), "0"), ("0", mixing, None))
    kernel = jittir.compile(func)
    assert f"an assumption about y0 {why}, and is dropped" in kernel.explain()
    np.testing.assert_array_equal(kernel(filled(25)), jittir.interpret(func, filled(25)))


def test_a_checked_assumption_names_the_index():
    func = chain(("0", opaque(INCREMENT), "0"), ("0", mixing, None))
    with pytest.raises(AssertionError, match=r"an assumption is false at y0\[0, 7\]"):
        jittir.compile(func, check_assumptions=True)(filled(25))


def test_a_checked_assumption_on_indices_names_their_values():
    func = function("y: int32[n]", "for i in range(n):\n    T.assume(i * 2 < n + 3)\n    y[i] = i")
    kernel = jittir.compile(func, check_assumptions=True)
    kernel(np.zeros(4, "int32"))
    with pytest.raises(AssertionError, match=r"an assumption is false for (n = 9, i = 6|i = 6, n = 9)"):
        kernel(np.zeros(9, "int32"))


SCAN = """
s = T.alloc_buffer((8,), "int32")
p = T.alloc_buffer(({size},), "int32")
for i in range(8):
    s[i] = x[i]
    for k in range(i):
        s[i] += x[k]
{between}
for i in range({size}):
    p[i] = T.if_then_else({halo} <= i < {halo} + 6, s[i - {halo}], 3)
{after}
for i, k in T.grid(8, {size}):
    y[i] += p[k] * (i + k) {more}
"""


def scan(size=8, halo=0, between="", after="", more=""):
    body = SCAN.format(size=size, halo=halo, between=between, after=after, more=more)
    return function("x: int32[8]; y: int32[8]", body)


def scanned(func):
    result = jittir.passes.hoist_layout(func)
    outputs = [filled(8, dtype="int32", seed=1) for _ in range(3)]
    jittir.interpret(func, filled(8, dtype="int32"), outputs[0])
    jittir.interpret(result, filled(8, dtype="int32"), outputs[1])
    jittir.compile(func)(filled(8, dtype="int32"), outputs[2])
    np.testing.assert_array_equal(outputs[1:], [outputs[0]] * 2)
    return temporaries(result)


@pytest.mark.parametrize(
    ("changes", "left"),
    [
        ({}, ["s"]),
        ({"after": "p[2] = 7"}, ["s"]),
        ({"size": 11, "halo": 2}, ["p"]),
        ({"more": "+ s[7]"}, ["s", "p"]),
        ({"after": "s[2] = 7"}, ["s", "p"]),
        ({"size": 11, "halo": 2, "more": "+ s[7]"}, ["s", "p"]),
        ({"size": 11, "halo": 4}, ["s", "p"]),
        ({"between": "T.assume(s[6] == 3)\ns[6] = 4"}, ["s"]),
    ],
)
def test_memory_is_shared_only_if_nothing_needs_the_old_values(changes, left):
    assert scanned(scan(**changes)) == left


def test_an_access_beyond_a_buffer_still_fails_next_to_a_halo():
    func = scan(size=11, halo=2, between="s[x[0]] = 1")
    with pytest.raises(IndexError):
        jittir.compile(func)(np.full(8, 8, "int32"), np.zeros(8, "int32"))


def test_kernels_of_any_size_called_in_a_traced_function():
    layer = jittir.compile(
        function(
            "x: float32[n, 6]; w: float32[6, 6]; y: float32[n, 6]",
            """
            p = T.alloc_buffer(((n + 7) // 8, 6, 8), "float32")
            q = T.alloc_buffer(((n + 7) // 8, 6, 8), "float32")
            for t, k, r in T.grid((n + 7) // 8, 6, 8):
                p[t, k, r] = T.if_then_else(t * 8 + r < n, x[t * 8 + r, k], T.float32(1))
            for t, j, k, r in T.grid((n + 7) // 8, 6, 6, 8):
                q[t, j, r] += p[t, k, 7 - r] * w[k, j]
            for i, j in T.grid(n, 6):
                y[i, j] = q[i // 8, j, i % 8]
            """,
        )
    )

    def network(x, w):
        return layer(layer(layer(layer(x, w), w), w), w)

    fused, w = jittir.jit(network), filled(6, 6) / 50
    for rows in (13, 3, 16):
        np.testing.assert_array_equal(fused(filled(rows, 6), w), network(filled(rows, 6), w))
        assert "one pack and one unpack left" in fused.kernel(filled(rows, 6), w).explain()


def test_weights_are_counted_apart_from_the_data():
    def weighted(tag):
        return f"""
w{tag} = T.alloc_buffer((2, 4), "float32")
for i, j in T.grid(2, 4):
    w{tag}[i, j] = x[i * 4 + j]
{mixing(tag).rstrip()} * w{tag}[1, p]
"""

    result = hoisted(chain(*[("0", weighted, None)] * 3))
    assert result.notes[0].endswith("one pack and one unpack left, besides three packed operands")


def test_a_function_with_nothing_to_cancel_is_returned_as_it_is():
    func = jittir.passes.normalize(chain(("0", mixing, None)))
    assert jittir.passes.hoist_layout(func).body == func.body


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_native_code_is_exact_where_folding_counts_on_it(dtype):
    body = "\n".join(f"y[{k}] = T.{op}(x[0])" for k, op in enumerate(EXACT_AT_ZERO))
    native = jittir.compile(function(f"x: {dtype}[1]; y: {dtype}[{len(EXACT_AT_ZERO)}]", body))
    zero = const(parse_dtype(dtype), 0)
    folded = [fold(Unary(op, zero), [zero]) for op in EXACT_AT_ZERO]
    assert [Const(zero.dtype, value) for value in native(np.zeros(1, dtype)).tolist()] == folded


def random_layers(rng):
    """Blocked computations on an `n` by 3 array. Neighbours often agree on the tile, and on little else."""
    tile, lines, source = rng.choice([2, 4]), [], "x"
    for k in range(count := rng.randint(2, 4)):
        tile = tile if rng.random() < 0.8 else rng.choice([2, 3, 4])
        halo, pad = rng.choice([0, 0, 1]), rng.choice(["0", "0", "1", "-0.0"])
        tiles, target = f"(n + {tile - 1}) // {tile}", "y" if k == count - 1 else f"u{k}"
        cell, sign = f"p{k}[t, j + {halo}, r]", f"T.copysign(T.float32(1), p{k}"
        real = f"{source}[t * {tile} + r, j - {halo}]"
        computation = rng.choice(
            [
                f"q{k}[t, j, r] = {cell} * T.float32({rng.choice([2, -1, 1])})",
                f"q{k}[t, j, r] = {cell} + T.float32({rng.choice([0, 1, -1])})",
                f"q{k}[t, j, r] = p{k}[t, j, {tile - 1} - r] + {sign}[t, j, {tile - 1}])",
                f"for s in range({tile}):\n        q{k}[t, j, r] += {sign}[t, j, s]) * s + {cell}",
                f"q{k}[t, 2 - j, r] = p{k}[t, j + {2 * halo}, {tile - 1} - r] + {cell}",
            ]
        )
        lines += [
            f'p{k} = T.alloc_buffer(({tiles}, {3 + 2 * halo}, {tile}), "float32")',
            f'q{k} = T.alloc_buffer(({tiles}, 3, {tile}), "float32")',
            f'u{k} = T.alloc_buffer((n, 3), "float32")',
            f"for t, j, r in T.grid({tiles}, {3 + 2 * halo}, {tile}):",
            f"    is_real = t * {tile} + r < n and {halo} <= j < {3 + halo}",
            f"    p{k}[t, j, r] = T.if_then_else(is_real, {real}, T.float32({pad}))",
            f"for t, j, r in T.grid({tiles}, 3, {tile}):\n    {computation}",
            f"for i, j in T.grid(n, 3):\n    {target}[i, j] = q{k}[i // {tile}, j, i % {tile}]",
        ]
        if rng.random() < 0.4:
            # A later use of an earlier buffer, or a change to it.
            earlier = rng.choice(["p", "q"]) + str(rng.randint(0, k))
            edits = [f"{target}[0, 0] += {earlier}[(n - 1) // 4, 1, 1]", f"{earlier}[0, 1, 0] = T.float32(7)"]
            lines.append(rng.choice(edits))
        source = target
    return "\n".join(lines)


@pytest.mark.parametrize("seed", range(6 * ROUNDS))
def test_random_chains_of_layouts(seed):
    rng = random.Random(seed)
    body, rows = random_layers(rng), rng.choice([1, 5, 7, 8])
    is_static, fuse = rng.random() < 0.6, rng.random() < 0.6
    func = function(
        f"x: float32[{rows}, 3]; y: float32[{rows}, 3]"
        if is_static
        else "x: float32[n, 3]; y: float32[n, 3]",
        f"n = T.meta_var({rows})\n{body}" if is_static else body,
    )
    print(func)
    runs = [func, jittir.passes.hoist_layout(func, fuse=fuse)]
    outputs = [np.zeros((rows, 3), "float32") for _ in range(3)]
    for run, output in zip(runs, outputs, strict=False):
        jittir.interpret(run, filled(rows, 3), output)
    jittir.compile(func, fuse=fuse, llvm_opt=False)(filled(rows, 3), outputs[2])
    assert outputs[0].tobytes() == outputs[1].tobytes() == outputs[2].tobytes()
