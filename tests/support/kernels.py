"""Short ways to write a kernel, to compare it with the interpreter, and to look at its structure."""

import textwrap

import numpy as np

import jittir
from jittir.ir.expr import Load, Shuffle
from jittir.ir.node import Trait
from jittir.ir.stmt import Allocate, For, Store
from jittir.ir.traverse import walk, walk_statements
from jittir.options import Options
from jittir.passes.pipeline import lower
from tests.support.memory import guarded


def function(parameters, body):
    """`parameters` is like "A: float32[n, 4]; k: int32". The letters n, m and c are sizes."""
    names, lines = [], []
    for parameter in parameters.split(";"):
        name, kind = (part.strip() for part in parameter.split(":"))
        dtype, _, shape = kind.rstrip("]").partition("[")
        names.append(f"{name}_: T.handle" if shape else f"{name}: T.{dtype}")
        lines += [f'{name} = T.match_buffer({name}_, ({shape},), "{dtype}")'] if shape else []
    used = {word for line in lines for word in line.translate(str.maketrans("(),+-*", "      ")).split()}
    sizes = [f"{size} = T.int64()" for size in "nmc" if size in used]
    text = "\n".join([*sizes, *lines, textwrap.dedent(body).strip("\n")])
    return jittir.parse(f"@T.prim_func\ndef f({', '.join(names)}):\n{textwrap.indent(text, '    ')}")


def filled(*shape, dtype="float32", seed=0):
    return np.random.default_rng([seed, *shape]).integers(1, 100, shape).astype(dtype)


def assert_matches_interpreter(kernel, func, *arguments):
    """Also that nothing beyond either end of an array is touched."""
    expected = [np.copy(value) if isinstance(value, np.ndarray) else value for value in arguments]
    jittir.interpret(func, *expected)
    for side in ("start", "end"):
        actual = [guarded(value, side) if isinstance(value, np.ndarray) else value for value in arguments]
        kernel(*actual)
        for got, want in zip(actual, expected, strict=True):
            np.testing.assert_array_equal(got, want)


def lowered(func, after=None, **options):
    """For 32-byte vectors, whatever this machine has."""
    stages = lower(func, Options(**options))
    return stages[after] if after else list(stages.values())[-1]


def loops(func):
    return [stmt for stmt in walk_statements(func.body) if isinstance(stmt, For)]


def innermost_loops(func):
    return [loop for loop in loops(func) if not loop.body.traits & Trait.LOOP]


def stores(node):
    return [stmt for stmt in walk_statements(getattr(node, "body", node)) if isinstance(stmt, Store)]


def loads(node):
    return [part for part in walk(getattr(node, "body", node)) if isinstance(part, Load)]


def shuffles(node):
    """Those that permute: not broadcasts, and not the ones that only join their parts."""
    found = [part for part in walk(getattr(node, "body", node)) if isinstance(part, Shuffle)]
    return [s for s in found if len(set(s.picks)) > 1 and s.picks != tuple(range(len(s.picks)))]


def temporaries(func):
    return [stmt.buffer.name for stmt in walk_statements(func.body) if isinstance(stmt, Allocate)]


def is_clean(loop):
    """No condition, division or check is left in the body."""
    return not loop.body.traits & (Trait.TEST | Trait.DIVISION | Trait.TRAP)
