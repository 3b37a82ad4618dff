"""Each era's way to write a thing means the same as the plainest way."""

from textwrap import indent

import pytest

from jittir.script import parse

SIGNATURE = (
    'A: T.Buffer((4, 8), "float32"), I: T.Buffer((8,), "int32"), U: T.Buffer((8,), "uint8"), n: T.int32'
)


def kernel(body, signature=SIGNATURE, before=""):
    return parse(f"{before}@T.prim_func\ndef f({signature}):\n{indent(body, '    ')}")


@pytest.mark.parametrize(
    ("signature", "body"),
    [
        ('X: T.Buffer[(4, 7), "float32"]', "pass"),
        ("X: T.Buffer([4, 7], offset_factor=1, align=64)", "pass"),
        ('X: T.Buffer(shape=(T.int64(4), T.int64(7)), dtype="float32")', "pass"),
        ("X: T.Buffer((4,) * 1 + 2 * () + [7] + (9,) * -1)", "pass"),
        ("x: T.handle", "X = T.match_buffer(x, ((4, 7) * 2)[2:])"),
        ("x: T.handle", "X = T.match_buffer(x, [4, 7], dtype='float32')"),
        ("x: T.handle", "o = T.int32()\nX = T.match_buffer(x, (4, 7), elem_offset=o)"),
        ("x: T.handle('float32')", "X = T.decl_buffer((4, 7), data=x)"),
        ('X: T.Buffer[28, "float32"]', "T.preflattened_buffer(X, [4, 7], dtype='float32', data=X.data)"),
    ],
)
def test_static_parameter(signature, body):
    assert kernel(body, signature) == kernel("pass", 'X: T.Buffer((4, 7), "float32")')


@pytest.mark.parametrize(
    ("before", "signature", "body"),
    [
        ("", "x: T.handle", "m = T.var('int32')\nn = T.var('int64')\nX = T.match_buffer(x, (n, m, n + 4))"),
        (
            "",
            "x: T.handle",
            "n, m = T.int32(is_size_var=True), T.int64()\nX = T.match_buffer(x, (n, m, n + 4))",
        ),
        ("", 'X: T.Buffer(("n", "m", n + 4))', "n, m = T.int32(), T.int32()"),
        ("", 'X: T.Buffer(("n", "m", "n + 4"))', "pass"),
        ('n = TypeVar("n")\nm = TypeVar("m")\n', 'X: T.Buffer((n, m, "n + T.int64(4)"))', "pass"),
    ],
)
def test_symbolic_parameter(before, signature, body):
    func = kernel(body, signature, before)
    n, m = func.sizes
    assert (n.name, m.name) == ("n", "m")
    assert func.buffers[0].shape == (n.index, m.index, n.index + 4)


def test_strides_count_elements():
    func = kernel("s = T.int32()\nX = T.match_buffer(x, (4, 7), strides=(s, 2))", "x: T.handle")
    assert func.buffers[0].strides[0] == func.sizes[0].index * 4
    assert func.buffers[0].strides[1].value == 8


def test_a_shape_may_use_a_later_scalar():
    func = kernel("pass", "X: T.Buffer((n,)), n: T.int32")
    assert func.sizes == ()
    assert func.buffers[0].shape == (func.params[1].index,)


def test_attributes():
    func = kernel(
        "T.func_attr({'tir.noalias': T.bool(True), 'l': [T.int64(1)], 'target': T.target({'kind': 'llvm'})})"
    )
    assert func.attributes.get("tir.noalias") is True
    assert func.attributes.get("l") == (1,)
    assert func.attributes.get("target").get("kind") == "llvm"


