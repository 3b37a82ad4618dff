"""Addresses, shuffles, streaming stores and allocations."""

import ctypes
import random
from dataclasses import replace

import numpy as np
import pytest

from jittir.codegen.backend import assembly, object_code
from jittir.codegen.module import generate
from jittir.codegen.target import resolve_target
from jittir.cost.tuning import Tuning
from jittir.ir.buffer import Buffer, Storage
from jittir.ir.dtype import INT32, INT64
from jittir.ir.expr import Select, Var
from jittir.ir.func import PrimFunc
from jittir.ir.index import IndexVar, ToAlignment, as_index
from jittir.ir.logic import eq, ge, ne
from jittir.ir.stmt import PASS, Allocate, Assert, If, Jump, Let, seq
from jittir.ir.values import binary, broadcast, cast, const, shuffle
from jittir.options import Options
from jittir.runtime.linker import link
from tests.codegen.native import Native, array, load, loop, store

N, K = IndexVar("n"), IndexVar("k")
OUT = array("Out", "int64", 4)


def test_strides_and_offsets_are_in_bytes():
    records = np.zeros(6, [("tag", "u1"), ("value", "i4")])
    records["value"] = np.arange(6) * 1000
    source = Buffer("A", INT32, (as_index(6),), Storage("A"), strides=(K.index,))
    shifted = Buffer("V", INT32, (as_index(4),), source.storage, (K.index,), offset=K.index * 2)
    kernel = Native([source, OUT], loop(4, lambda i: store(OUT, i, cast(INT64, load(shifted, i)))), [K])
    for view in records["value"], records["value"][::-1]:
        out = np.zeros(4, "int64")
        kernel(view, out, view.strides[0])
        assert out.tolist() == view[2:].tolist()


def test_neighbours_share_one_base():
    a, b = array("A", "int32", N, K), array("B", "int32", N, K)
    body = loop(N, lambda i: loop(K, lambda j: [store(b, i, j + d, load(a, i, j + d)) for d in range(4)]))
    lines = Native([a, b], body, [N, K]).module.text.splitlines()
    assert len([line for line in lines if "getelementptr" in line and "i64 %" in line]) == 4


@pytest.mark.parametrize(
    ("size", "lanes"), [(1, 1), (3, 1), (3, 5), (12, 2), (16, 2), (64, 1), (65, 1), (80, 2), (100_000, 1)]
)
def test_opaque_elements_of_any_size(size, lanes):
    a, b = (array(name, f"opaque{8 * size}", 4 * lanes) for name in "AB")
    filler = bytes(k * 7 % 256 for k in range(size))
    constant = const(a.dtype.with_lanes(lanes), int.from_bytes(filler, "little"))
    body = loop(
        4, lambda i: store(b, i * lanes, Select(ge(i, 1), load(a, (i - 1) * lanes, lanes=lanes), constant))
    )
    source = np.frombuffer(np.random.default_rng(0).bytes(4 * lanes * size), "uint8")
    result = np.zeros(source.size + 1, "uint8")
    Native([a, b], body)(source, result)
    assert result.tobytes() == filler * lanes + source[: 3 * lanes * size].tobytes() + b"\0"


@pytest.mark.parametrize("size", [5, 100, 100_000])
def test_opaque_elements_swap_through_a_let(size):
    a = array("A", f"opaque{8 * size}", 2)
    first = Var("first", a.dtype)
    data = np.random.default_rng(0).integers(0, 256, (2, size), "uint8")
    expected = data[::-1].copy()
    Native([a], Let(first, load(a, 0), seq([store(a, 0, load(a, 1)), store(a, 1, first)])))(data)
    np.testing.assert_array_equal(data, expected)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "float16", "float32", "int64"])
def test_random_shuffles(dtype):
    rng = random.Random(0)
    a, b = array("A", dtype, 64), array("B", dtype, 40, 16)
    data = (np.arange(64) % (2 if dtype == "bool" else 64)).astype(dtype)
    body, expected = [], []
    for row in range(40):
        parts, numbers = [], []
        for _ in range(rng.randint(1, 6)):
            start, lanes = rng.randrange(50), rng.choice([1, 1, 1, 2, 3, 8])
            is_constant = rng.random() < 0.3
            constant = const(a.dtype.with_lanes(lanes), data[start].item())
            parts.append(constant if is_constant else load(a, start, lanes=lanes))
            numbers += [data[start]] * lanes if is_constant else list(data[start : start + lanes])
        picks = [rng.randrange(-1, len(numbers)) for _ in range(rng.choice([1, 2, 5, 16]))]
        body.append(store(b, row, 0, shuffle(parts, picks)))
        expected += [(row, lane, numbers[pick]) for lane, pick in enumerate(picks) if pick >= 0]
    result = np.zeros((40, 16), dtype)
    Native([a, b], body)(data, result)
    assert [(row, lane, result[row, lane]) for row, lane, _ in expected] == expected


