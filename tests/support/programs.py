"""Random TVMScript programs, with arguments to call them on.

Loops are symbolic, empty, backward or stepped; conditions mix indices and data; stores depend on each
other. Most accesses are kept in range, in the several ways that people do it, and a few are not.
"""

import random
from dataclasses import dataclass, field

import numpy as np


@dataclass
class Program:
    source: str
    shapes: dict
    dtype: str
    seed: int

    def arguments(self, variant, n=(0, 1, 2, 3, 7, 8, 9, 17, 33, 40)):
        """Arrays A, B, Where, X, Y and scalars k, f. Equal variants give equal arguments."""
        rng = np.random.default_rng([self.seed, variant])
        sizes = {"n": int(rng.choice(n)), "m": int(rng.integers(1, 12))}
        arrays = []
        for name, shape in self.shapes.items():
            shape = [eval(extent, {}, sizes) for extent in shape]
            low, high, dtype = (-2, 12, "int32") if name == "Where" else (1, 50, self.dtype)
            arrays.append(rng.integers(low, high, shape).astype(dtype))
        return [*arrays, int(rng.integers(-4, 20)), int(rng.integers(0, 2))]

    def edge_arguments(self):
        """Ones under which most guards fail."""
        *arrays, _, f = self.arguments(4, n=(0, 1, 2))
        return [*arrays, (-3, 41)[self.seed % 2], f]


@dataclass
class _Writer:
    rng: random.Random
    dtype: str
    shapes: dict
    lines: list = field(default_factory=list)
    names: int = 0
    readable: list = field(default_factory=lambda: ["A", "A", "B"])

    def chance(self, p):
        return self.rng.random() < p

    def fresh(self, prefix):
        self.names += 1
        return f"{prefix}{self.names}"

    def emit(self, depth, line):
        self.lines.append("    " * depth + line)

    def term(self, scope, depth=2):
        pick = self.rng.choice
        if not scope:
            return pick(["0", "1", "k", "n - 1"])
        a = pick(scope[-2:] + scope)
        if depth and self.chance(0.3):
            a = f"({self.term(scope, depth - 1)})"
        c, d = self.rng.randint(1, 6), pick([2, 3, 4, 8])
        return pick(
            [a] * 5
            + [f"{a} - {c}", f"{a} + {c}"] * 2
            + [f"{a} * {d} + {pick(scope)}", f"{a} + {pick(scope)}", f"{a} // {d}", f"{a} % {d}"]
            + [
                f"n - {c} - {a}",
                f"{a} - k",
                f"{a} * {d}",
                f"({a} + {c}) % m",
                f"{a} // m",
                f"{a} * m + {pick(scope)}",
            ]
            + [f"T.max({a} - {c}, {c} - {a})", f"T.min({a}, k)", f"T.truncdiv({a} - {c}, {d})"]
        )

    def condition(self, scope, depth=2):
        pick = self.rng.choice
        if depth and self.chance(0.35):
            left, right = self.condition(scope, depth - 1), self.condition(scope, depth - 1)
            return pick(
                [f"({left} and {right})"] * 2 + [f"({left} or {right})", f"(not {left})", f"T.likely({left})"]
            )
        if self.chance(0.12):
            return f"({self.load(scope)} > T.{self.dtype}(20))"
        if self.chance(0.15):
            return pick(["(f > 0)", "(k < 5)", "(n > 8)"])
        limit = pick([str(self.rng.randint(0, 20)), "n", "n - 2", "k", "m", self.term(scope, 0)])
        return f"({self.term(scope, 1)} {pick(['<', '<', '>=', '>=', '<=', '>', '==', '!='])} {limit})"

    def access(self, name, scope):
        """An element of `name`, and the guards that it needs."""
        indices, guards = [], []
        shape = self.shapes[name]
        for axis, extent in enumerate(shape):
            natural = scope[axis - len(shape) :][:1] if len(scope) >= len(shape) else []
            index = self.term(natural, 0) if natural and self.chance(0.7) else self.term(scope)
            if self.chance(0.05):
                where, more = self.access("Where", scope) if name != "Where" else ("k", [])
                index, guards = where, guards + more
            elif self.chance(0.05):
                offset = f"Where[{self.rng.choice(['3', '5', 'f'])}]"
                index = self.rng.choice([f"{offset} + {index}", f"T.min({index} - {offset} * 2, 30)"])
            way = self.rng.choice(["guard"] * 30 + ["clamp"] * 12 + ["wrap"] * 4 + ["bare"])
            if way == "guard" or (way != "bare" and extent == "n"):
                guards.append(f"0 <= {index} and {index} < {extent}")
            elif way == "clamp":
                index = f"T.min(T.max({index}, 0), {extent} - 1)"
            elif way == "wrap":
                index = f"({index}) % ({extent})"
            indices.append(index)
        return f"{name}[{', '.join(indices)}]", guards

    def load(self, scope):
        element, guards = self.access(self.rng.choice(self.readable), scope)
        fill = f"T.{self.dtype}({self.rng.randint(0, 3)})"
        return f"T.if_then_else({' and '.join(guards)}, {element}, {fill})" if guards else element

    def value(self, scope, depth=2):
        if not depth or self.chance(0.4):
            return self.load(scope) if self.chance(0.88) else f'T.Cast("{self.dtype}", {self.term(scope)})'
        left, right = self.value(scope, depth - 1), self.value(scope, depth - 1)
        tripled = f"({left} * T.{self.dtype}(3))"
        choice = f"T.if_then_else({self.condition(scope)}, {left}, {right})"
        return self.rng.choice(
            [f"({left} + {right})", f"({left} - {right})", f"T.max({left}, {right})", choice, choice, tripled]
        )

    def store(self, depth, scope):
        element, guards = self.access(self.rng.choice("XY"), scope)
        if guards:
            self.emit(depth, f"if {' and '.join(guards)}:")
        accumulate = f"{element} + " if self.chance(0.4) else ""
        self.emit(depth + bool(guards), f"{element} = {accumulate}{self.value(scope)}")

    def loop(self, depth, scope):
        pick, var = self.rng.choice, self.fresh("i")
        extent = pick(
            [
                "n",
                "n",
                "n + 3",
                "m",
                "k",
                "3",
                "4",
                "7",
                "8",
                "19",
                "35",
                "n - 2",
                "(n + 7) // 8",
                *scope[-1:],
            ]
        )
        header = pick(
            [f"range({extent})"] * 8
            + [
                f"T.vectorized({extent})",
                f"T.parallel({extent})",
                f"T.unroll({extent})",
                f"range(-3, {extent})",
            ]
            + [f"range({extent}, -2, -1)", f"range(k, {extent}, 3)", f"range(1, {extent}, m)"]
        )
        self.emit(depth, f"for {var} in {header}:")
        self.block(depth + 1, [*scope, var], len(scope) + 1)

    def block(self, depth, scope, loops):
        for _ in range(self.rng.choice([1, 1, 1, 2])):
            roll = self.rng.random()
            if roll < (1, 0.6, 0.15, 0)[min(loops, 3)]:
                self.loop(depth, scope)
            elif roll > 0.88 and depth < 6:
                self.emit(depth, f"if {self.condition(scope)}:")
                self.block(depth + 1, scope, loops)
                if self.chance(0.4):
                    self.emit(depth, "else:")
                    self.block(depth + 1, scope, loops)
            elif roll > 0.86:
                self.emit(depth, f"if {self.condition(scope)}:")
                self.emit(depth + 1, self.rng.choice(["break", "continue"]))
            elif roll > 0.82:
                name = self.fresh("t")
                bound = self.term(scope) if self.chance(0.7) else f'T.Cast("int32", {self.load(scope)}) % 8'
                self.emit(depth, f"{name}: T.int32 = {bound}")
                self.store(depth, [*scope, name])
            else:
                self.store(depth, scope)

    def stage(self, name):
        """A nest, mostly of blocks, that defines all of `name`, directly or as a reduction."""
        shape = self.shapes[name]
        window = [self.rng.choice(["2", "3", "5", "m", "40"])] if self.chance(0.2) else []
        loops = [self.fresh("i") for _ in (*shape, *window)]
        axes = [f"v{loop}" for loop in loops]
        order = self.rng.sample(range(len(shape)), len(shape)) if self.chance(0.3) else range(len(shape))
        order = [*order, *range(len(shape), len(loops))]
        is_plain = self.chance(0.2)
        target = f"{name}[{', '.join(loops[: len(shape)])}]"
        for depth, axis in enumerate(order, 1):
            if is_plain and axis == len(shape):
                self.emit(depth, f"{target} = T.{self.dtype}(1)")
            self.emit(depth, f"for {loops[axis]} in range({(*shape, *window)[axis]}):")
        if is_plain:
            self.emit(len(loops) + 1, f"{target} = {f'{target} + ' if window else ''}{self.value(loops, 1)}")
            return
        depth = len(loops) + 1
        self.emit(depth, f'with T.block("{name}"):')
        kinds = "S" * len(shape) + "R" * len(window)
        self.emit(depth + 1, f'{", ".join(axes)} = T.axis.remap("{kinds}", [{", ".join(loops)}])')
        element = f"{name}[{', '.join(axes[: len(shape)])}]"
        if window:
            self.emit(depth + 1, "with T.init():")
            self.emit(depth + 2, f"{element} = T.{self.dtype}(0)")
        scope = self.rng.sample(axes, len(axes)) if self.chance(0.3) else axes
        self.emit(
            depth + 1,
            f"{element} = {f'{element} + ' if window else ''}{self.value(scope, self.rng.randint(0, 2))}",
        )


