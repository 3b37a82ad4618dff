"""Real TVM on both sides: we read what it prints, and it runs what we print."""

import numpy as np
import pytest

from jittir.errors import CompileError
from jittir.interpreter import interpret
from jittir.ir.buffer import Buffer
from jittir.script import parse

tvm = pytest.importorskip("tvm")
te, topi = pytest.importorskip("tvm.te"), pytest.importorskip("tvm.topi")

OPERATORS = {
    "pad": lambda x: topi.nn.pad(x, [0, 0, 1, 2], [0, 0, 3, 1]),
    "mirror_pad": lambda x: topi.nn.mirror_pad(x, [0, 0, 1, 2], [0, 0, 2, 1], "REFLECT"),
    "layout_transform": lambda x: topi.layout_transform(x, "NCHW", "NCHW2c"),
    "conv2d": lambda x: topi.nn.conv2d_nchw(x, x, 1, 1, 1),
    "pool": lambda x: topi.nn.pool2d(x, (2, 2), (1, 1), (1, 1), (1, 1, 1, 1), "avg"),
    "space_to_depth": lambda x: topi.nn.space_to_depth(x, 2),
    "softmax": topi.nn.softmax,
    "resize": lambda x: topi.image.resize2d(x, (0.0,) * 4, (7, 9)),
    "argmax": lambda x: topi.argmax(x, 2),
    "cumsum": lambda x: topi.cumsum(x, 1),
    "round": lambda x: topi.round(x / 2),
}
LOWERING = (
    "LowerInitBlock PlanAndUpdateBufferAllocationLocation ConvertBlocksToOpaque CompactBufferAllocation"
    " LowerOpaqueBlock FlattenBuffer VectorizeLoop StorageRewrite"
)


def arguments_for(func, size=5):
    rng = np.random.default_rng(0)
    return [
        rng.integers(0, 9, [size if n.value is None else n.value for n in p.shape]).astype(str(p.dtype))
        if isinstance(p, Buffer)
        else 3
        for p in func.params
    ]


def run_ours(func):
    args = arguments_for(func)
    interpret(func, *args)
    return args


def run_theirs(their_func, args):
    tensors = [tvm.runtime.tensor(a) if isinstance(a, np.ndarray) else a for a in args]
    tvm.compile(their_func, target="llvm")(*tensors)
    return [t if isinstance(t, int) else t.numpy() for t in tensors]


def assert_same(ours, theirs):
    for a, b in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-5)


def assert_tvm_runs(func):
    theirs = tvm.script.from_source(func.script(dialect="tvm"))
    assert_same(run_ours(func), run_theirs(theirs, arguments_for(func)))


@pytest.mark.parametrize("name", OPERATORS)
def test_operator(name):
    x = te.placeholder((1, 2, 4, 6), name="X")
    theirs = te.create_prim_func([x, OPERATORS[name](x)])
    func = parse(theirs.script())
    assert parse(func.script()) == func
    assert_same(run_ours(func), run_theirs(theirs, arguments_for(func)))
    assert_tvm_runs(func)


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_symbolic_pad(dtype):
    x = te.placeholder((te.var("n", dtype), te.var("m", dtype)), name="X")
    func = parse(te.create_prim_func([x, topi.nn.pad(x, [1, 2], [3, 4])]).script())
    assert [size.name for size in func.sizes] == ["n", "m"]
    source, padded = np.ones((2, 3), "float32"), np.empty((6, 9), "float32")
    interpret(func, source, padded)
    assert_same([padded], [np.pad(source, ((1, 3), (2, 4)))])
    theirs = tvm.script.from_source(func.script(dialect="tvm"))
    assert_same([source, padded], run_theirs(theirs, [source, np.empty_like(padded)]))


def test_every_depth_of_lowering():
    x = te.placeholder((5, 9), name="X")
    schedule = tvm.s_tir.Schedule(te.create_prim_func([x, topi.sum(topi.nn.pad(x, [1, 2], [3, 5]), 0)]))
    rows, columns = schedule.get_loops(schedule.get_sblock("PadInput"))
    schedule.split(columns, [None, 5])
    schedule.parallel(rows)
    total = schedule.get_sblock("PadInput_red")
    schedule.cache_write(total, 0, "local")
    schedule.vectorize(schedule.get_loops(total)[0])
    schedule.decompose_reduction(total, schedule.get_loops(total)[0])
    module = schedule.mod
    expected = run_ours(parse(module.script()))
    assert_same([expected[1]], [np.pad(expected[0], ((1, 3), (2, 5))).sum(0)])
    for name in LOWERING.split():
        module = (getattr(tvm.s_tir.transform, name, None) or getattr(tvm.tirx.transform, name))()(module)
        func = parse(module.script())
        assert parse(func.script()) == func
        assert_same(run_ours(func), expected)
    assert "T.Ramp" in module.script()
    assert_tvm_runs(func)


def kernel(body):
    lines = "".join(f"    {line}\n" for line in body.split("\n"))
    buffers = 'A: T.Buffer((16,), "float32"), B: T.Buffer((16,), "float32"), I: T.Buffer((16,), "int32")'
    return parse(f"@T.prim_func\ndef f({buffers}, k: T.int32):\n{lines}")


@pytest.mark.parametrize(
    "body",
    [
        "pass",
        "for i in range(14, -1, -2):\n    B[i] = B[i + 1] + A[i]",
        "for i in range(1, 16, 3):\n    B[i] = A[i]",
        "for i in T.vectorized(15):\n    B[i + 1] = B[i] + A[i]",
        "for i in T.vectorized(k):\n    B[i] = A[i]",
        "for i in T.parallel(4):\n    for j in T.parallel(4):\n        B[i * 4 + j] = A[j]",
        "for i in T.unroll(16):\n    if I[i] < 1 and A[I[i] * 99999999] > 2:\n        B[i] = T.undef()",
        "t = T.alloc_buffer((16,))\nt[3] = 1\nfor i in range(16):\n    B[i] = t[i]",
        "t = T.alloc_buffer((2,), 'int32', contents=[4, -5])\nI[0] = t[k % 2]",
        "n = 0\nwhile n < 9:\n    n += 2\n    if n == 4:\n        continue\n    I[n] = n",
        "for i in range(16):\n    if I[i] > 7:\n        break\n    B[i] = 0",
        "B[0] = T.sqrt(-1 - A[0])\nI[0] = B[0] != 1\nI[1] = not B[0] < 1\nI[2] = not A[0] != A[0]",
        "with T.LetStmt(A[0]) as x:\n    B[0] = x\nj = k + 1\nB[j] = A[T.min(j, 2)]",
        "v = T.decl_buffer((2, 4), data=A.data, elem_offset=4)\nB[0:4] = T.streaming(v[1, 0:4] * 2)",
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
    with pytest.raises(CompileError, match=reason):
        kernel(body).script(dialect="tvm")
