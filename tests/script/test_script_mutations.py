"""Damaged text gives a function or a ParseError, never runs, and compiles or gives a CompileError."""

import ast
import builtins
import copy
import os
import random
import re
from collections import Counter
from contextlib import suppress

import pytest

import jittir
from jittir.errors import CompileError, ParseError

ROUNDS = int(os.environ.get("JITTIR_FUZZ_ROUNDS", "1"))

HAND_WRITTEN = """\
@T.prim_func
def f(a: T.handle, I: T.Buffer[8, "int32"], x: T.float32):
    n = T.int32()
    A = T.match_buffer(a, (n, 8), "float32", offset_factor=1)
    T.func_attr({"a": [1, True]})
    t = T.alloc_buffer((2,), "int8", contents=[1, 2])
    v = A.view(n * 8)
    total = 0.0
    T.assume(I[q] == 0)
    for i, k in T.grid(n, 8):
        with T.block("b"):
            r, c = T.axis.remap("SR", [i, k])
            T.where(1 <= i < n)
            T.reads(A[r, 0:8])
            w = T.match_buffer(A[r, 0:4], (4,))
            with T.init():
                A[r, 0] = T.float32(0)
            y: T.int32 = I[c] // 2
            total += T.if_then_else(y < 2 and c != 1, w[y], -x) * T.Cast("float32", t[0])
    for j in T.vectorized(0, 8, step=2):
        assert j < 9, "text"
        v[T.Ramp(j, 2, 4)] = T.Broadcast(total, 4)
"""
SCHEDULED = """\
n = TypeVar("n")
@I.ir_module
class Module:
    @T.prim_func(s_tir=True)
    def main(X: T.Buffer((n, 6), "uint8"), Y: T.Buffer(("n + T.int64(2)", 2, 4), "float16")):
        P = T.sblock_alloc_buffer((n + 2, 8), "uint8", scope="local")
        for i, j in T.grid(n + 2, 8):
            with T.sblock("pad"):
                a = T.axis.spatial(n + 2, i)
                b = T.axis.spatial(8, j)
                T.writes(P[a, b])
                P[a, b] = T.if_then_else(1 <= a and a < n + 1 and b < 6, X[a - 1, b], T.uint8(7))
        for f in T.parallel(n * 2 + 4):
            for k in T.unroll(4):
                Y[f // 2, f % 2, k] = T.exp(T.Cast("float16", P[T.Div(f, 2), T.min(f % 2 * 4 + k, 7)]))
"""
LOWERED = """\
N = 4
@T.prim_func
def f(A: T.Buffer((N,) * 2, "float64"), B: T.Buffer((16,), "int64"), m: T.int64, on: T.bool):
    flat = T.decl_buffer((16,), "float64", data=A.data, elem_offset=0)
    data = T.allocate([8], "float64", "global")
    t = T.Buffer((8,), "float64", data=data)
    e = T.meta_var(T.Shuffle([flat[0:4], A[1, 0:4]], [0, 4, 1, 5]))
    t[0:4] = T.streaming(T.Select(e < t[4:8], e, T.sqrt(e)))
    with T.LetStmt(T.reinterpret("int64", t[m])) as bits:
        B[T.checked(m, 16, "B")] = bits >> 3 & ~B[1] ^ T.popcount(bits)
    count: T.int32 = 0
    while count < m or not on:
        count += 1
        if B[count] % 3 == 0:
            break
        elif T.likely(count > 2):
            continue
    for i in range(m, T.to_alignment(B[0], 64), -2):
        B[i] = T.max(B[i - 1], T.min_value("int64")) if i != 3 else T.undef()
"""
TEXTS = {"hand_written": HAND_WRITTEN, "scheduled": SCHEDULED, "lowered": LOWERED}

