"""Where functions come from: pasted text, modules and the decorator."""

import inspect
import math
from textwrap import indent

import numpy as np
import pytest

from jittir import tir
from jittir import tir as T
from jittir.errors import ParseError
from jittir.script import parse

TEXT = '@T.prim_func\ndef f(A: T.Buffer((4,), "int32")):\n    for i in range(4):\n        A[i] = i\n'
PASTES = {
    "BOM": "\ufeff" + TEXT,
    "CRLF": TEXT.replace("\n", "\r\n"),
    "tabs": TEXT.replace("    ", "\t"),
    "no final newline": TEXT.rstrip(),
    "indented": indent(TEXT, "  "),
    "first line lost its indentation": indent(TEXT, "    ").lstrip(),
    "fence": f"It's here:\n```python\n{TEXT}```\nRun it:\n```\n$ make\n```\n",
    "prose": f"Here's the function\n\n{indent(TEXT, '    ')}\nThat is all, isn't it\nyes.\n",
    "comments": "# 注释\n" + TEXT.replace("    for", '    """Doc."""\n# margin\n    for'),
    "imports": "import tvm\nfrom tvm.script import tir as T\n" + TEXT + "print(f)\n",
    "alias": TEXT.replace("T.", "tvm.script.tir."),
    "constants": "N = 2 * 2\nKIND = 'int32'\n" + TEXT.replace("4", "N").replace('"int32"', "KIND"),
    "decorator arguments": TEXT.replace("prim_func", "prim_func(private=True, s_tir=True)"),
    "module": "@I.ir_module\nclass Module:\n" + indent(TEXT, "    "),
}


@pytest.mark.parametrize("name", PASTES)
def test_paste(name):
    assert parse(PASTES[name]) == parse(TEXT)


def test_choosing_a_function():
    module = "@tvm.script.ir_module\nclass M:\n" + indent(TEXT + TEXT.replace("def f", "def main"), "    ")
    assert parse(module).name == "main"
    assert parse(module, name="f").name == "f"
    with pytest.raises(ParseError, match="defines f, main: none is called 'g'"):
        parse(module, name="g")


def test_decorator():
    @T.prim_func
    def old(A: T.Buffer[4, "int32"]) -> None:  # noqa: F821
        for i in T.serial(4):
            A[i] = i

    @tir.prim_func(private=True)
    def new(a: tir.handle):
        A = T.match_buffer(a, (4,), "int32")
        for i in range(4):
            A[i] = i

    assert old == new == parse(TEXT)
    assert (old.name, new.name) == ("old", "new")


SCALE = 0.5


def test_decorator_sees_constants():
    def make(shape, dtype, count):
        @T.prim_func
        def f(A: T.Buffer(shape, dtype)):
            for i in range(count):
                A[i, 0] = SCALE * math.pi

        return f

    expected = (
        f'def f(A: T.Buffer((4, 2), "float64")):\n    for i in range(3):\n        A[i, 0] = {math.pi / 2}'
    )
    assert make((4, 2), np.float64, np.int64(3)) == parse(expected)


def test_a_free_index_of_an_assumption_is_no_enclosing_constant():
    i = 2

    @T.prim_func
    def f(A: T.Buffer((4,), "int32")):
        T.assume(A[i] == 0)  # noqa: F823
        for i in range(4):
            A[i] = i

    assert f.body.statements[0].stop.value == 2 * i


def test_decorator_errors_name_the_file_and_line():
    table = {}
    first = inspect.currentframe().f_lineno
    with pytest.raises(ParseError, match="table is a dict") as caught:

        @T.prim_func
        def f(A: T.Buffer((4,), "int32")):
            A[0] = table

    assert (caught.value.file, caught.value.line, caught.value.column) == (__file__, first + 5, 20)


def test_decorator_without_source():
    with pytest.raises(ParseError, match=r"jittir\.parse"):
        exec(TEXT, {"T": T})
