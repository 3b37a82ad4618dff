"""Where TVM and jittir 0.1.0 read a text differently, it means what its author meant, or is refused."""

import random

import numpy as np
import pytest

import jittir
from jittir import ParseError, parse
from jittir import tir as T
from tests.support.kernels import assert_matches_interpreter, function

HALVES = np.float32([0.5, 1.5, 2.5, -2.5])
TO_EVEN, AWAY = [0, 2, 2, -2], [1, 2, 3, -3]


def text_of(line, source="uint8", target="int32", head="@T.prim_func", n=4):
    buffers = f'A: T.Buffer(({n},), "{source}"), B: T.Buffer(({n},), "{target}")'
    body = "".join(f"        {part}\n" for part in line.split("; "))
    return f"{head}\ndef f({buffers}):\n    for i in range({n}):\n{body}"


def run(func, data):
    return jittir.interpret(func, data).tolist()


@pytest.mark.parametrize(
    ("head", "rounded"),
    [
        ("@T.prim_func(s_tir=True)", TO_EVEN),
        ("# from tvm.script import tirx as T\n\n@T.prim_func", TO_EVEN),
        ("from tvm.script import ir as I, tirx as T\n@T.prim_func", TO_EVEN),
        ("@tirx.prim_func", TO_EVEN),
        ("# from tvm.script import tir as T\n@T.prim_func", AWAY),
        ("import tvm\n@T.prim_func", AWAY),
        ("@T.prim_func(private=True)", AWAY),
        ("@I.ir_module\nclass Module: pass\n@T.prim_func", AWAY),
    ],
)
def test_a_text_that_shows_whose_it_is(head, rounded):
    assert run(parse(text_of("B[i] = T.round(A[i])", "float32", head=head)), HALVES) == rounded
    doubled = text_of("B[i] = A[i] * 2", head=head, n=1)
    assert run(parse(doubled), np.uint8([255])) == [510]
    assert run(parse(doubled, format=1), np.uint8([255])) == [254]


def test_a_block_can_be_the_mark():
    text = text_of("with T.sblock('b'): B[i] = T.round(A[i])", "float32")
    assert run(parse(text), HALVES) == TO_EVEN
    assert run(parse(text, format=1), HALVES) == AWAY


@pytest.mark.parametrize(
    "head",
    ["@T.prim_func", "# not tirx\n@T.prim_func", "import tvm\nfrom jittir import tir as T\n@T.prim_func"],
)
def test_names_strings_and_remarks_are_no_marks(head):
    body = "with T.block('sblock'):;     s_tir = A[i];     B[i] = {}"
    assert run(parse(text_of(body.format("T.round(s_tir)"), "float32", head=head)), HALVES) == AWAY
    with pytest.raises(ParseError, match="two meanings"):
        parse(text_of(body.format("s_tir * 2"), head=head))


def test_an_attribute_that_either_may_have_printed_settles_nothing():
    text = text_of("B[i] = T.round(A[i])", "float32")
    text = text.replace("    for", '    T.func_attr({"tirx.noalias": True})\n    for')
    with pytest.raises(ParseError, match=r"T\.nearbyint .* T\.round_away"):
        parse(text)
    assert run(parse(parse(text, format=1).script()), HALVES) == AWAY


def test_a_decorated_function():
    def doubled(decorator):
        @decorator
        def f(A: T.Buffer((1,), "uint8"), B: T.Buffer((1,), "int32")):
            B[0] = A[0] * 2

    with pytest.raises(ParseError, match="two meanings"):
        doubled(T.prim_func)

    @T.prim_func(s_tir=True)
    def marked(A: T.Buffer((1,), "uint8"), B: T.Buffer((1,), "int32")):
        B[0] = A[0] * 2

    assert run(marked, np.uint8([255])) == [510]


