"""Integer ops on arguments give what MLIR's own constant folder gives for the same numbers."""

import re

import numpy as np
import pytest

import jittir
from jittir.mlir import read
from tests.support.jitted import ramp
from tests.support.mlir_cases import CASES

BINARY = "add sub mul divs divu ceildivs ceildivu floordivs rems remu mins minu maxs maxu".split()  # noqa: SIM905
PREDICATES = ["eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"]


def operations(t, unsigned):
    """Pairs of an op on %a and %b, and its type."""
    ops = [(f"arith.{name}i %a, %b : {t}", t) for name in BINARY if unsigned or name[-1] != "u"]
    ops += [(f"arith.cmpi {p}, %a, %b : {t}", "i1") for p in PREDICATES if unsigned or p[0] != "u"]
    ops += [(f"arith.{name} %a, %two : {t}", t) for name in ["shli", "shrsi", *["shrui"] * unsigned]]
    ops += [(f"arith.{name} %less, %small : i1", "i1") for name in ("andi", "ori", "xori")]
    ops += [(f"arith.select %less, %a, %b : {t}", t), ("arith.extsi %less : i1 to i8", "i8")]
    if t != "index":
        ops += [(f"arith.divsi %0, %b : {t}", t)] + [("arith.muli %0, %1 : i8", t)] * (t == "i8")
        ops += [(f"arith.{name} %a : {t} to index", "index") for name in ("index_cast", "index_castui")]
        return [*ops, (f"arith.extui %a : {t} to i64", "i64"), (f"arith.trunci %a : {t} to i1", "i1")]
    ops += [(f"index.{name} %a, %b", t) for name in BINARY if unsigned or name[-1] != "u"]
    maps = ["(i)[j] -> (-i floordiv 3 + j mod 4 * 2 - (i - j) ceildiv 5)", "(i)[j] -> (i -1 floordiv 2 - j)"]
    ops += [(f"affine.apply affine_map<{text}>(%a)[%b]", t) for text in maps]
    ops += [(f"affine.{name} affine_map<(i, j) -> (i, 3, j * -2)>(%a, %b)", t) for name in ("min", "max")]
    return [*ops, ("index.cmp sge(%a, %b)", "i1"), ("arith.index_cast %a : index to i8", "i8")]


def function(t, ops, constants=None):
    types = ", ".join(type_ for _, type_ in ops)
    return "\n".join(
        [
            f"func.func @f({'' if constants else f'%a: {t}, %b: {t}'}) -> ({types}) {{",
            *[f"%{name} = arith.constant {n} : {t}" for name, n in zip("ab", constants or (), strict=False)],
            f"%two = arith.constant 2 : {t}",
            f"%less = arith.cmpi slt, %a, %b : {t}",
            f"%small = arith.cmpi slt, %b, %two : {t}",
            *[f"%{k} = {op}" for k, (op, _) in enumerate(ops)],
            f"return {', '.join(f'%{k}' for k in range(len(ops)))} : {types}\n}}",
        ]
    )


def folded(text):
    ir = pytest.importorskip("iree.compiler.ir")
    passmanager = pytest.importorskip("iree.compiler.passmanager")
    with ir.Context():
        module = ir.Module.parse(text)
        passmanager.PassManager.parse("builtin.module(canonicalize)").run(module.operation)
        text = str(module)
    constants = dict(re.findall(r"(%\S+) = \S+constant (\S+)", text))
    words = [constants[name] for name in re.search(r"return (.*) :", text)[1].split(", ")]
    return [int({"true": 1, "false": 0}.get(word, word)) for word in words]


@pytest.mark.parametrize(
    ("t", "unsigned", "pairs"),
    [
        ("index", True, [(7, 2), (0, 5), (300, 300)]),
        ("index", False, [(-7, 2), (7, -2), (-7, -3), (-6, 3)]),
        ("i8", True, [(-7, 2), (100, 99), (-127, -3), (127, -128), (-5, -1)]),
        ("i32", True, [(2**31 - 1, 2**31 - 2), (-9, 4)]),
    ],
)
def test_integer_ops_equal_mlirs(t, unsigned, pairs):
    ops = operations(t, unsigned)
    called, general = jittir.from_mlir(function(t, ops)), read(function(t, ops))
    dtypes = [{"index": "int64", "i1": "bool"}.get(type_, f"int{type_[1:]}") for _, type_ in ops]
    for pair in pairs:
        expected, results = folded(function(t, ops, pair)), [np.full((), 77, dtype) for dtype in dtypes]
        jittir.interpret(general, *pair, *results)
        assert list(map(int, results)) == expected
        assert list(map(int, called(*pair))) == expected


@pytest.mark.parametrize(
    ("op", "args", "message", "wrapped"),
    [
        ("index.mul %a, %b", (2**40, 2**24 + 1), "index.mul on line 5: the result overflows", 2**40),
        ("index.divu %a, %b", (-1, 2), "an unsigned operand must be at least 0, got -1", 2**63 - 1),
    ],
)
def test_64_bits_wrap_in_a_call_and_raise_in_the_general_function(op, args, message, wrapped):
    text = function("index", [(op, "index")])
    called = jittir.from_mlir(text)
    for _ in range(3):
        called(5, 3)
    assert called(*args) == wrapped
    with pytest.raises(ValueError, match=message):
        jittir.interpret(read(text), *args, np.zeros((), "int64"))


def test_one_kernel_serves_every_computed_offset():
    tile = jittir.from_mlir(CASES["computed_tile"].text, copy=True)
    for args in [(ramp(n), k, parts) for n in (17, 20) for parts in (2, 3) for k in range(parts)]:
        assert tile(*args).tolist() == CASES["computed_tile"].expected(*args).tolist()
    assert tile.compilations == 1


def test_a_transpose_is_a_view_and_a_copy_is_not():
    called = jittir.from_mlir("""
    func.func @f(%m: memref<?x?xf32>, %t: tensor<?x?xf32>) -> (memref<?x?xf32>, tensor<?x?xf32>) {
      %0 = memref.transpose %m (i, j) -> (j, i) : memref<?x?xf32> to memref<?x?xf32, strided<[1, ?]>>
      %1 = linalg.copy ins(%t : tensor<?x?xf32>) outs(%t : tensor<?x?xf32>) -> tensor<?x?xf32>
      return %0, %1 : memref<?x?xf32>, tensor<?x?xf32>
    }""")
    turned, copied = called(a := ramp(2, 3), a)
    assert (turned.tolist(), copied.tolist()) == (a.T.tolist(), a.tolist())
    assert np.shares_memory(turned, a) and not np.shares_memory(copied, a)