EXPRESSIONS = [
    ("T.if_then_else(n < 2, A[0, 0], T.float32(0), dtype='float32')", "A[0, 0] if n < 2 else 0.0"),
    (
        "T.Select(T.And(T.LE(1, n), T.LT(n, 5)), A[0, 0], 1)",
        "T.if_then_else(1 <= n < 5, A[0, 0], T.float32(1))",
    ),
    ("T.cast(I[0], 'float32')", "T.Cast('float32', I[0])"),
    ("I[0].astype('float32')", "T.float32(I[0])"),
    ("T.exp(n, dtype='float32')", "T.exp(T.Cast('float32', n))"),
    (
        "T.fabs(A[0, 0]) + T.min_value('float32')",
        "abs(A[0, 0]) + T.float32(-340282346638528859811704183484516925440)",
    ),
    ("T.floordiv(n, 3) + T.floormod(n, 3) + T.Sub(T.Mul(0, 27), 1)", "n // 3 + n % 3 - 1"),
    ("T.Div(I[0], 3) + T.Mod(I[0], 3)", "T.truncdiv(I[0], 3) + T.truncmod(I[0], 3)"),
    ("(n << 2) + (n >> 1) + (n & 7) + ~n + 2**3", "n * 4 + n // 2 + n % 8 - n + 7"),
    ("T.bitwise_and(T.shift_right(I[0], 1), 3)", "I[0] >> 1 & 3"),
    ("I[T.Cast('int64', n)]", "I[n]"),
    ("min(n, 1, 2) + T.ceildiv(n, 4)", "T.min(T.min(n, 1), 2) + (n + 3) // 4"),
    ("U[0] >> 1", "U[0] >> T.uint8(1)"),
    ("U[0] + 300", "T.Cast('int32', U[0]) + 300"),
    ("U[0] + n", "T.Cast('int32', U[0]) + T.Cast('int32', n)"),
    ("I[0] + T.int64(1)", "T.Cast('int64', I[0]) + 1"),
    ("I[0] * 0.5", "T.Cast('float32', I[0]) * T.float32(0.5)"),
    ("T.reinterpret(I[0], dtype='float32')", "T.reinterpret('float32', I[0])"),
    ("T.Let(x + x, where={x: A[1, 1]})", "A[1, 1] + A[1, 1]"),
    ("A.shape[1] + len(A.shape)", "10"),
    ("T.undef()", "T.undef('float32')"),
]


@pytest.mark.parametrize(("written", "plain"), EXPRESSIONS)
def test_expression(written, plain):
    assert kernel(f"A[0, 0] = {written}") == kernel(f"A[0, 0] = {plain}")


USE = "\nt[0] = t[1]"
TEMPORARY = "t = T.alloc_buffer((6,), 'float32')" + USE
LET = "x: T.int32 = I[0]\nI[1] = x"
VIEW = "t = T.decl_buffer((32,), 'float32', data=A.data)" + USE
THREAD = "for t in T.thread_binding(8, thread='threadIdx.x'):\n    I[t] = 0"
STATEMENTS = [
    ("t = T.alloc_buffer([6], dtype='float32')" + USE, TEMPORARY),
    ("t = T.sblock_alloc_buffer((6,))" + USE, TEMPORARY),
    ("t = T.decl_buffer((6,))" + USE, TEMPORARY),
    ("t = T.allocate([6], 'float32', 'global')" + USE, TEMPORARY),
    ("p = T.allocate([6], 'float32', 'global')\nt = T.Buffer((6,), data=p)" + USE, TEMPORARY),
    ("with T.allocate([6], 'float32') as t:\n    t[0] = t[1]", TEMPORARY),
    ("t = T.alloc_local((6,), annotations={'a': []})" + USE, "t = T.alloc_buffer((6,), scope='local')" + USE),
    ("t = T.allocate_const([1, 2], 'int8', [2])", "t = T.alloc_buffer((2,), 'int8', contents=b'\\1\\2')"),
    ("t = T.alloc_buffer((I[0],))", "m = T.index(I[0])\nt = T.alloc_buffer((m,))"),
    ("t = A.view(32)" + USE, VIEW),
    ("t = T.buffer_decl([32], dtype='float32', data=A.data)" + USE, VIEW),
    ("t = T.Buffer((32,), data=A.data)" + USE, VIEW),
    ("x = I[0]\nI[1] = x", LET),
    ("x: T.let[T.int32] = I[0]\nI[1] = x", LET),
    ("with T.LetStmt(I[0]) as x:\n    I[1] = x", LET),
    ("x = T.var('int32')\nwith T.let(x, I[0]):\n    I[1] = x", LET),
    ("x = 0\nx += I[0]\nI[1] = x", "x = T.alloc_buffer((), 'int32')\nx[()] = 0\nx[()] += I[0]\nI[1] = x[()]"),
    ("I[0], I[1] = I[1], I[0]", "a = I[1]\nb = I[0]\nI[0] = a\nI[1] = b"),
    ("t = T.env_thread('threadIdx.x')\nT.launch_thread(t, 8)\nI[t] = 0", THREAD),
    ("with T.launch_thread('threadIdx.x', 8) as t:\n    I[t] = 0", THREAD),
    ("I[T.ramp(n, 1, 4)] = T.broadcast(7, 4)", "I[n : n + 4] = 7"),
    ("I[0:2] = I[T.Ramp(1, 3, 2)]", "I[0:2] = T.Shuffle([I[1], I[4]], [0, 1])"),
    ("I[0:4:2] = I[0:2]", "v = I[0:2]\nI[0] = T.Shuffle([v], [0])\nI[2] = T.Shuffle([v], [1])"),
    ("A[0, 0:7] = T.Cast('float32x7', I[0:7])", "A[0, 0:7] = I[0:7]"),
    (
        "t = T.alloc_buffer((2,), 'int32x4')\nt[1] = I[0:4]",
        "t = T.alloc_buffer((2, 4), 'int32')\nt[1, :] = I[:4]",
    ),
    ("T.evaluate(T.assume(n < 4, dtype='bool'))\nT.evaluate(0)", "T.assume(n < 4)"),
    ("T.assume(j < 7 or A[i, j] == 0)", "for i, j in T.grid(4, 8):\n    T.assume(j < 7 or A[i, j] == 0)"),
    ("assert n > 0, f'n is {n}'", "assert n > 0, AssertionError('n is ', n)"),
    ("assert n > 0, ('ValueError', ['bad'])", "assert n > 0, ValueError('bad')"),
    ("T.attr({'pragma_scope': 'seq'})\nI[0] = 1", "I[0] = 1"),
    ("while I[0]:\n    T.break_loop()", "while T.Cast('bool', I[0]):\n    break"),
    (
        "with T.attr(0, 'pragma', 1):\n    T.evaluate(T.tvm_storage_sync('shared'))",
        "T.tvm_storage_sync('shared')",
    ),
]


