"""What the printer's text looks like, and what equality of functions means."""

import pickle
from dataclasses import replace
from textwrap import dedent, indent

import pytest

from jittir.script import parse

HEAD = '@T.prim_func\ndef f(A: T.Buffer((99,), "float32"), I: T.Buffer((99,), "int32"), n: T.int32):\n'


def kernel(body):
    return parse(HEAD + indent(body, "    "))


def printed(body, **options):
    return dedent(kernel(body).script(**options).removeprefix(HEAD)).strip()


def nest(*headers):
    return "".join(f"{'    ' * depth}{line}\n" for depth, line in enumerate([*headers, "pass"])).strip()


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("T.serial(8)", "range(8)"),
        ("T.grid(8)", "range(8)"),
        ("T.serial(0, 8, step=1)", "range(8)"),
        ("T.serial(2, n)", "range(2, n)"),
        ("T.serial(8, step=2)", "range(0, 8, 2)"),
        ("T.serial(8, annotations={'a': 1})", 'T.serial(8, annotations={"a": 1})'),
        ("T.serial(8, step=2, annotations={'a': 1})", 'T.serial(0, 8, annotations={"a": 1}, step=2)'),
        ("T.parallel(0, 8)", "T.parallel(8)"),
        ("T.unroll(1, 8)", "T.unroll(1, 8)"),
        ("T.vectorized(0, 8, step=n)", "T.vectorized(0, 8, step=n)"),
        ("T.thread_binding(8, 'blockIdx.x')", 'T.thread_binding(8, thread="blockIdx.x")'),
        ("T.thread_binding(1, 8, 'blockIdx.x')", 'T.thread_binding(1, 8, thread="blockIdx.x")'),
    ],
)
def test_one_loop(written, expected):
    assert printed(nest(f"for i in {written}:")) == nest(f"for i in {expected}:")


@pytest.mark.parametrize(
    "inner",
    ["range(i)", "range(1, 4)", "range(0, 4, 2)", "T.parallel(4)", 'T.serial(4, annotations={"a": 1})'],
)
def test_what_ends_a_grid(inner):
    text = nest("for i in range(2):", "for j in range(n):", f"for k in {inner}:")
    assert printed(text) == nest("for i, j in T.grid(2, n):", f"for k in {inner}:")


def test_an_imperfect_nest_is_no_grid():
    text = "for i in range(2):\n    I[i] = 0\n    for j in range(3):\n        pass"
    assert printed(text) == text


@pytest.mark.parametrize("option", ["sugar", "syntax_sugar"])
def test_sugar_off(option):
    text = nest("for i, j in T.grid(2, 3):", 'with T.block("b"):').replace(
        "pass", 'a, b = T.axis.remap("SR", [i, j])'
    )
    assert printed(text) == text
    plain = printed(text, **{option: False})
    assert "for j in range(3):" in plain
    assert "b = T.axis.reduce(3, j)" in plain


@pytest.mark.parametrize(
    "condition",
    [
        "i < 25",
        "2 <= i",
        "i == 3",
        "i != n",
        "i < n",
        "i <= n",
        "i % 7 == 0",
        "i // 4 % 3 < 2",
        "i % n < 2",
        "i * 7 + j < n - 1",
        "i * n + j < 5",
        "T.min(i, n - 1) < 4",
        "1 <= i and (j < 2 or i == 3)",
        "not (A[24 - i] < A[-(i // 2) - j])",
        "I[I[i]] + 1 < 0",
        "A[i] - (A[j] - T.float32(0.1)) == T.float32(-0.0)",
    ],
)
def test_expressions_read_as_written(condition):
    text = nest("for i, j in T.grid(9, 9):", f"if {condition}:")
    assert printed(text) == text


def test_terms_follow_the_order_of_binding():
    assert printed("for i, j in T.grid(9, 9):\n    I[3 + j + 7 * i] = 0").endswith("I[i * 7 + j + 3] = 0")


def test_a_view_is_declared_once_as_far_out_as_it_can_be():
    text = dedent("""\
        rows = T.decl_buffer((9, 11), "float32", data=A.data)
        for i in range(9):
            row = T.decl_buffer((11,), "float32", data=A.data, elem_offset=i * 11)
            rows[i, 0] = row[1]
            for j in range(11):
                rows[i, j] = row[0]
        t = T.alloc_buffer((4,), "int32")
        square = T.decl_buffer((2, 2), "int32", data=t.data)
        for i in range(2):
            rows[i, 0] = T.Cast("float32", square[i, i])""")
    assert printed(text) == text


def test_neighbouring_stores_name_what_they_share():
    shuffle = "T.Shuffle([I[0:4], I[n:n + 4]], [0, 4, 1, 5])"
    stores = [f'A[{k}:{k + 4}] = T.Cast("float32x4", {shuffle})' for k in (0, 4)]
    lines = printed("\n".join(stores)).split("\n")
    assert lines == [f'e = T.meta_var(T.Cast("float32x4", {shuffle}))', "A[0:4] = e", "A[4:8] = e"]
    changing = f"I[0:4] = {shuffle}\nI[4:8] = {shuffle}"
    assert printed(changing) == changing


def test_str_is_the_script():
    func = kernel("I[0] = 1")
    assert str(func) == repr(func) == func.script() == HEAD + "    I[0] = 1\n"


def test_unknown_dialect():
    with pytest.raises(ValueError, match="dialect"):
        kernel("pass").script(dialect="mlir")


def test_equality_ignores_names_and_notes():
    func = kernel("for i in range(4):\n    with T.block('a'):\n        I[i] = 1")
    renamed = parse(
        func.script().replace("I", "J").replace("[i]", "[k]").replace("for i", "for k").replace('"a"', '"b"')
    )
    assert func == renamed == replace(func, name="g", notes=("note",)) == pickle.loads(pickle.dumps(func))
    assert len({func, renamed}) == 1


@pytest.mark.parametrize(
    ("old", "new"),
    [("[i]", "[j]"), ("(0)", "(-0.0)"), ("n: T.int32", "n: T.int64"), ("4, 4", "4, n"), ("99", "98")],
)
def test_equality_sees(old, new):
    func = kernel("for i, j in T.grid(4, 4):\n    A[i] = 0")
    assert func != parse(func.script().replace(old, new))
