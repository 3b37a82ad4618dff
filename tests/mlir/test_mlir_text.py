"""Any text gives a function, or a ParseError that points into it."""

import os
import random
import re

import pytest

import jittir
from jittir.cli import main
from jittir.mlir import read
from jittir.mlir.syntax import MAX_OPS
from tests.support.jitted import assert_same, ramp
from tests.support.mlir_cases import CASES

ROUNDS = int(os.environ.get("JITTIR_FUZZ_ROUNDS", "1"))
WINDOW = CASES["strided_slice"].text
T = "tensor<4xf32>"


def meaning(text, index=None):
    """The function, less the places that its messages name."""
    return jittir.parse(re.sub(r"[\w.]+ on line \d+", "", read(text, index=index).script()))


def around(body):
    return f"func.func @f(%a: {T}, %n: index) -> {T} {{\n{body}\nreturn %a : {T}\n}}"


@pytest.mark.parametrize(
    ("line", "column", "message"),
    [
        (f"%0 = arith.addf %a, %a : {T}", 6, "the op arith.addf is not supported"),
        ("%0:2 = scf.for %i = %n to %n step %n {", 8, "the op scf.for is not supported"),
        ("%0:2, %1, %2:3 = scf.while (%i = %n) {", 18, "the op scf.while is not supported"),
        (f"%0, %1:2 = tensor.cast %a : {T} to {T}", 12, "tensor.cast does not have 3 results"),
        (f"%0 = arith.addi %a, %a : {T}", 6, "only indices and signless integers"),
        ("%0 = arith.shli %n, %n : index", 6, "must be a constant"),
        ("%0 = arith.andi %n, %n : index", 6, "only i1"),
        ("%0 = arith.cmpi olt, %n, %n : index", 17, "no comparison of integers"),
        ("%0 = affine.apply #absent(%n)", 19, "expected 'affine_map'"),
        ("%0 = affine.apply affine_map<(i) -> (j)>(%n)", 38, "a variable of the map"),
        ("%0 = affine.apply affine_map<(i, j) -> (j)>(%n)", 6, "takes 2 operands, got 1"),
        ("%0 = affine.apply affine_map<(i) -> (i mod 0)>(%n)", 6, "a divisor must be at least 1"),
        (f"%0 = affine.apply affine_map<(i) -> {'(' * 999}", 103, "too deeply nested"),
        (f"%0 = tensor.concat dim(1) %a : ({T}) -> {T}", 6, "axes below the rank"),
        (f"%0 = tensor.splat %n : {T}", 6, "element types differ"),
        ('"my.op"(%a) : () -> ()', 1, "the op my.op is not supported"),
        (f'%0 = "tensor.cast"(%a) : ({T}) -> {T}', 6, "generic form"),
        (f"%0 = arith.constant dense<1.0> : {T}", 6, "arith.constant is supported for one real number"),
        ("%0 = arith.constant 300 : i8", 21, "'300' is no constant of type i8"),
        (f"%0 = tensor.cast %b : {T} to {T}", 18, "%b is no argument"),
        (f"%a = tensor.cast %a : {T} to {T}", 1, "%a is defined twice"),
        (f"%0 = tensor.cast %a : tensor<?xf32> to {T}", 18, f"%a has type {T}, not tensor<?xf32>"),
        (f"%0 = tensor.cast %a : {T} to tensor<5xf32>", 6, "expected size 5 on axis 0 of the result, got 4"),
        (f"%0 = tensor.cast %a : {T} to tensor<4xi32>", 6, "element types differ"),
        (f"%0 = memref.cast %a : {T} to {T}", 6, "the source cannot have type"),
        (f"%0 = tensor.cast %a : {T} to tensor<*xf32>", 40, "unranked"),
        (f"%0 = tensor.extract_slice %a[3] [2] [1] : {T} to tensor<2xf32>", 6, "out of range"),
        (f"%0 = tensor.extract_slice %a[0, 0] [2] [1] : {T} to tensor<2xf32>", 6, "expected 1 offsets"),
        (f"%0 = tensor.expand_shape %a [[1, 0]] : {T} into tensor<2x2xf32>", 6, "axes in order"),
        (f"%0 = tensor.expand_shape %a [[0, 1]] : {T} into tensor<?x?xf32>", 6, "give an output_shape"),
        (f"%0 = tensor.dim %a, %n : {T}", 6, "the axis must be a constant"),
        ("%0 = tensor.empty() : tensor<4xi3>", 32, "a type that numpy can hold"),
        ("%0 = tensor.empty() : tensor<4294967296x4294967296xi8>", 23, "overflows"),
        (f"%0 = tensor.empty() : tensor<{'1x' * 65}i8>", 23, "at most 64 axes"),
    ],
)
def test_errors_point_at_the_cause(line, column, message):
    with pytest.raises(jittir.ParseError, match=re.escape(message)) as caught:
        read(around(line), "f.mlir")
    error = caught.value
    assert (error.file, error.line, error.column, error.source_line) == ("f.mlir", 2, column, line)