@pytest.mark.parametrize(("written", "plain"), STATEMENTS)
def test_statement(written, plain):
    assert kernel(written) == kernel(plain)


def block(body, name="block"):
    return kernel(f"for i, k in T.grid(4, 8):\n    with T.{name}('b'):\n{indent(body, ' ' * 8)}")


BLOCKS = [
    ("a, b = T.axis.remap('SR', [i, k])", "a = T.axis.S(4, i)\nb = T.axis.reduce((0, 8), k)"),
    ("T.reads([A[i, 0:8], I[k]])\nT.writes([])", "T.reads(A[i, :], I[k : k + 1])\nT.writes()"),
    ("T.sblock_attr({'a': 1})", "T.block_attr({'a': 1})"),
    ("w = T.match_buffer(A[i, 2:6], (4,))\nw[k] = w[0]", "A[i, k + 2] = A[i, 2]"),
    ("s = T.int32()\nw = T.match_buffer(A[0:2, 0:2], (2, 2), strides=(s, 1))\nI[0] = s", "I[0] = 8"),
    ("x = i * 2\na = T.axis.spatial(8, x)", "a = T.axis.spatial(8, i * 2)\nx = i * 2"),
    ("i = T.axis.spatial(4, i)\nI[i] = 0", "a = T.axis.spatial(4, i)\nI[a] = 0"),
]


@pytest.mark.parametrize(("written", "plain"), BLOCKS)
def test_block(written, plain):
    assert block(written, "sblock") == block(plain)


def test_a_temporary_that_init_uses_surrounds_the_block():
    func = block("t = T.alloc_buffer((1,))\nwith T.init():\n    t[0] = 1\nA[i, k] = t[0]")
    allocation = func.body.body.body
    assert allocation.buffer.storage in allocation.body.init.writes


@pytest.mark.parametrize("body", ["T.where(v < 2)\nv = T.axis.S(4, i)", "v = T.axis.S(4, i)\nT.where(v < 2)"])
def test_an_axis_in_its_own_predicate_stays_that_axis(body):
    parsed = block(body).body.body.body
    assert parsed.predicate.free == {parsed.axes[0].var}
