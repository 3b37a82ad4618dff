"""Print then parse gives the same IR, for random functions that use every kind of node."""

import math
import random
import struct
from dataclasses import replace
from pathlib import Path
from typing import get_args

import numpy as np
import pytest

import jittir
from jittir.ir import logic, values
from jittir.ir.buffer import Buffer, Storage, new_buffer
from jittir.ir.dtype import BOOL, FLOAT32, INT32, INT64, parse_dtype
from jittir.ir.expr import BinaryOp, CompareOp, Const, Load, Shuffle, UnaryOp, Undef, Var
from jittir.ir.func import PrimFunc
from jittir.ir.index import ONE, ZERO, Checked, IndexVar, ToAlignment, as_index
from jittir.ir.stmt import (
    PASS,
    Allocate,
    Assert,
    Assume,
    Attributes,
    Axis,
    Block,
    For,
    If,
    Jump,
    Let,
    LoopKind,
    Region,
    Store,
    Sync,
    While,
    seq,
)
from jittir.script import parse

NUMBERS = [
    parse_dtype(n) for n in ("int8", "uint8", "int32", "int64", "uint64", "float16", "float32", "float64")
]
TYPES = [*NUMBERS, BOOL, parse_dtype("opaque24")]
NAMES = [
    "i",
    "i",
    "i_1",
    "A",
    "e",
    "T",
    "range",
    "for",
    "",
    "2 x",
    'q"\n\\',
    "größe",
    "ﬁ",
    "None",
    "min",
    "\0",
]
NOTES = Attributes((("a", 1), ('b"', (True, None, -math.inf, "x")), ("c", Attributes((("d", 0.5),)))))