CHARACTERS = "()[]{}:,.=+-*/%<>@#'\"\\ \t\n\r\f\x000189_Tefjé\u202e\ufeff\ud800"
PAYLOADS = [
    "canary()",
    "__import__('builtins').canary()",
    "'canary()'",
    "f'{canary()}'",
    "(lambda: canary())()",
]
ODDITIES = [
    *("()", "[]", "{}", "None", "...", "True", "b''", "''", "T", "A.data", "A.shape", "A[:]", "(n, n)", "1j"),
    *(
        "-1",
        "0",
        "1",
        "3",
        "65",
        "0.5",
        "1e999",
        "2**31",
        "2**62",
        "-2**63",
        "2**64",
        "9**99",
        "(0,) * 2**40",
    ),
    *("'bool'", "'int8'", "'uint64'", "'float16'", "'float32x4'", "'boolx3'", "'opaque24'", "T.undef()"),
]


def mutate_character(rng, text):
    at = rng.randrange(len(text))
    return text[:at] + rng.choice(["", *CHARACTERS]) + text[at + rng.randrange(2) :]


def token_kind(token):
    if token.startswith(("T.", '"')):
        return token[0]
    return "number" if token[0].isdigit() else "name" if token[0].isalpha() else token in "()[]{},:="


def mutate_token(rng, text):
    """Mostly for one of the same kind, as the result then gets past Python's grammar."""
    old = rng.choice(list(re.finditer(pattern := r'"\w*"|[\w.]+|[<>=!/*+]+|\S', text)))
    alike = [t for t in re.findall(pattern, "".join(TEXTS.values())) if token_kind(t) == token_kind(old[0])]
    new = rng.choice(rng.choice([alike, alike, ODDITIES + PAYLOADS]))
    return text[: old.start()] + new + text[old.end() :]


def mutate_line(rng, text):
    lines = text.split("\n")
    at, other = rng.randrange(len(lines)), rng.choice(lines).strip()
    line, margin = lines[at], re.match(" *", lines[at])[0]
    choices = [[], [line, line], [line[4:]], ["    " + line], [margin + other, line], [margin + other]]
    lines[at : at + 1] = rng.choice([*choices, [margin + rng.choice(PAYLOADS), line]])
    return "\n".join(lines)


def mutate_subtree(rng, text):
    try:
        tree = ast.parse(text)
    except (SyntaxError, ValueError):
        return text
    sort = rng.choice([ast.expr, ast.expr, ast.stmt])
    nodes = [node for node in ast.walk(tree) if isinstance(node, sort)]
    old, new = rng.choice(nodes), copy.deepcopy(rng.choice(nodes))
    if sort is ast.expr and rng.random() < 0.4:
        new = ast.parse(rng.choice(ODDITIES + PAYLOADS), mode="eval").body

    class Graft(ast.NodeTransformer):
        def visit(self, node):
            return new if node is old else self.generic_visit(node)

    try:
        return ast.unparse(Graft().visit(tree))
    except ValueError:  # Not every node can stand in an f-string.
        return text


def outcome(text, compiled):
    """Any other exception fails the test."""
    try:
        func = jittir.parse(text)
    except ParseError as error:
        assert error.line >= 1 and error.column >= 1 and error.message in str(error)
        return "refused"
    if func in compiled:
        return "seen"
    compiled.add(func)
    assert jittir.parse(func.script()) == func
    with suppress(CompileError):
        ast.parse(func.script(dialect="tvm"))
    with suppress(CompileError):
        jittir.compile(func, cache=False).llvm_ir()
        return "compiled"
    return "not compiled"


def mutant(rng, text):
    for _ in range(rng.choice([1, 1, 2, 3])):
        text = rng.choice([mutate_character, mutate_line, *[mutate_token, mutate_subtree] * 2])(rng, text)
    return text


@pytest.mark.filterwarnings("ignore::SyntaxWarning", "ignore::DeprecationWarning")
@pytest.mark.parametrize("seed", range(ROUNDS))
@pytest.mark.parametrize("name", TEXTS)
def test_mutants(name, seed, monkeypatch):
    calls, compiled, outcomes = [], set(), Counter()
    monkeypatch.setattr(builtins, "canary", lambda: calls.append(1), raising=False)
    assert outcome(TEXTS[name], compiled) == "compiled"
    rng = random.Random(seed)
    for _ in range(150):
        text = mutant(rng, TEXTS[name])
        try:
            outcomes[outcome(text, compiled)] += 1
            assert not calls
        except Exception as error:
            error.add_note(ascii(text))
            raise
    assert outcomes["refused"] and outcomes["compiled"]