def test_only_the_chosen_function_has_to_be_readable():
    other = around(f"%0 = math.exp %a : {T}")
    assert meaning(f"{other}\n{WINDOW}\n// func.func @hidden() {{ return }}") == meaning(WINDOW)
    assert meaning(f"module {{ {WINDOW} {other} }}", index=0) == meaning(WINDOW)
    with pytest.raises(jittir.ParseError, match=r"math\.exp"):
        jittir.from_mlir(WINDOW + other)
    with pytest.raises(jittir.ParseError, match="no function at index 2: the text has 2"):
        jittir.from_mlir(WINDOW + other, index=2)
    with pytest.raises(jittir.ParseError, match="no function with a body"):
        jittir.from_mlir("func.func private @f(index)")


def test_each_stage_has_its_own_aliases():
    stage = "!t = {}\nfunc.func @f(%a: !t) -> !t {{ return %a : !t }}\n"
    text = stage.format("type tensor<2xi8>") + stage.format("tensor<3xi8>")
    assert [read(text, index=k).buffers[0].shape[0].value for k in (0, 1)] == [2, 3]


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("  ", "\t"),
        lambda text: text.replace("  ", "\xa0 "),
        lambda text: " ".join(text.split()),
        lambda text: f"Here's my func:\n```mlir{text}\n```\nWhy?",
        lambda text: text.replace("\n", " // 切片 {\n").replace("@window", '@"окно; \\"x"'),
        lambda text: text.replace("%at", "%class").replace("%n", "%out").replace("%step", "%7"),
    ],
)
def test_files_as_people_save_them(saved):
    assert meaning(saved(WINDOW)) == meaning(WINDOW)
    assert_same(jittir.from_mlir(saved(WINDOW))(ramp(3, 5), 0, 2, 1), ramp(3, 5)[:2, 1::3])


def test_older_spellings():
    for name in "pack", "unpack":
        assert meaning(CASES[name].text.replace("linalg.", "tensor.")) == meaning(CASES[name].text)
    split = jittir.from_mlir("""
    func @split(%a: tensor<?xf32>) -> tensor<?x4xf32> {
      %0 = tensor.expand_shape %a [[0, 1]] : tensor<?xf32> into tensor<?x4xf32>
      return %0 : tensor<?x4xf32>
    }""")
    assert_same(split(ramp(12)), ramp(3, 4))
    with pytest.raises(ValueError, match="expected size 12 on axis 0 of the source, got 13"):
        split(ramp(13))


