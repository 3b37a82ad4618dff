"""TVM parses and runs `script(dialect="tvm")`, with our results."""

import numpy as np
import pytest

pytest.importorskip("tvm")

import jittir
from tests.tvm_oracle.comparison import arguments_for, assert_same, run_our_text_in_tvm


def assert_tvm_runs(func):
    expected = arguments_for(func)
    jittir.interpret(func, *expected)
    assert_same(run_our_text_in_tvm(func, arguments_for(func)), expected, func.script(dialect="tvm"))


TRACED = {
    "letterbox": lambda x: np.pad(x, ((2, 1), (0, 0), (0, 0))).transpose(2, 0, 1).astype(np.float32) / 255,
    "reflect": lambda x: np.pad(x, 2, mode="reflect")[::-1, 1::2],
    "wrap": lambda x: np.pad(x, ((1, 9), (2, 0), (0, 0)), mode="wrap"),
    "tiles": lambda x: np.pad(x, ((0, 2), (0, 2), (0, 0))).reshape(2, 4, 3, 4, 3).swapaxes(1, 2),
    "concatenate": lambda x: np.concatenate([x, np.roll(x, 3, 1) * 2], 1),
    "stencil": lambda x: np.where(x[1:] > x[:-1], x[1:] - x[:-1], np.maximum(x[1:], 3)),
    "reductions": lambda x: x.sum(0) + x.max(0) + x.mean(),
    "functions": lambda x: np.sqrt(np.abs(x.astype(np.float32))) + np.exp(x / 8),
    "floor_division": lambda x: x.astype(np.int32) // 3 + x.astype(np.int32) % 4,
}


@pytest.mark.parametrize(("dtype", "stage"), [("uint8", "normalize"), ("float32", "hoist")])
@pytest.mark.parametrize("name", TRACED)
def test_tvm_runs_traced_functions(name, dtype, stage):
    x = np.random.default_rng(0).integers(0, 99, (6, 10, 3)).astype(dtype)
    expected = TRACED[name](x)
    func = jittir.parse(jittir.jit(TRACED[name]).kernel(x).script(after=stage))
    assert_same(run_our_text_in_tvm(func, [x, np.ones(expected.shape, expected.dtype)]), [x, expected])


def kernel(body):
    lines = "".join(f"    {line}\n" for line in body.split("\n"))
    buffers = 'A: T.Buffer((16,), "float32"), B: T.Buffer((16,), "float32"), I: T.Buffer((16,), "int32")'
    return jittir.parse(f"@T.prim_func\ndef f({buffers}, k: T.int32):\n{lines}")


@pytest.mark.parametrize(
    "body",
    [
        "pass",
        "for i in range(14, -1, -2):\n    B[i] = B[i + 1] + A[i]",
        "for i in range(1, 16, 3):\n    B[i] = A[i]",
        "for i in T.vectorized(15):\n    B[i + 1] = B[i] + A[i]",
        "for i in T.vectorized(k):\n    B[i] = A[i]",
        "for i in T.parallel(4):\n    for j in T.parallel(4):\n        B[i * 4 + j] = A[j]",
        "for i in T.unroll(16):\n    if I[i] == 0 and A[I[i] * 99999999] > 2:\n        B[i] = T.undef()",
        "t = T.alloc_buffer((16,))\nt[3] = 1\nfor i in range(16):\n    B[i] = t[i]",
        "t = T.alloc_buffer((2,), 'int32', contents=[4, -5])\nI[0] = t[k % 2]",
        "n = 0\nwhile n < 9:\n    n += 2\n    if n == 4:\n        continue\n    I[n] = n",
        "for i in range(16):\n    if I[i] > 7:\n        break\n    B[i] = 0",
        "B[0] = T.sqrt(-1 - A[0])\nI[0] = B[0] != 1\nI[1] = not B[0] < 1\nI[2] = not A[0] != A[0]",
        "with T.LetStmt(A[0]) as x:\n    B[0] = x\nj = k + 1\nB[j] = A[T.min(j, 2)]",
        "v = T.decl_buffer((2, 4), data=A.data, elem_offset=4)\nB[0:4] = T.streaming(v[1, 0:4] * 2)",
        "B[0:4] = T.max(T.round(A[0:4]), A[4:8])\nI[0:4] = T.Cast('int32', A[0:4]) + (I[4:8] >> I[8:12])",
        "for i in T.vectorized(8):\n    B[i] = T.round(A[i])\n    I[i] = T.Cast('int32', A[i]) * I[i]",
        "for i in range(16):\n    B[i] = A[i] if T.ignore_loop_partition(i < k) else 0",
        "t = T.alloc_buffer((k, 2))\nfor i in range(k):\n    t[i, 1] = i\nB[0] = t[2, 1]",
        "B[0:4] = T.Shuffle([A[0:4], A[9]], [4, 2, 1, 0])",
        "assert k > 0, ValueError('k is ', k)\nT.assume(k < 9)\nI[0] = ~I[1] ^ (I[2] << 2) & T.abs(I[3])",
        "B[0] = T.fmod(A[0], 4.0) + T.nearbyint(A[1] / 2) + T.max(A[2], T.float32('-inf'))",
        "I[0] = T.Cast('int32', -T.Cast('uint8', I[1])) + T.truncdiv(k - 9, 4)",
        "T.func_attr({'tir.noalias': True})\nfor i in range(16):\n    if T.likely(i != k):\n        B[i] = i",
    ],
)
def test_tvm_runs_our_text(body):
    assert_tvm_runs(kernel(body))


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("B[T.checked(k, 16, 'B')] = 0", "bounds check"),
        ("for i in range(0, 9, k):\n    B[i] = 0", "step"),
        ("v = T.decl_buffer((2,), data=A.data, byte_strides=(5,))\nB[0] = v[1]", "whole elements"),
        ("t = T.alloc_buffer((2,), 'opaque24')", "opaque24"),
        ("I[0] = I[1] ** I[2]", "power"),
    ],
)
def test_what_tvm_cannot_express(body, reason):
    with pytest.raises(jittir.CompileError, match=reason):
        kernel(body).script(dialect="tvm")
