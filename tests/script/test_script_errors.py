"""Any text gives a function or a ParseError that points at the cause."""

from textwrap import indent

import pytest

from jittir.errors import ParseError
from jittir.script import parse

HEAD = '@T.prim_func\ndef f(A: T.Buffer((4, 8), "float32"), I: T.Buffer((8,), "int32"), n: T.int32):\n'

# Each text marks with $ where the error must point.
BODIES = [
    ("A[0, 0] = $y[1]", "'y' is not defined"),
    ("größe = 1; I[0] = größe + $x", "'x' is not defined"),
    ("T.assume(j < 7 or $y[i, j] == 0)", "'y' is not defined"),
    ("T.assume($j < 7)", "'j' is not defined"),
    ("for i in range(4):\n    pass\nI[$i] = 0", "'i' is not defined"),
    ("I[0] = $A[1]", "A has rank 2"),
    ("I[0] = $I[A[0, 0]]", "must be an integer"),
    ("I[0] = $I[0:n]", "constant length"),
    ("$I[0:2] = I[0:4]", "cannot convert int32x4"),
    ("I[0] = $n / 2", "ambiguous"),
    ("I[0] = $T.uint8(300)", "does not fit"),
    ("I[0] = $T.exp(1, 2)", "takes 1"),
    ("I[0] = $T.load('int32', I, 0)", "2021"),
    ("$T.call_packed('sort', undefined)", "T.call_packed .* runtime"),
    ("I[0] = $T.ptx_mma()", "T.ptx_mma is not supported"),
    ("I[0] = $open('x')", "read, not run"),
    ("I[0] = $[x for x in I]", "ListComp"),
    ("$break", "outside a loop"),
    ("$return 1", "cannot return"),
    ("$import os", "Import"),
    ("$n = 1", "cannot assign to 'n'"),
    ("x = 0\n$x += A[0, 0]", "cannot hold a float"),
    ("t = T.alloc_buffer((1,), 'int8', contents=[1])\n$t[0] = 2", "constant data"),
    ("t = T.alloc_buffer((2,), 'int8', contents=$[1])", "fill"),
    ("t = T.alloc_buffer((2,), $'bfloat16')", "unsupported dtype"),
    ("$t = T.alloc_buffer((2,), colour=1)", "'colour'"),
    ("m = $T.int32()\nI[m] = 0", "'m' has no value"),
    ("for i in $I:\n    pass", "must be over"),
    ("$for i, j in T.grid(4):\n    pass", "one extent for each"),
    ("$T.where(n < 1)", "inside a T.block"),
    ("with T.block():\n    $v = T.axis.remap('S', [n])", "loop variables only"),
    ("$w = T.match_buffer(A[0, 0:4], (5,))", "does not match"),
    ("I[0] = $(1", "never closed"),
    ("I[0] = $2**10**10", "at most"),
    ("I[0] = $T.Ramp(0, 1, 10**9)", "lanes"),
    ("t = T.alloc_buffer($(" + "1, " * 65 + "))", "at most 64 axes"),
]
TEXTS = [(HEAD + indent(body, "    "), message) for body, message in BODIES] + [
    ("$", "no @T.prim_func"),
    ("def f($a: T.handle):\n    pass", "needs a T.match_buffer"),
    ("def f($a):\n    pass", "needs a type"),
    ("def f(a: T.int32, $a: T.int32):\n    pass", "declared twice"),
    ("$def f():\n    pass\ndef g():\n    pass", "defines f, g"),
    ("def f():\n$\0", "NUL"),
    ("Some words.\n\n    def f():\n        x = $y\n", "'y' is not defined"),
    ("```python\ndef f():\n    x = $y\n```", "'y' is not defined"),
    ("N = 1\nN += 1\ndef f():\n    x = $N", "'N' is not defined"),
]


@pytest.mark.parametrize(("marked", "message"), TEXTS, ids=[message for _, message in TEXTS])
def test_error_and_its_place(marked, message):
    before = marked[: marked.index("$")].split("\n")
    with pytest.raises(ParseError, match=message) as caught:
        parse(marked.replace("$", ""), file="k.py")
    assert (caught.value.file, caught.value.line, caught.value.column) == (
        "k.py",
        len(before),
        len(before[-1]) + 1,
    )


HUGE = {
    "sum": "I[0] = " + "I[0] + " * 200_000 + "1",
    "deep sum": "I[0] = " + "I[0] + " * 2500 + "1",
    "brackets": "I[0] = " + "(" * 5000 + "1" + ")" * 5000,
    "signs": "I[0] = " + "-" * 9000 + "I[0]",
    "nots": "I[0] = " + "not " * 50_000 + "n",
    "lets": "".join(f"x{k} = I[0]\n" for k in range(2500)),
    "indentation": "".join(" " * k + "if n:\n" for k in range(200)),
    "digits": "I[0] = " + "9" * 5000,
    "squared constant": "x = T.meta_var(3)\n" + "x = T.meta_var(x * x)\n" * 60,
    "squared index": "x = T.meta_var(n + 1)\n" + "x = T.meta_var(x * x)\n" * 60,
    "doubled tuple": "x = T.meta_var((1,))\n" + "x = T.meta_var((x, x))\n" * 60 + "T.func_attr({'a': x})",
    "surrogate": "x = '\ud800'",
}


@pytest.mark.parametrize("name", HUGE)
def test_huge_input_is_refused(name):
    with pytest.raises(ParseError):
        parse(HEAD + indent(HUGE[name], "    "))


def test_nothing_runs(tmp_path):
    trace = tmp_path / "ran"
    call = f"open({str(trace)!r}, 'w')"
    assert parse(f"x = {call}\n{call}\n@T.prim_func({call})\ndef f() -> {call}:\n    pass").name == "f"
    assert not trace.exists()