class Generator:
    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.pick = self.rng.choice
        self.indices, self.values, self.buffers, self.retired = [], [], [], []

    def function(self):
        sizes = (IndexVar(self.pick(NAMES)), IndexVar(self.pick(NAMES)))
        scalars = [IndexVar(self.pick(NAMES), self.pick([INT32, INT64])), Var(self.pick(NAMES), FLOAT32)]
        self.indices, self.values = [*sizes, scalars[0]], [scalars[1]]
        for dtype in TYPES:
            shape = [self.pick([4, 9, *sizes]) for _ in range(self.rng.randrange(3))]
            buffer = new_buffer(self.pick(NAMES), dtype, shape)
            if self.rng.random() < 0.2:
                buffer = replace(buffer, strides=tuple(as_index(self.pick([5, -8, *sizes])) for _ in shape))
            self.buffers.append(buffer)
        params = (*self.buffers, *scalars)
        return PrimFunc(
            self.pick(NAMES), params, self.statement(4, False), sizes, self.pick([NOTES, Attributes()])
        )

    def affine(self):
        return self.pick(self.indices).index * self.pick([1, 1, -1, 2, 7, -12]) + self.pick(
            [0, 0, 1, -3, 2**40]
        )

    def index(self, depth):
        if depth <= 0:
            return self.pick([self.affine(), self.affine(), as_index(self.rng.randrange(-2, 9))])
        a, b, k = self.index(depth - 1), self.index(depth - 2), self.pick([2, 3, 4, 8, -4])
        integer = self.pick([t for t in NUMBERS if t.is_integer])
        buffer = self.buffer(self.pick(TYPES))
        makers = [
            *[lambda: a + b, lambda: a - b * k, lambda: a * b, lambda: a // k, lambda: a % k],
            *[lambda: a // b, lambda: a % b, lambda: a // 2 % k, lambda: logic.minimum(a, b)],
            lambda: logic.maximum(a, b),
            lambda: logic.choice(self.value(BOOL, depth - 1), a, b),
            lambda: logic.choice(logic.likely(logic.le(a, b)), a, b),
            lambda: values.widen(self.value(integer, depth - 1)),
            lambda: as_index(Checked(a, b, self.pick(NAMES))),
            lambda: as_index(ToAlignment(buffer, self.subscripts(buffer, 0), 64)),
        ]
        return self.pick(makers)()

    def buffer(self, dtype, lanes=1):
        """An owner of that type, or a view of any."""
        owners = [b for b in self.buffers if b.dtype == dtype and (lanes == 1 or (b.shape and not b.strides))]
        if owners and self.rng.random() < 0.8:
            return self.pick(owners)
        strides = self.pick([None, (self.affine(), as_index(dtype.itemsize))])
        shape = (self.affine(), as_index(17))
        offset = self.pick([ZERO, self.affine()])
        return Buffer(self.pick(NAMES), dtype, shape, self.pick(self.buffers).storage, strides, offset)

    def subscripts(self, buffer, depth):
        return tuple(self.index(depth) for _ in buffer.shape)

    def constant(self, dtype):
        if dtype.kind == "float":
            special = [0.0, -0.0, 0.1, math.inf, -math.inf, math.nan, -math.nan, 1e30, 5e-324, -3.0]
            return values.const(dtype, self.pick([*special, self.rng.uniform(-9, 9)]))
        return values.const(dtype, self.pick([0, 1, -1, 7, *dtype.limits]))

    def value(self, dtype, depth):
        while True:
            try:
                result = self.pick(self.value_makers(dtype, depth))()
            except TypeError:  # The operation is not defined for the type.
                continue
            if result.dtype == dtype:
                return result

    def value_makers(self, dtype, depth):
        def same():
            return self.value(dtype, depth - 1)

        def load():
            buffer = self.buffer(dtype.scalar, dtype.lanes)
            return Load(buffer, self.subscripts(buffer, depth - 1), dtype.lanes)

        def shuffle():
            parts = [self.value(dtype.with_lanes(self.pick([1, 4])), depth - 1) for _ in range(2)]
            return values.shuffle(parts, [self.rng.randrange(-1, 2) for _ in range(dtype.lanes)])

        def test():
            compare = self.pick([logic.lt, logic.ge, logic.eq, logic.ne])
            return compare(self.index(depth - 1), self.index(depth - 2))

        makers = [lambda: self.constant(dtype), lambda: self.pick(self.values), load, lambda: Undef(dtype)]
        makers.append(lambda: values.cast(dtype, self.index(depth - 1)))
        if depth <= 0:
            return makers
        other = self.pick(NUMBERS).with_lanes(dtype.lanes)
        makers += [
            shuffle,
            lambda: values.cast(dtype, self.value(other, depth - 1)),
            lambda: values.reinterpret(dtype, self.value(other, depth - 1)),
            lambda: values.unary(self.pick([*get_args(UnaryOp), *["neg", "invert", "abs"] * 9]), same()),
            *[lambda: values.binary(self.pick(get_args(BinaryOp)), same(), same())] * 4,
            lambda: logic.select(
                self.value(BOOL.with_lanes(self.pick([1, dtype.lanes])), depth - 1), same(), same()
            ),
        ]
        if dtype.kind == "bool":
            sides = [self.value(other, depth - 1) for _ in range(2)]
            makers += [lambda: values.compare(self.pick(get_args(CompareOp)), *sides)] * 3
        if dtype == BOOL:
            connect = self.pick([logic.all_of, logic.any_of])
            makers += [test, lambda: connect([same(), test(), same()]), lambda: logic.likely(same())] * 3
        return makers

    def within(self, scope, items, depth, in_loop):
        scope += items
        body = self.statement(depth - 1, in_loop)
        del scope[len(scope) - len(items) :]
        return body

    def variable(self):
        """Often one that a sibling scope has bound before."""
        unused = [var for var in self.retired if var not in self.indices]
        self.retired.append(IndexVar(self.pick(NAMES)))
        return self.pick([*unused, self.retired[-1]])

    def statement(self, depth, in_loop):
        if depth <= 0:
            return self.leaf(in_loop)
        kind = self.pick(
            [self.sequence] * 3 + [self.loop, self.loop, self.let, self.allocate, self.block, self.branch]
        )
        return kind(depth, in_loop)

    def sequence(self, depth, in_loop):
        return seq([self.statement(depth - 1, in_loop) for _ in range(self.pick([2, 3]))])

    def branch(self, depth, in_loop):
        if self.rng.random() < 0.2:
            return While(self.value(BOOL, 2), self.statement(depth - 1, True))
        arms = [self.pick([PASS, self.statement(depth - 1, in_loop)]) for _ in range(2)]
        return If(self.value(BOOL, 2), *arms)

    def loop(self, depth, in_loop):
        var, kind = self.variable(), self.pick(["serial"] * 9 + list(get_args(LoopKind)))
        start, step = self.pick([(ZERO, ONE)] * 3 + [(self.index(1), ONE), (ZERO, self.index(1))])
        thread = "threadIdx.x" if kind == "thread_binding" else ""
        notes = self.pick([Attributes()] * 5 + [NOTES])
        return For(
            var,
            self.index(1),
            self.within(self.indices, [var], depth, True),
            start,
            step,
            kind,
            thread,
            notes,
        )

    def let(self, depth, in_loop):
        if self.rng.random() < 0.5:
            var = self.variable()
            return Let(var, self.index(2), self.within(self.indices, [var], depth, in_loop))
        var = Var(self.pick(NAMES), self.pick(TYPES).with_lanes(self.pick([1, 1, 4])))
        return Let(var, self.value(var.dtype, 1), self.within(self.values, [var], depth, in_loop))

    def allocate(self, depth, in_loop):
        dtype, name = self.pick(TYPES), self.pick(NAMES)
        if self.rng.random() < 0.3:
            table = new_buffer(name, dtype, [3])
            var = Var("x", dtype)
            body = Let(var, Load(table, (self.affine(),)), self.within(self.values, [var], depth, in_loop))
            return Allocate(table, body, self.rng.randbytes(3 * dtype.itemsize))
        buffer = Buffer(name, dtype, (self.affine(),), Storage(name, self.pick(["global", "local"])))
        return Allocate(
            buffer, self.within(self.buffers, [buffer], depth, in_loop), self.pick(["zeros", "unset"])
        )

    def block(self, depth, in_loop):
        kinds = [self.pick(["spatial", "reduce", "scan", "opaque"]) for _ in range(self.rng.randrange(3))]
        axes = [
            Axis(IndexVar(self.pick(NAMES)), k, self.index(0), self.index(1), self.index(1)) for k in kinds
        ]
        variables = [axis.var for axis in axes]
        buffer = self.buffer(self.pick(TYPES))
        ranges = tuple((i, self.pick([i + 1, self.index(1)])) for i in self.subscripts(buffer, 1))
        regions = [self.pick([None, (), (Region(buffer, ranges),)]) for _ in range(2)]
        init = self.pick([None, PASS, self.within(self.indices, variables, 2, in_loop)])
        body = self.within(self.indices, variables, depth, in_loop)
        predicate, notes = self.pick([logic.TRUE, self.value(BOOL, 1)]), self.pick([NOTES, Attributes()])
        return Block(self.pick([*NAMES, "root"]), tuple(axes), body, predicate, init, *regions, notes)

    def leaf(self, in_loop):
        match self.rng.randrange(9):
            case 0:
                return Assume(self.value(BOOL, 2))
            case 1:
                parts = tuple(
                    self.pick([self.pick(NAMES), self.index(1)]) for _ in range(self.rng.randrange(3))
                )
                return Assert(self.value(BOOL, 1), parts, self.pick(["AssertionError", "IndexError"]))
            case 2:
                return Sync("tvm_thread_allreduce", ("shared", self.index(1), self.value(INT32, 0)))
            case 3 if in_loop:
                return Jump(self.pick(["break", "continue"]))
        dtype = self.pick(TYPES).with_lanes(self.pick([1, 1, 4]))
        buffer = self.buffer(dtype.scalar, dtype.lanes)
        return Store(buffer, self.subscripts(buffer, 2), self.value(dtype, 3), self.rng.random() < 0.2)


def assert_round_trip(func, sugar=True):
    text = func.script(sugar=sugar)
    parsed = parse(text)
    assert parsed == func, text
    assert hash(parsed) == hash(func)
    return text


@pytest.mark.parametrize("seed", range(80))
def test_random_function(seed):
    assert_round_trip(Generator(seed).function(), sugar=seed % 4 > 0)


def store_of(make_value):
    buffer = new_buffer("A", FLOAT32, [1])
    return PrimFunc("f", (buffer,), Store(buffer, (ZERO,), make_value(Load(buffer, (ZERO,)))))


def test_shared_expressions_print_in_linear_space():
    def squares(value):
        for _ in range(200):
            value = values.binary("mul", value, value)
        return value

    assert len(assert_round_trip(store_of(squares))) < 30_000


def test_shared_indices_print_in_linear_space():
    def reflected(value):
        index = values.widen(values.cast(INT32, value))
        for k in range(60):
            index = logic.choice(logic.lt(index, k), k - index, index % (k + 2))
        return values.cast(FLOAT32, index)

    assert len(assert_round_trip(store_of(reflected))) < 30_000


def test_deep_expressions_stay_within_pythons_nesting():
    def nested(value):
        for _ in range(1900):
            value = values.unary("sin", value)
        return value

    assert "T.meta_var" in assert_round_trip(store_of(nested))


def test_long_chains_of_lets_stay_flat():
    n = IndexVar("n")
    body = PASS
    for _ in range(1500):
        body = Let(IndexVar("x"), n.index, body)
    assert "        " not in assert_round_trip(PrimFunc("f", (n,), body))


@pytest.mark.parametrize("pick", [0, -1])
def test_a_shuffle_that_changes_nothing_is_kept(pick):
    assert "T.Shuffle" in assert_round_trip(store_of(lambda value: Shuffle((value,), (pick,))))


def test_nan_payload():
    [nan] = struct.unpack("<f", struct.pack("<I", 0x7FC01234))
    assert "nan:" in assert_round_trip(store_of(lambda value: Const(FLOAT32, nan)))


def test_an_axis_in_its_own_binding_is_kept():
    v = IndexVar("v")
    block = Block("b", (Axis(v, "spatial", ZERO, ONE, v.index),), PASS, logic.lt(v, 1))
    assert "v = T.axis.spatial(1, v)" in assert_round_trip(PrimFunc("f", (), block))


STORED = (Path(__file__).parent / "scripts_format_1.txt").read_text().split("@T.prim_func")[1:]


@pytest.mark.parametrize("text", STORED, ids=["blocks", "symbolic", "vectors"])
def test_format_1_still_opens(text):
    """Never regenerate this file: it stands for the scripts that users have stored."""
    x = np.random.default_rng(0).integers(0, 256, (20, 37, 3), np.uint8)
    planes = np.pad(x, ((2, 2), (3, 3), (0, 0)), "reflect").transpose(2, 0, 1)
    expected = planes * np.array([1, 2, 3], "f4")[:, None, None]
    np.testing.assert_array_equal(jittir.compile("@T.prim_func" + text)(x), expected)
