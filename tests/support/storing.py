"""Generates numpy functions that write to canvases, views and arguments, in and out of loops.

Every array has the shape (h, w), or is a window of one, so that most assignments fit. The numbers are small
integers, whose arithmetic is exact in any order.
"""

import random

import numpy as np

_WHOLE = ("{}", "{}", "{}[::-1]", "{}[:, ::-1]", "{}.T.T", "{}[...]", "{}.reshape(h, w)")
_WINDOWS = (
    ("[1:]", "[:-1]", "[:0:-1]"),
    ("[:, 2:]", "[:, :-2]", "[:, 1:-1]", "[::-1, 2:]"),
    ("[1:-1, 1:-1]", "[2:, :-2]", "[:-2, 2:]"),
    ("[0]", "[-1]", "[2, ::-1]", "[k]"),
    ("[:, 0]", "[:, -1]", ".T[1]", "[::-1, k]"),
    (
        "[:2, :3]",
        "[-2:, -3:]",
        "[k : k + 2, 1:4]",
        "[:3, :2].T",
        "[0:4:2, 1:4]",
        ".reshape(-1)[2:8].reshape(2, 3)",
    ),
    ("[::2, 1::2]", "[::-2, 1::2]"),
    ("[box[0] : box[2], box[1] : box[3]]",),
    ("[box[0] : box[0] + 2]", "[:2]", "[box[1] : box[1] + 2]"),
    ("[1, 2]", "[-1, 0]", "[box[0], k]"),
)
_AT_ROW = (
    ("[{i}]", "[h - 1 - {i}]", "[{i} - 1]", "[{i} // 2]", "[min({i} + 1, h - 1)]", "[0]"),
    ("[{i}, 1]", "[{i} - 1, -1]", "[0, {i} % 3]", "[{i}, box[{i} % 4]]"),
    ("[{i} : {i} + 2]", "[::-1][{i} : {i} + 2]"),
    ("[:{i}, 1:]", "[h - {i} :, :-1]"),
)
_AT_PIXEL = (("[{i}, {j}]", "[{i} - 1, {j}]", "[{i}, w - 1 - {j}]", "[{i}, 0]"),)
_NEW = (
    "np.zeros((h, w), int)",
    "np.full(a.shape, 3)",
    "np.ones_like(b)",
    "{}.copy()",
    "{} + 1",
    "np.roll({}, 1, 1)",
    "np.asfortranarray({} * 2)",
)