def random_program(seed):
    rng = random.Random(seed)
    dtype = rng.choice(["float32", "float32", "int32", "uint8", "int16", "float64", "int64"])
    extents = ["3", "8", "7", "20", "37"] + ["n", "n + 4", "m"] * rng.randint(0, 2)

    def shape():
        return [rng.choice(extents) for _ in range(rng.choice([1, 2, 2, 2, 3]))]

    shapes = {"A": shape(), "B": ["n", "m"], "Where": ["16"], "X": shape(), "Y": shape()}
    writer = _Writer(rng, dtype, dict(shapes))
    if rng.random() < 0.3:
        writer.readable.append("X")
    if rng.random() < 0.5:
        for name in [f"P{count}" for count in range(rng.randint(0, 3))]:
            writer.shapes[name] = shape()
            writer.lines.insert(
                0, f'    {name} = T.alloc_buffer(({", ".join(writer.shapes[name])},), "{dtype}")'
            )
            writer.stage(name)
            writer.readable += [name] * 4
        writer.stage("X")
    else:
        writer.block(1, [], 0)
    parameters = ", ".join(f"{name.lower()}: T.handle" for name in shapes)
    header = [
        "@T.prim_func",
        f"def program({parameters}, k: T.int32, f: T.int32):",
        "    n = T.int32()",
        "    m = T.int32()",
    ]
    for name, extents in shapes.items():
        kind = "int32" if name == "Where" else dtype
        header.append(f'    {name} = T.match_buffer({name.lower()}, ({", ".join(extents)},), "{kind}")')
    return Program("\n".join(header + writer.lines) + "\n", shapes, dtype, seed)