def test_limits_are_parse_errors():
    with pytest.raises(jittir.ParseError, match="more than 1000 ops"):
        read(around("\n".join(f"%{k} = index.constant 1" for k in range(MAX_OPS + 1))))
    with pytest.raises(jittir.ParseError, match="expected"):
        read(around("%0 = tensor.empty() {a = " + "[" * 100_000))
    wide, ones, axes = f"tensor<{'?x' * 30}i8>", [1] * 30, list(range(30))
    with pytest.raises(jittir.ParseError, match="terms when multiplied out"):
        read(f"""func.func @f(%a: {wide}, %v: i8) {{
          %0 = tensor.pad %a low{ones} high{ones} {{ tensor.yield %v : i8 }} : {wide} to {wide}
          %1 = tensor.collapse_shape %0 [{axes}] : {wide} into tensor<?xi8>
          return
        }}""")


@pytest.mark.parametrize(("start", "message"), [("%n", "1024 factors"), ("%three", "overflows")])
def test_sizes_cannot_be_squared_for_ever(start, message):
    lines, size = ["%three = index.constant 3", "%zero = index.constant 0"], start
    for k in range(40):
        lines += [
            f"%e{k} = tensor.empty({size}, {size}) : tensor<?x?xi8>",
            f"%c{k} = tensor.collapse_shape %e{k} [[0, 1]] : tensor<?x?xi8> into tensor<?xi8>",
            f"%d{k} = tensor.dim %c{k}, %zero : tensor<?xi8>",
        ]
        size = f"%d{k}"
    with pytest.raises(jittir.ParseError, match=message):
        read(around("\n".join(lines)))


def test_views_of_views_are_limited():
    m = "memref<?xi8>"
    lines = [f"%{k + 1} = memref.subview %{k}[0] [%n] [1] : {m} to {m}" for k in range(200)]
    with pytest.raises(jittir.ParseError, match="more than 10000 views"):
        read(around("\n".join([f"%0 = memref.alloc(%n) : {m}", *lines])))


def mutated(rng, text, pool):
    pieces = re.findall(r"%?\w+|\s+|.", text)
    for _ in range(rng.choice([1, 1, 1, 2, 4])):
        k = rng.randrange(len(pieces))
        alike = [
            p for p in pieces if (p[:1] == "%", p.isdigit()) == (pieces[k][:1] == "%", pieces[k].isdigit())
        ]
        pieces[k] = rng.choice(["", rng.choice(pool), rng.choice(alike), rng.choice(alike), pieces[k] * 2])
    return "".join(pieces)


def test_mutated_text_gives_a_function_or_a_parse_error(tmp_path):
    marker = tmp_path / "ran"
    texts = [case.text for case in CASES.values()]
    pool = re.findall(r"[%@!#]?[\w.]+|\S", "".join(texts))
    pool += 20 * [
        "-1",
        "0",
        str(2**63 - 1),
        "9" * 5000,
        "\0",
        "\ud800",
        "٣",
        '"',
        f"open({str(marker)!r}, 'w')",
    ]
    rng, outcomes = random.Random(5), set()
    for _ in range(1200 * ROUNDS):
        text = mutated(rng, rng.choice(texts), pool)
        try:
            outcomes.add(type(read(text, "mutant.mlir")))
        except jittir.ParseError as error:
            outcomes.add(type(error))
            assert error.file == "mutant.mlir"
            assert 1 <= error.column <= len(text.split("\n")[error.line - 1]) + 1
    assert outcomes == {jittir.PrimFunc, jittir.ParseError}
    assert not marker.exists()


def test_the_command_line_reads_mlir(tmp_path, capsys):
    file = tmp_path / "window.mlir"
    file.write_text(WINDOW)
    assert main(["show", str(file)]) == 0
    assert_same(jittir.compile(capsys.readouterr().out)(ramp(9, 5), 1, 3, 2), ramp(9, 5)[1:7:2, 1::3])
    assert main(["compile", str(file), "-o", str(tmp_path / "window.o")]) == 0
    assert "int window(" in (tmp_path / "window.h").read_text()
    file.write_text(around("func.call @g() : () -> ()"))
    assert main(["show", str(file)]) != 0
    assert "window.mlir:2:1: the op func.call" in capsys.readouterr().err
