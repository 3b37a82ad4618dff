"""Random chains of views, and writes through them, against numpy."""

import os
import random

import numpy as np
import pytest

import jittir
from jittir.mlir import read
from tests.support.jitted import assert_same, ramp

ROUNDS = int(os.environ.get("JITTIR_FUZZ_ROUNDS", "1"))


class Chain:
    """Writes a function on memrefs. `cells` says where in the argument each element of the view is."""

    def __init__(self, rng):
        self.rng, self.lines, self.integers = rng, [], []
        self.shape = [rng.choice([1, 2, 3, 4, 6, 6]) for _ in range(rng.randint(1, 3))]
        self.cells = np.arange(np.prod(self.shape)).reshape(self.shape)
        self.name, self.type = "%a", self.type_of(self.shape)
        self.argument_type = self.type

    def type_of(self, shape):
        return "memref<" + "".join(f"{self.rng.choice([n, '?'])}x" for n in shape) + "i32>"

    def numbers(self, values):
        """Some as literals, and some as arguments."""
        words = []
        for value in values:
            words.append(self.rng.choice([str(value), f"%n{len(self.integers)}"]))
            self.integers += [value] * words[-1].startswith("%")
        return f"[{', '.join(words)}]"

    def view(self, op, details, word, cells):
        name, type_ = f"%v{len(self.lines)}", self.type_of(cells.shape)
        self.lines.append(f"{name} = memref.{op} {self.name} {details} : {self.type} {word} {type_}")
        self.name, self.type, self.cells = name, type_, cells

    def subview(self):
        rng, ranges = self.rng, []
        for n in self.cells.shape:
            start, step = rng.randint(0, n if rng.random() < 0.1 else n // 2), rng.choice([1, 1, 2])
            ranges.append((start, len(range(start, n, step)), step))
        cells = self.cells[tuple(slice(start, None, step) for start, _, step in ranges)]
        self.view("subview", " ".join(map(self.numbers, zip(*ranges, strict=True))), "to", cells)

    def collapse(self):
        shape, k = self.cells.shape, self.rng.randrange(self.cells.ndim)
        groups = [[axis] for axis in range(k)] + [list(range(k, len(shape)))]
        self.view("collapse_shape", groups, "into", self.cells.reshape(*shape[:k], np.prod(shape[k:])))

    def expand(self):
        shape, k = list(self.cells.shape), self.rng.randrange(self.cells.ndim)
        inner = self.rng.choice([d for d in (1, 2, 3) if shape[k] % d == 0])
        groups = [[axis + (axis > k)] + [k + 1] * (axis == k) for axis in range(len(shape))]
        shape[k : k + 1] = shape[k] // inner, inner
        self.view(
            "expand_shape", f"{groups} output_shape {self.numbers(shape)}", "into", self.cells.reshape(shape)
        )

    def text(self, writes):
        integers = "".join(f", %n{k}: index" for k in range(len(self.integers)))
        copy = [f"memref.copy %b, {self.name} : {self.type} to {self.type}"] * writes
        header = f"func.func @f(%a: {self.argument_type}, %b: {self.type}{integers}) -> {self.type} {{"
        return "\n".join([header, *self.lines, *copy, f"return {self.name} : {self.type}", "}"])


@pytest.mark.parametrize("seed", range(6 * ROUNDS))
def test_random_chains(seed):
    rng = random.Random(seed)
    chain, writes = Chain(rng), seed % 3 == 0
    for _ in range(rng.randint(1, 4)):
        rng.choice([chain.subview, chain.collapse, chain.expand])()
    text = chain.text(writes)
    for function in jittir.from_mlir(text), jittir.compile(read(text)):
        a, b = ramp(*chain.shape, dtype="int32"), -ramp(*chain.cells.shape, dtype="int32")
        expected = a.flatten()
        if writes:
            expected[chain.cells] = b
        assert_same(function(a, b, *chain.integers), expected[chain.cells])
        assert_same(a.ravel(), expected)