def test_a_transpose_takes_each_load_and_shuffle_once():
    a, b = array("A", "float32", 8, 8), array("B", "float32", 8, 8)
    rows = [load(a, row, 0, lanes=8) for row in range(8)]
    halves = [[k // 2 + half + 8 * (k % 2) for k in range(8)] for half in (0, 4)]
    for _ in range(3):
        rows = [shuffle([rows[k], rows[k + 4]], picks) for k in range(4) for picks in halves]
    kernel = Native([a, b], [store(b, k, 0, row) for k, row in enumerate(rows)])
    assert (kernel.module.text.count(" = load "), kernel.module.text.count("shufflevector")) == (8, 24)
    data, result = np.arange(64, dtype="float32").reshape(8, 8), np.zeros((8, 8), "float32")
    kernel(data, result)
    np.testing.assert_array_equal(result, data.T)


def test_a_divisor_lane_that_does_not_matter_does_not_trap():
    a = array("A", "int32", 4)
    quotient = binary(
        "floordiv", load(a, 0, lanes=4), shuffle([const(INT32, 2), const(INT32, 3)], [0, 1, -1, 0])
    )
    data = np.array([6, 6, 6, 8], "int32")
    Native([a], store(a, 0, quotient))(data)
    assert data[[0, 1, 3]].tolist() == [3, 2, 4]


@pytest.mark.parametrize("lanes", [1, 3, 16, 32, 128])
def test_streaming_stores_work_at_every_address(lanes):
    b = array("B", "uint8", 4 * lanes)
    body = loop(4, lambda i: store(b, i * lanes, broadcast(cast(b.dtype, i + 1), lanes), streaming=True))
    kernel, room = Native([b], body), np.zeros(1024, "uint8")
    for start in range(65):
        room[:] = 0
        kernel(room[start:])
        assert np.trim_zeros(room).tolist() == np.repeat([1, 2, 3, 4], lanes).tolist()


def test_streaming_stores_survive_the_optimiser_and_are_fenced():
    a, b = array("A", "float32", 64), array("B", "float32", 64)
    body = loop(8, lambda i: store(b, i * 8, load(a, i * 8, lanes=8), streaming=True))
    target = resolve_target("x86_64-linux-gnu x86-64-v3")
    module = generate(PrimFunc("f", (a, b), body), target, Options())
    text = assembly(replace(module, worth_optimizing=True), target, Options())
    assert "vmovnt" in text
    assert "sfence" in text


def test_distance_to_alignment():
    a = array("A", "int32", 8)
    kernel = Native([OUT, a], store(OUT, 0, cast(INT64, as_index(ToAlignment(a, (as_index(1),), 32)))))
    room, out = np.zeros(128, "uint8"), np.zeros(4, "int64")
    for start in range(33):
        kernel(out, room[start:])
        assert out[0] == -(room[start:].ctypes.data + 4) % 32 // 4


@pytest.mark.parametrize("length", [3, 100, Tuning().stack_bytes, N])
def test_an_allocation_is_zeroed_every_time_and_aligned(length):
    t = array("T", "int64", length)
    add = [store(OUT, 0, binary("add", load(OUT, 0), load(t, 2))), store(t, 2, const(INT64, 5))]
    alignment = store(OUT, 1, cast(INT64, as_index(ToAlignment(t, (as_index(0),), 32))))
    out = np.array([7, 7, 0, 0])
    Native([OUT, N], loop(3, lambda _: Allocate(t, seq([*add, store(OUT, 2, load(t, 2)), alignment]))))(
        out, 9
    )
    assert out.tolist() == [7, 0, 5, 0]


def test_constant_storage():
    t, out = array("T", "int64", 4), np.zeros(4, "int64")
    values = np.array([34, -1, 0, 92])
    Native([OUT], Allocate(t, loop(4, lambda i: store(OUT, i, load(t, i))), values.tobytes()))(out)
    np.testing.assert_array_equal(out, values)


def test_the_stack_has_a_budget_which_siblings_share():
    blocks = [array("T", "uint8", Tuning().stack_bytes // 2 + 1) for _ in range(3)]
    assert "alloc(" not in Native([], [Allocate(block, PASS) for block in blocks]).module.text
    nested = Native([], Allocate(blocks[0], Allocate(blocks[1], Allocate(blocks[2], PASS))))
    assert nested.module.text.count("call noalias ptr @calloc") == 2


@pytest.mark.parametrize("contents", ["zeros", "unset"])
def test_impossible_sizes_raise_and_empty_ones_do_not(contents):
    kernel = Native([N, K], Allocate(array("T", "int64", N, K), PASS, contents))
    for shape in (2**31, 2**30), (2**32, 2**32), (2**63 - 1, 2**63 - 1):
        with pytest.raises(MemoryError, match="bytes for T"):
            kernel(*shape)
    assert [kernel.code(*shape) for shape in [(2**62, 0), (-5, 2**62), (-(2**40), -(2**40))]] == [0, 0, 0]


@pytest.mark.parametrize("way_out", ["end", "continue", "break", "assertion", "no memory"])
def test_heap_memory_is_freed_on_every_path(way_out):
    ways = ["end", "continue", "break", "assertion", "no memory"]
    exits = [If(eq(K, 1), Jump("continue"), PASS), If(eq(K, 2), Jump("break"), PASS), Assert(ne(K, 3))]
    outer, middle, inner = (array("T", "uint8", N) for _ in range(3))
    body = loop(2, lambda _: Allocate(middle, Allocate(inner, seq(exits), "unset"), "unset"))
    kernel = Native([N, K], Allocate(outer, body, "unset"))
    given, freed = [], []

    @ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t)
    def malloc(size):
        if way_out == "no memory" and len(given) == 2:
            return None
        given.append(4096 * (len(given) + 1))
        return given[-1]

    free = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(freed.append)
    imports = {
        name: ctypes.cast(f, ctypes.c_void_p).value for name, f in [("malloc", malloc), ("free", free)]
    }
    kernel.library = link(object_code(kernel.module, kernel.target, kernel.options), ["kernel"], imports)
    assert bool(kernel.code(8, ways.index(way_out))) == (way_out in ways[3:])
    assert sorted(freed) == given != []