@pytest.mark.parametrize(
    ("line", "source", "target"),
    [
        ("B[i] = A[i] * 3 + 1", "uint8", "uint8"),
        ("x = A[i] + 1; B[i] += x * 2", "int16", "int8"),
        ("B[i] = 255 - A[i]", "uint8", "float32"),
        ("B[i] = A[i] // 2 + (A[i] & 15) * 2 + A[i] % 3", "uint8", "int32"),
        ("B[i] = T.max(T.min(A[i], 100), -100)", "int8", "int64"),
        ("B[i] = (A[i] if i < 2 else 0) / 255.0", "uint8", "float32"),
        ("B[i] = (A[i] << 4) | 1 if A[i] > 3 else 0", "uint8", "int32"),
        ("B[i] = A[T.min(A[i], 3)]", "uint8", "int32"),
        ("B[0:4] = A[0:4] + 1", "uint8", "uint8"),
        ("k = 3; B[i] = A[i] * k", "uint8", "uint8"),
        ("B[i] = A[i] * 0.5", "float16", "float16"),
        ("B[i] = T.max(A[i], 0.1)", "float16", "float16"),
        ("B[i] = A[i] if i < 2 else 0.0", "float16", "float32"),
        ("k = 0.1; B[i] = A[i] * k + 0.2", "float64", "float64"),
    ],
)
def test_an_unmarked_text_with_one_meaning_is_read_as_before(line, source, target):
    text = text_of(line, source, target)
    assert parse(text) == parse(text, format=1)


@pytest.mark.parametrize(
    ("line", "source", "target", "spellings"),
    [
        ("B[i] = ((A[i] >> 1) + 200) // 3", "uint8", "uint8", r"T\.int32\(200\).*T\.uint8\(200\)"),
        ("B[i] = A[i] // -1", "int8", "int32", r"T\.int32\(-1\).*T\.int8\(-1\)"),
        ("B[i] = A[i] - 1 < 5", "uint16", "bool", r"T\.int32\(1\).*T\.uint16\(1\)"),
        ("B[i] = T.min(A[i], 200) + A[i]", "uint8", "int32", r"T\.int32\(200\)"),
        ("B[i] = A[A[i] + 1]", "uint8", "uint8", r"T\.int32\(1\)"),
        ("B[i] = A[i] + 3000000000", "uint32", "int64", r"T\.int64\(3000000000\).*T\.uint32"),
        ("k = 4; B[i] = A[i] << k", "uint8", "int32", r"T\.int32\(4\).*T\.meta_var\(4\)"),
        ("B[i] = A[i] * 0.1", "float16", "float16", r"T\.float32\(0\.1\).*T\.float16\(0\.1\)"),
        ("B[i] = A[i] * 3.0 - A[i]", "float16", "float16", r"T\.float32\(3\.0\)"),
    ],
)
def test_one_with_two_meanings_is_refused_with_both_spellings(line, source, target, spellings):
    text = text_of(line, source, target)
    with pytest.raises(ParseError, match=spellings + ".*format=1") as caught:
        parse(text)
    assert caught.value.line == 4
    migrated = parse(text, format=1)
    for head in "@T.prim_func", "@T.prim_func(s_tir=True)":
        assert parse(migrated.script().replace("@T.prim_func", head)) == migrated


def random_expression(rng, depth):
    if not depth:
        return "A[i]"
    sides = [random_expression(rng, depth - 1), rng.choice(["1", "2", "7", "100", "-1", "A[i]"])]
    forms = [
        "({} + {})",
        "({} - {})",
        "({} * {})",
        "({} & {})",
        "({} ^ {})",
        "T.min({}, {})",
        "T.max({}, {})",
    ]
    forms += [
        "({} // 3)",
        "({} % 5)",
        "({} >> 1)",
        "({} << 1)",
        "(~{})",
        "T.abs({})",
        "({} if i % 2 else {})",
    ]
    form = rng.choice(forms)
    return form.format(*(rng.sample(sides, 2) if form.count("{}") == 2 else sides))