class _Writer:
    def __init__(self, seed):
        self.rng, self.lines, self.count = random.Random(seed), [], 0

    def add(self, depth, line):
        self.lines.append("    " * (depth + 1) + line)

    def name(self, stem):
        self.count += 1
        return f"{stem}{self.count}"

    def block(self, depth, arrays, indices, length):
        arrays = list(arrays)
        kinds = {
            self.assign: 10,
            self.new: 2,
            self.rebind: 2,
            self.alias: 2,
            self.late_read: 2,
            self.fancy: 2,
            self.loop: 3 * (depth < 2),
            self.collect: 1 * (depth < 1),
            self.branch: 3 * (bool(indices) and depth < 3),
        }
        for _ in range(length):
            self.rng.choices(list(kinds), list(kinds.values()))[0](depth, arrays, indices)
        return arrays

    def windows(self, arrays, indices, count):
        """Parts of arrays that all have one shape."""
        rng = self.rng
        families = (
            _WINDOWS if not indices or rng.random() < 0.25 else _AT_ROW + 4 * _AT_PIXEL * ("j" in indices)
        )
        family = rng.choice(families)
        return [rng.choice(arrays) + rng.choice(family).format(**indices) for _ in range(count)]

    def assign(self, depth, arrays, indices):
        target, x, y = self.windows(arrays, indices, 3)
        number = self.rng.choice(["7", "k", *indices.values()])
        value = self.rng.choice([x, x, f"{x} + {y}", f"{x} * 2 - {number}", number, f"np.maximum({x}, {y})"])
        target += "" if target.endswith("]") else "[...]"
        self.add(depth, f"{target} {self.rng.choice(['=', '=', '+=', '-='])} {value}")

    def new(self, depth, arrays, indices):
        self.add(
            depth, f"{(name := self.name('c'))} = {self.rng.choice(_NEW).format(self.rng.choice(arrays))}"
        )
        arrays.append(name)

    def rebind(self, depth, arrays, indices):
        x, y = self.rng.choices(arrays, k=2)
        forms = [f"{x} = {x} + {y}[::-1]", f"{x}, {y} = {y}, {x}", f"{x} += {y}", f"{x}[...] = {y}[:, ::-1]"]
        self.add(depth, self.rng.choice([*forms, f"np.subtract({x}, {y}, out={y})", f"{x} = {y}"]))

    def alias(self, depth, arrays, indices):
        self.add(
            depth, f"{(name := self.name('v'))} = {self.rng.choice(_WHOLE).format(self.rng.choice(arrays))}"
        )
        arrays.append(name)

    def late_read(self, depth, arrays, indices):
        """A view, a copy or a scalar that is taken before a write and used after it."""
        (source, target), name = self.windows(arrays, indices, 2), self.name("t")
        self.add(depth, f"{name} = {source}{self.rng.choice(['', '', '.copy()', ' + 1'])}")
        self.assign(depth, arrays, indices)
        self.add(depth, f"{target}{'' if target.endswith(']') else '[...]'} = {name}")

    def fancy(self, depth, arrays, indices):
        x, y = self.rng.choices(arrays, k=2)
        forms = [
            f"{x}[{y} > 4] = 1",
            f"{x}[{y} % 2 == 0] *= 2",
            f"{x}[{y} < 3] = {x}[{y} < 3] + {y}[{y} < 3]",
            f"{x}[{y}[:, 0] > 2] = {y}[0]",
            f"{x}[[0, 2]] = {y}[[2, 0]]",
            f"{x}[box] = {y}[:4]",
            f"{x}[box, box[::-1]] += 1",
            f"np.add.at({x}, box, {y}[:4])",
            f"np.maximum.at({x}[1], {y}[0] % 3, {y}[2])",
        ]
        self.add(depth, self.rng.choice(forms))

    def loop(self, depth, arrays, indices):
        rng, name = self.rng, self.name("i")
        headers = ["range(h)", "range(1, h)", "range(0, h, 2)", "reversed(range(h))", "range(k)", "range(5)"]
        headers += ["list(range(0, h - 1, 2)) + [h - 1]", "[min(2 * t, h - 1) for t in range(h)]"]
        is_inner = "i" in indices
        if not is_inner and rng.random() < 0.2:
            self.add(depth, f"{name} = -1")
            self.add(depth, f"while {name} + 2 < h:")
            self.add(depth + 1, f"{name} += {rng.randint(1, 2)}")
            self.block(depth + 1, arrays, {"i": name}, rng.randint(1, 3))
            return
        self.add(depth, f"for {name} in {rng.choice(['range(w)', 'range(3)'] if is_inner else headers)}:")
        self.block(depth + 1, arrays, {**indices, "j" if is_inner else "i": name}, rng.randint(1, 3))

    def collect(self, depth, arrays, indices):
        rng, rows, index, name = self.rng, self.name("rows"), self.name("i"), self.name("c")
        self.add(depth, f"{rows} = []")
        self.add(depth, f"for {index} in range(h):")
        inner = self.block(depth + 1, arrays, {"i": index}, rng.randint(0, 1))
        self.add(depth + 1, f"{rows}.append({rng.choice(inner)}[{index}]{rng.choice(['', ' * 2'])})")
        self.add(depth, f"{name} = np.{rng.choice(['stack', 'array', 'vstack'])}({rows})")
        arrays.append(name)

    def branch(self, depth, arrays, indices):
        rng, i, x = self.rng, self.rng.choice(list(indices.values())), self.rng.choice(arrays)
        tests = [f"{i} % 2", f"1 <= {i} < 3", f"{i} == k or {i} > 3", f"{x}[{indices['i']}, 1] > 4"]
        test, kind = rng.choice(tests), rng.randrange(5)
        if kind == 3:
            name, y = self.name("s"), rng.choice(arrays)
            first, second = rng.choices(["0", i, f"{y}[{indices['i']}, 2]", f"{x}[0, 0] - 1", "k"], k=2)
            self.add(depth, f"{name} = {first}")
            self.add(depth, f"if {test}: {name} {rng.choice(['=', '+='])} {second}")
            self.assign(depth, arrays, indices)
            self.add(depth, rng.choice([f"{y}[{name} % 4] += 1", f"{y}[2, 3] += max({name}, 2) * {name}"]))
            return
        if kind == 0:
            self.add(depth, f"{x}[1, 1] += {rng.choice(arrays)}[0, 2] if {test} else {rng.choice(['1', i])}")
            return
        self.add(depth, f"if {test}:")
        self.block(depth + 1, arrays, indices, rng.randint(1, 2))
        if kind == 1:
            self.add(depth, "else:")
            self.block(depth + 1, arrays, indices, 1)
        elif kind == 2:
            self.add(depth + 1, "continue")


def program(seed):
    """The source of a function, and the function."""
    writer = _Writer(seed)
    writer.add(0, "h, w = a.shape")
    writer.add(0, writer.rng.choice(["c = np.zeros_like(a)", "a, c = a.copy(), b + 0", "c = a - b"]))
    arrays = writer.block(0, ["a", "b", "c"], {}, writer.rng.randint(2, 6))
    results = writer.rng.sample(arrays, writer.rng.randint(1, 3))
    writer.add(0, f"return [{', '.join(results)}]")
    source, scope = "\n".join(["def f(a, b, k, box):", *writer.lines]), {"np": np}
    exec(source, scope)
    return source, scope["f"]


def arguments(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(5, 8), rng.integers(5, 20)
    return *rng.integers(0, 9, (2, *shape)), int(rng.integers(0, 4)), rng.integers(0, 4, 4)