def test_what_is_accepted_has_one_meaning():
    rng, data, accepted = random.Random(0), np.array([0, 1, 2, 55, 100, 127, 128, 129, 200, 254, 255]), 0
    for _ in range(250):
        source, target = rng.choice(["uint8", "int8"]), rng.choice(["uint8", "int16", "float32"])
        text = text_of(f"B[i] = {random_expression(rng, 3)}", source, target, n=len(data))
        try:
            func = parse(text)
        except ParseError:
            continue
        accepted += 1
        assert run(func, data.astype(source)) == run(parse(f"import tvm\n{text}"), data.astype(source)), text
    assert 100 < accepted < 230


def test_an_unknown_format_is_refused():
    with pytest.raises(ValueError, match="format must be"):
        parse(text_of("pass"), format=7)


@pytest.mark.parametrize(
    ("written", "plain"),
    [
        ("B.vstore([4], A.vload([2], 'int32x4') + 1)", "B[4:8] = A[2:6] + 1"),
        ("B[0:4] = T.ignore_loop_partition(A[0:4] < 2)", "B[0:4] = A[0:4] < 2"),
        ("B.vstore(1, A.vload(2))", "B[1] = A[2]"),
        ("B[0] = T.ignore_loop_partition(A[0] < 2)", "B[0] = A[0] < 2"),
        (
            "for i in T.serial(2, annotations={'keep': [A, B.data]}):\n    B[i] = 1",
            "for i in T.serial(2, annotations={'keep': ['A', 'B']}):\n    B[i] = 1",
        ),
    ],
)
def test_spellings_of_tvm(written, plain):
    buffers = "A: int32[8]; B: int32[8]"
    assert function(buffers, written) == function(buffers, plain)


def flat_view(strides, size, subscript):
    return parse(f"""
@T.prim_func
def f(a: T.handle, B: T.Buffer((3, 2), "int32")):
    s, t = T.int32(), T.int32()
    A = T.match_buffer(a, (3, 2), "int32", strides=({strides}))
    flat = T.Buffer(({size},), "int32", data=A.data)
    for i, j in T.grid(3, 2):
        B[i, j] = flat[{subscript}]
        flat[{subscript}] = -1
""")


@pytest.mark.parametrize(
    ("strides", "subscript"),
    [
        ("s, t", "i * s + j * t"),
        ("s, 2", "i * s + j * 2"),
        ("s, t", "i * 10 + j * 2"),
        ("10, 2", "i * 10 + j * 2"),
    ],
)
def test_a_flat_view_of_a_strided_parameter(strides, subscript):
    whole, expected = np.arange(30, dtype="int32").reshape(3, 10), np.arange(30).reshape(3, 10)
    result = np.zeros((3, 2), "int32")
    jittir.compile(flat_view(strides, 30, subscript))(whole[:, :4:2], result)
    assert result.tolist() == expected[:, :4:2].tolist()
    expected[:, :4:2] = -1
    assert whole.tolist() == expected.tolist()


@pytest.mark.parametrize("subscript", ["i * s + 1", "i * s + 4"])
def test_a_flat_view_cannot_reach_between_the_elements(subscript):
    whole = np.zeros((3, 10), "int32")
    with pytest.raises(IndexError):
        jittir.compile(flat_view("s, 2", "3 * s", subscript))(whole[:, :4:2], np.zeros((3, 2), "int32"))
    assert not whole.any()


def test_conditions_on_either_side_of_zero_leave_every_piece():
    body = (
        "for k in range(b):\n    S[0] = S[0] * 3 + 1 if k < a else S[0] * 5\n    S[0] *= 7 if k > -a else 11"
    )
    func = function("S: int64[1]; a: int64; b: int64", body)
    kernel = jittir.compile(func)
    assert "if" not in kernel.script()
    for a in -9, -2, 0, 1, 3, 9:
        assert_matches_interpreter(kernel, func, np.ones(1, "int64"), a, 6)
